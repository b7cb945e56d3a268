"""What each core can do, which is what decides the speed on a network that is fast enough."""

import math
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from .contest import check_and_put_away, numbers
from .race import Bench, race, report, verdict
from .remote import rdcp_pushing
from .sources import linux_tree, random_file


def lane(bench: Bench) -> None:
    source = random_file(bench)

    def rate(seal: str, how: str) -> float:
        command = [bench.build / "rdcp_lane_cost", source]
        return float(subprocess.check_output([*command, seal, how], timeout=300))

    for seal in ("aes-gcm", "gmac", "xxh128"):
        contestants = {how: partial(rate, seal, how) for how in ("lane", "bare")}
        title = f"Reading and sealing with {seal}, for each core"
        real, bare = race(title, bench.runs, "GiB/s", contestants).values()
        verdict(f"{real / bare:.0%} of the bare loop", "80%", real >= 0.8 * bare)
        needed = [math.ceil(gigabits * 1e9 / 8 / 2**30 / real) for gigabits in (100, 400)]
        print("  => projected: {} sending cores for 100 Gb/s, and {} for 400".format(*needed))


def control_threads(bench: Bench, source: Path) -> dict[str, float]:
    """Seconds of CPU, as last seen. The far end's control loop is its first thread, and so is the
    near end's Coordinator; the near end's own loop is the first that is named for it."""
    copy, noted = bench.scratch / "copies" / f"{next(numbers)}", bench.scratch / "far.pid"
    noted.write_text("")
    far = f"--rdcp-path=echo $$ >{noted}; exec {bench.rdcp}"
    seen: dict[str, float] = {}
    with subprocess.Popen(rdcp_pushing(bench, source, far)(copy)) as client:
        deadline = time.monotonic() + 900
        while client.poll() is None:
            pid = noted.read_text().strip()
            threads = {"Coordinator": Path(f"/proc/{client.pid}/task/{client.pid}")}
            threads["receiver"] = Path(f"/proc/{pid}/task/{pid}")
            with suppress(OSError):
                for task in Path(f"/proc/{client.pid}/task").iterdir():
                    if (task / "comm").read_text() == "rdcp-end\n":
                        threads.setdefault("sender", task)
                for name, task in threads.items():
                    seen[name] = int((task / "schedstat").read_text().split()[0]) / 1e9
            if time.monotonic() > deadline:
                client.kill()
            time.sleep(0.02)
    check_and_put_away(bench, source, copy)
    return seen


def control(bench: Bench) -> None:
    file, tree = random_file(bench), linux_tree(bench)
    entries = sum(1 for _ in tree.rglob("*"))
    for source, count, unit in (
        (file, 2048, "chunk of a 2 GiB file"),
        (tree, entries, "entry of the tree"),
    ):
        runs = [control_threads(bench, source) for _ in range(1 + bench.runs)]
        results = {name: [1e6 * run[name] / count for run in runs] for name in runs[0]}
        report(f"The serial threads' CPU time for each {unit}, start-up included", "us", results)
