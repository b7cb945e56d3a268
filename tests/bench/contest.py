"""rdcp and its peers making the same copy in turn."""

import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from .race import Bench, Measure, race, report, verdict

# Given where the copy is to go, a command that makes it.
Copier = Callable[[Path], Sequence[str | Path]]
numbers = count()


@dataclass
class Peer:
    copier: Copier
    target: float | None = None  # how many times as fast rdcp is meant to be
    cpu_target: float | None = None  # for what share of the peer's CPU time


def installed(bench: Bench, near: str, far: str = "sh") -> bool:
    """Whether a peer's programs are on both hosts. If not, it says so."""
    found = shutil.which(near) and bench.far.shell.run(f"command -v {far}").returncode == 0
    if not found:
        print(f"\n{near} takes no part, as it is not installed at both ends")
    return bool(found)


def operand(source: Path) -> str:
    return f"{source}/" if source.is_dir() else str(source)


def compare(bench: Bench, source: Path, copy: Path) -> None:
    """By rsync's checksums of the contents."""
    listing = ["rsync", "-rlnci", "--delete", "-e", shlex.join(bench.far.shell.ssh[:-1])]
    operands = [operand(source), f"{bench.far.name}:{copy}"]
    if differences := subprocess.check_output([*listing, *operands], timeout=900):
        raise RuntimeError(f"the copy differs from its source: {differences[:500]!r}")


def check_and_put_away(bench: Bench, source: Path, copy: Path) -> None:
    compare(bench, source, copy)
    # A tree's inodes stay until the end: ext4 is slow to reuse those that were just freed, which
    # would charge each run for the one before it.
    bench.far.run("find", copy, "-type", "f", "-exec", "truncate", "-s0", "{}", "+")


@dataclass
class Contest:
    title: str
    source: Path
    rdcp: Copier
    peers: dict[str, Peer]
    # These make no copy. Each comes with its target.
    yardsticks: dict[str, tuple[Measure, float | None]] = field(default_factory=dict)
    prepare: Callable[[], None] = lambda: None
    check: Callable[[Bench, Path, Path], None] = check_and_put_away

    def run(self, bench: Bench) -> None:
        copiers = {"rdcp": self.rdcp} | {name: peer.copier for name, peer in self.peers.items()}
        cpu: dict[str, list[float]] = {name: [] for name in copiers}

        def measure_of(name: str) -> Measure:
            def measure() -> float:
                copy = bench.far.scratch / "copies" / f"{next(numbers)}"
                bench.sync()
                self.prepare()
                before = bench.cpu_seconds()
                seconds = bench.timed(*copiers[name](copy))
                cpu[name].append(bench.cpu_seconds() - before)
                self.check(bench, self.source, copy)
                return seconds

            return measure

        measures = {name: measure_of(name) for name in copiers}
        measures |= {name: measure for name, (measure, _) in self.yardsticks.items()}
        medians = race(self.title, bench.runs, "s", measures)
        targets = {name: peer.target for name, peer in self.peers.items()}
        targets |= {name: target for name, (_, target) in self.yardsticks.items()}
        for name, target in targets.items():
            ratio = medians[name] / medians["rdcp"]
            if target:
                verdict(f"{ratio:.2f} x {name}", f"{target} x", ratio >= target)
                bench.ratios[f"{self.title}: {name}"] = ratio
            else:
                print(f"  => {ratio:.2f} x {name}")
        for name, peer in self.peers.items():
            if peer.cpu_target:
                used = report("CPU time of the same", "s", cpu)
                share = used["rdcp"] / used[name]
                verdict(
                    f"{share:.0%} of {name}'s", f"{peer.cpu_target:.0%}", share <= peer.cpu_target
                )
