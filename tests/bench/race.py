"""Alternating runs, and how their results are printed."""

import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Measure = Callable[[], float]


@dataclass(frozen=True)
class Bench:
    rdcp: Path
    scratch: Path
    runs: int


def timed(*command: str | Path) -> float:
    """Seconds for a whole command and the sync after it."""
    start = time.monotonic()
    subprocess.run(command, check=True, timeout=900)
    subprocess.run(["sync"], check=True, timeout=900)
    return time.monotonic() - start


def race(title: str, runs: int, unit: str, contestants: dict[str, Measure]) -> dict[str, float]:
    """Prints and returns the medians. A first round warms the caches, and is not counted."""
    print(f"\n{title}", flush=True)
    results: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(1 + runs):
        for name, measure in contestants.items():
            results[name].append(measure())
    medians = {}
    for name, (_, *values) in results.items():
        medians[name] = statistics.median(values)
        spread = f"{min(values):.2f} to {max(values):.2f}"
        print(f"  {name:34} {medians[name]:7.2f} {unit}  ({spread}, {runs} runs)")
    return medians


def verdict(result: str, target: str, met: bool) -> None:
    print(f"  => {result}; the target is {target}: {'met' if met else 'MISSED'}", flush=True)
