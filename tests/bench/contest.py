"""rdcp and its peers making the same copy in turn."""

import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from .race import Bench, Measure, cpu_seconds, race, report, timed, verdict

# Given where the copy is to go, a command that makes it.
Copier = Callable[[Path], Sequence[str | Path]]
numbers = count()


@dataclass
class Peer:
    copier: Copier
    target: float | None = None  # how many times as fast rdcp is meant to be
    cpu_target: float | None = None  # for what share of the peer's CPU time


def compare(source: Path, copy: Path) -> None:
    subprocess.run(["diff", "-rq", "--no-dereference", source, copy], check=True, timeout=900)


def check_and_put_away(source: Path, copy: Path) -> None:
    compare(source, copy)
    if copy.is_file():
        return copy.unlink()
    # A tree's inodes stay until the end: ext4 is slow to reuse those that were just freed, which
    # would charge each run for the one before it.
    for folder, _, names in os.walk(copy):
        for name in names:
            if not os.path.islink(path := os.path.join(folder, name)):
                os.truncate(path, 0)


@dataclass
class Contest:
    title: str
    source: Path
    rdcp: Copier
    peers: dict[str, Peer]
    # These make no copy. Each comes with its target.
    yardsticks: dict[str, tuple[Measure, float | None]] = field(default_factory=dict)
    prepare: Callable[[], None] = os.sync
    check: Callable[[Path, Path], None] = check_and_put_away

    def run(self, bench: Bench) -> None:
        copiers = {"rdcp": self.rdcp} | {name: peer.copier for name, peer in self.peers.items()}
        cpu: dict[str, list[float]] = {name: [] for name in copiers}

        def measure_of(name: str) -> Measure:
            def measure() -> float:
                copy = bench.scratch / "copies" / f"{next(numbers)}"
                self.prepare()
                before = cpu_seconds()
                seconds = timed(*copiers[name](copy))
                cpu[name].append(cpu_seconds() - before)
                self.check(self.source, copy)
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
