"""Whether memory stays bounded, and time linear, from a large job to one ten times as large."""

import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .contest import compare, numbers
from .race import Bench, Measure, race, verdict

MOST_MIB = 128
# Linear would be 10. The rest allows for a machine whose speed varies.
MOST_GROWTH = 13


def anonymous_mebibytes(pid: int) -> float:
    with suppress(OSError):
        if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


class Meter:
    """The peaks of one end's memory, over all the runs."""

    def __init__(self, rdcp: Path, files: Path) -> None:
        self.pid, self.peak = files.with_suffix(".pid"), files.with_suffix(".peak")
        noting_its_id = ["sh", "-c", f'echo $$ >{self.pid}; exec "$0" "$@"', str(rdcp)]
        self.command = ["/usr/bin/time", "-f", "%M", "-o", str(self.peak), *noting_its_id]
        self.anonymous = self.resident = 0.0

    def sample(self, over: threading.Event) -> None:
        while not over.wait(0.02):
            if pid := self.pid.read_text():
                self.anonymous = max(self.anonymous, anonymous_mebibytes(int(pid)))

    @contextmanager
    def watching(self) -> Iterator[None]:
        self.pid.write_text("")
        over = threading.Event()
        sampler = threading.Thread(target=self.sample, args=[over])
        sampler.start()
        try:
            yield
        finally:
            over.set()
            sampler.join()
        self.resident = max(self.resident, int(self.peak.read_text()) / 1024)


def compare_sizes(
    bench: Bench,
    title: str,
    sources: dict[str, Path],
    arguments: Callable[[Path], list[str]],
    check: Callable[[Bench, Path, Path], None],
) -> None:
    """`sources` are the tenth and the whole. Each copy is checked, and none is removed, as ext4 is
    slow to reuse inodes."""
    sender, receiver = (Meter(bench.rdcp, bench.scratch / end) for end in ("near", "far"))

    def measure_of(source: Path) -> Measure:
        def measure() -> float:
            copy = bench.scratch / f"copy{next(numbers)}"
            far = ["-e", bench.ssh, "--rdcp-path=" + shlex.join(receiver.command)]
            os.sync()
            with sender.watching(), receiver.watching():
                seconds = bench.timed(
                    *sender.command, "-q", *far, *arguments(source), f"localhost:{copy}"
                )
            check(bench, source, copy)
            return seconds

        return measure

    measures = {name: measure_of(source) for name, source in sources.items()}
    tenth, whole = race(title, bench.runs, "s", measures).values()
    verdict(f"{whole / tenth:.1f} x the time", f"{MOST_GROWTH} x", whole / tenth <= MOST_GROWTH)
    for end, meter in {"sender": sender, "receiver": receiver}.items():
        peaks = f"{meter.anonymous:.0f} MiB at the {end} ({meter.resident:.0f} resident)"
        verdict(peaks, f"{MOST_MIB} MiB", meter.anonymous <= MOST_MIB)


def crowded_directories(bench: Bench) -> dict[str, Path]:
    """One file in a hundred has data, to spare the disk's room. Beside each is a list of it."""
    sources = {}
    for count in (10**5, 10**6):
        source = sources[f"{count:,} files"] = bench.scratch / f"files{count}"
        if source.exists():
            continue
        source.mkdir()
        for number in range(count):
            fd = os.open(f"{source}/file-number-{number}", os.O_WRONLY | os.O_CREAT, 0o644)
            if number % 100 == 0:
                os.write(fd, os.urandom(1000))
            os.close(fd)
        source.with_suffix(".list").write_text("\n".join(os.listdir(source)))
    return sources


def compare_crowds(bench: Bench, how: str, arguments: Callable[[Path], list[str]]) -> None:
    title = f"Files in one directory, {how}"
    compare_sizes(bench, title, crowded_directories(bench), arguments, compare)


def many_files(bench: Bench) -> None:
    """These options keep a table with an entry for every file."""
    options = ["-a", "--delete-after", "--delay-updates"]
    compare_crowds(bench, " ".join(options), lambda source: [*options, f"{source}/"])


def listed_files(bench: Bench) -> None:
    compare_crowds(
        bench, "--files-from", lambda source: ["-a", f"--files-from={source}.list", str(source)]
    )


def merged_files(bench: Bench) -> None:
    empty = bench.scratch / "empty"
    empty.mkdir()
    compare_crowds(bench, "merged with another", lambda source: ["-a", f"{source}/", f"{empty}/"])


def extents_of(path: Path) -> list[tuple[int, int]]:
    """Where its blocks of data are, with a hash of each, and last its size."""
    found = []
    with path.open("rb", buffering=0) as file:
        fd, size, end = file.fileno(), path.stat().st_size, 0
        while end < size:
            start = os.lseek(fd, end, os.SEEK_DATA)
            end = os.lseek(fd, start, os.SEEK_HOLE)
            found.append((start, hash(os.pread(fd, end - start, start))))
    return [*found, (size, 0)]


def sparse(bench: Bench) -> None:
    stride = (1 << 40) // 100_000 // 4096 * 4096 + 4096
    sources = {
        f"{count:,} extents": bench.scratch / f"sparse{count}" for count in (10**4, 10**5)
    }
    for source in sources.values():
        source.mkdir()
        with (source / "file").open("wb", buffering=0) as file:
            for number in range(1, int(source.name.removeprefix("sparse")) + 1):
                os.pwrite(file.fileno(), os.urandom(4096), number * stride - 4096)

    def check(_: Bench, source: Path, copy: Path) -> None:
        if extents_of(source / "file") != extents_of(copy / "file"):
            raise RuntimeError("the sparse copy differs")

    compare_sizes(
        bench,
        "A sparse file of up to 1 TiB, -aS",
        sources,
        lambda source: ["-aS", f"{source}/"],
        check,
    )
