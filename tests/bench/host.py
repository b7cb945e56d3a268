"""Work on this machine: local copies, and copies through a real sshd on loopback."""

import os
import subprocess
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from support.sshd import loopback_sshd

from .race import Bench, Measure, race, timed, verdict

LINUX_SOURCE = Path("/usr/src/linux-source-6.12.tar.xz")
# Given where the copy is to go, a command that makes it.
Copier = Callable[[Path], Sequence[str | Path]]
numbers = count()


def large_file(bench: Bench) -> Path:
    path = bench.scratch / "large"
    if not path.exists():
        with path.open("wb") as file:
            for _ in range(2048):
                file.write(os.urandom(1 << 20))
    return path


def linux_tree(bench: Bench) -> Path:
    path = bench.scratch / "linux-source-6.12"
    if not path.exists():
        subprocess.run(["tar", "-xf", LINUX_SOURCE, "-C", bench.scratch], check=True, timeout=900)
    return path


def check_and_put_away(source: Path, copy: Path) -> None:
    subprocess.run(["diff", "-rq", "--no-dereference", source, copy], check=True, timeout=900)
    if copy.is_file():
        return copy.unlink()
    # A tree's inodes stay until the end: ext4 is slow to reuse those that were just freed, which
    # would charge each run for the one before it.
    for folder, _, names in os.walk(copy):
        for name in names:
            if not os.path.islink(path := os.path.join(folder, name)):
                os.truncate(path, 0)


def contest(
    bench: Bench,
    title: str,
    source: Path,
    rdcp: Copier,
    peers: dict[str, tuple[Copier, float | None]],
    **yardsticks: Measure,
) -> None:
    """Each peer comes with how many times as fast rdcp is meant to be. Yardsticks make no copy."""

    def measure_of(copier: Copier) -> Measure:
        def measure() -> float:
            copy = bench.scratch / f"copy{next(numbers)}"
            os.sync()
            seconds = timed(*copier(copy))
            check_and_put_away(source, copy)
            return seconds

        return measure

    contestants = {"rdcp": rdcp} | {name: copier for name, (copier, _) in peers.items()}
    measures = {name: measure_of(each) for name, each in contestants.items()}
    medians = race(title, bench.runs, "s", measures | yardsticks)
    for name, (_, target) in peers.items():
        ratio = medians[name] / medians["rdcp"]
        if target:
            verdict(f"{ratio:.2f} x {name}", f"{target} x", ratio >= target)
        else:
            print(f"  => {ratio:.2f} x {name}")


def disk_alone(bench: Bench) -> float:
    """What the disk takes for the large file's writes, with no login, network or checksum."""
    path = bench.scratch / "written"
    writes = "--rw=write --size=2G --bs=1M --ioengine=io_uring --iodepth=16 --direct=1".split()
    os.sync()
    seconds = timed("fio", "--name=disk", f"--filename={path}", f"--output={path}.log", *writes)
    path.unlink()
    return seconds


def over_ssh(bench: Bench, what: str, source: Path, target: float, **yardsticks: Measure) -> None:
    with loopback_sshd(bench.rdcp.parent) as shell:
        push = ["-aq", "-e", shell, f"{source}/" if source.is_dir() else str(source)]
        contest(
            bench,
            f"{what} to disk, TCP, encrypted",
            source,
            lambda copy: [bench.rdcp, "--transport=tcp", *push, f"localhost:{copy}"],
            {"rsync over ssh": (lambda copy: ["rsync", *push, f"localhost:{copy}"], target)},
            **yardsticks,
        )


def file(bench: Bench) -> None:
    over_ssh(bench, "2 GiB cached file", large_file(bench), 3, fio=lambda: disk_alone(bench))


def tree(bench: Bench) -> None:
    over_ssh(bench, "Linux's source tree", linux_tree(bench), 1.4)


def local_file(bench: Bench) -> None:
    source = large_file(bench)
    contest(
        bench,
        "2 GiB cached file, local",
        source,
        lambda copy: [bench.rdcp, "-q", source, copy],
        {"cp": (lambda copy: ["cp", source, copy], 1)},
    )


def local_tree(bench: Bench) -> None:
    source = linux_tree(bench)
    contest(
        bench,
        "Linux's source tree, local",
        source,
        lambda copy: [bench.rdcp, "-aq", f"{source}/", copy],
        {
            "cp -a": (lambda copy: ["cp", "-a", source, copy], 1),
            "rsync": (lambda copy: ["rsync", "-a", f"{source}/", copy], 1.6),
        },
    )


def pipe(bench: Bench) -> None:
    source = large_file(bench)
    piped = ["sh", "-c", 'cat "$0" | "$@"', str(source)]
    with loopback_sshd(bench.rdcp.parent) as shell:
        rdcp = [str(bench.rdcp), "-q", "--transport=tcp", "-e", shell]
        contest(
            bench,
            "2 GiB from a pipe to disk, TCP, encrypted",
            source,
            lambda copy: [*piped, *rdcp, "-", f"localhost:{copy}"],
            {
                "rdcp of the file itself": (
                    lambda copy: [*rdcp, source, f"localhost:{copy}"],
                    None,
                ),
                "ssh with cat": (
                    lambda copy: [*piped, *shell.split(), "localhost", f"cat >{copy}"],
                    None,
                ),
            },
        )


def memory(bench: Bench) -> None:
    source, copy, peak = large_file(bench), bench.scratch / "copy", bench.scratch / "peak"
    metered = ["/usr/bin/time", "-f", "%M", "-o", str(peak), str(bench.rdcp)]

    def peak_of(*command: str) -> Measure:
        def measure() -> float:
            timed(*command, "-q", "--transport=tcp", "-e", shell, source, f"localhost:{copy}")
            copy.unlink()
            return int(peak.read_text()) / 1024

        return measure

    with loopback_sshd(bench.rdcp.parent) as shell:
        contestants = {
            "sender, with the Controller": peak_of(*metered),
            "receiver": peak_of(str(bench.rdcp), "--rdcp-path=" + " ".join(metered)),
        }
        title = "Peak resident memory, an upper bound on anonymous memory, for the 2 GiB file"
        most = max(race(title, bench.runs, "MiB", contestants).values())
    verdict(f"{most:.0f} MiB", "64 MiB", most <= 64)
