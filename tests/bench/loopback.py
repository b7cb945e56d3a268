"""Work on this machine, through a real sshd on loopback."""

import os
import shutil
import subprocess
from collections.abc import Callable
from itertools import count
from pathlib import Path

from support.sshd import loopback_sshd

from .race import Bench, Measure, race, timed, verdict

LINUX_SOURCE = Path("/usr/src/linux-source-6.12.tar.xz")


def large_file(bench: Bench) -> Path:
    path = bench.scratch / "large"
    if not path.exists():
        with path.open("wb") as file:
            for _ in range(2048):
                file.write(os.urandom(1 << 20))
    return path


def against_rsync(
    bench: Bench, title: str, source: str, target: float, finish: Callable[[Path], None]
) -> None:
    """`finish` must compare a copy with its source."""
    numbers = count()

    def copy_with(*program: str | Path) -> Measure:
        def measure() -> float:
            copy = bench.scratch / f"copy{next(numbers)}"
            os.sync()
            seconds = timed(*program, "-aq", "-e", shell, source, f"localhost:{copy}")
            finish(copy)
            return seconds

        return measure

    with loopback_sshd(bench.rdcp.parent) as shell:
        contestants = {
            "rdcp": copy_with(bench.rdcp, "--transport=tcp"),
            "rsync over ssh (aes128-gcm)": copy_with("rsync"),
        }
        rdcp, rsync = race(title, bench.runs, "s", contestants).values()
    verdict(f"{rsync / rdcp:.2f} x rsync", f"{target} x", rsync / rdcp >= target)


def file(bench: Bench) -> None:
    source = large_file(bench)

    def finish(copy: Path) -> None:
        subprocess.run(["cmp", source, copy], check=True, timeout=900)
        copy.unlink()

    against_rsync(bench, "2 GiB cached file to disk, TCP, encrypted", str(source), 3, finish)


def tree(bench: Bench) -> None:
    subprocess.run(["tar", "-xf", LINUX_SOURCE, "-C", bench.scratch], check=True, timeout=900)
    source = bench.scratch / "linux-source-6.12"

    def finish(copy: Path) -> None:
        subprocess.run(["diff", "-r", "--no-dereference", source, copy], check=True, timeout=900)
        # The copies stay until the end: ext4 is slow to reuse inodes that were just freed, which
        # would charge each run for the one before it. Their cached pages can go.
        for path in copy.rglob("*"):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as cached:
                    os.posix_fadvise(cached.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    against_rsync(bench, "Linux's source tree to disk, TCP, encrypted", f"{source}/", 1.4, finish)
    for copy in bench.scratch.glob("copy*"):
        shutil.rmtree(copy)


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
