"""Whether memory stays bounded, and time linear, from a large job to one ten times as large."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from support.sshd import loopback_sshd

from .host import numbers
from .race import Bench, Measure, race, timed, verdict

MOST_MIB = 128
# Linear would be 10. The rest allows for a machine whose speed varies.
MOST_GROWTH = 13


def compare_sizes(
    bench: Bench,
    title: str,
    sources: dict[str, Path],
    options: list[str],
    check: Callable[[Path, Path], None],
) -> None:
    """`sources` are the tenth and the whole. Each copy is checked, and none is removed, as ext4 is
    slow to reuse inodes."""
    peaks: dict[str, list[float]] = {"sender": [], "receiver": []}

    def metered(end: str) -> list[str]:
        return ["/usr/bin/time", "-f", "%M", "-o", str(bench.scratch / end), str(bench.rdcp)]

    def measure_of(source: Path) -> Measure:
        def measure() -> float:
            copy = bench.scratch / f"copy{next(numbers)}"
            far = ["-e", shell, "--rdcp-path=" + " ".join(metered("receiver"))]
            os.sync()
            seconds = timed(
                *metered("sender"), "-q", *far, *options, f"{source}/", f"localhost:{copy}"
            )
            check(source, copy)
            for end, values in peaks.items():
                values.append(int((bench.scratch / end).read_text()) / 1024)
            return seconds

        return measure

    with loopback_sshd(bench.rdcp.parent) as shell:
        measures = {name: measure_of(source) for name, source in sources.items()}
        tenth, whole = race(title, bench.runs, "s", measures).values()
    verdict(f"{whole / tenth:.1f} x the time", f"{MOST_GROWTH} x", whole / tenth <= MOST_GROWTH)
    for end, values in peaks.items():
        verdict(f"{max(values):.0f} MiB at the {end}", f"{MOST_MIB} MiB", max(values) <= MOST_MIB)


def many_files(bench: Bench) -> None:
    """All in one directory. One in a hundred has data, to spare the disk's room."""
    sources = {f"{count:,} files": bench.scratch / f"files{count}" for count in (10**5, 10**6)}
    for source in sources.values():
        source.mkdir()
        for number in range(int(source.name.removeprefix("files"))):
            fd = os.open(f"{source}/file-number-{number}", os.O_WRONLY | os.O_CREAT, 0o644)
            if number % 100 == 0:
                os.write(fd, os.urandom(1000))
            os.close(fd)

    def check(source: Path, copy: Path) -> None:
        subprocess.run(["diff", "-rq", source, copy], check=True, timeout=900)

    # These options keep a table with an entry for every file.
    options = ["-a", "--delete-after", "--delay-updates"]
    compare_sizes(bench, "Files in one directory, " + " ".join(options), sources, options, check)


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

    def check(source: Path, copy: Path) -> None:
        if extents_of(source / "file") != extents_of(copy / "file"):
            raise RuntimeError("the sparse copy differs")

    compare_sizes(bench, "A sparse file of up to 1 TiB, -aS", sources, ["-aS"], check)
