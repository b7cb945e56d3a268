"""Work between two lab guests. Their CPUs are emulated, so only the ratios mean anything."""

import re
import subprocess

from lab.guests import lab
from lab.hosts import Pair, Shell

from .race import Bench, race, verdict

MEBIBYTES = 128


def seconds_for(shell: Shell, command: str) -> float:
    """By the guest's own clock, so that reaching the guest is not counted."""
    output = shell.output(f"bash -c 'TIMEFORMAT=%R; time {command}' 2>&1")
    return float(output.split()[-1])


def write_bandwidth(pair: Pair) -> float:
    """Seconds that ib_write_bw needs for the same bytes, by the average rate that it reports."""
    perftest = f"timeout 120 ib_write_bw -d rdma0 -x 1 -F -s 1048576 -n {MEBIBYTES}"
    with subprocess.Popen(pair.far["root"].command(perftest), stdout=subprocess.DEVNULL):
        pair.far["root"].output("until ss -ltn | grep -q :18515; do sleep 0.2; done")
        report = pair.near["root"].output(f"{perftest} 192.0.2.2")
    row = re.search(r"^ *1048576 +\d+ +\S+ +(\S+)", report, re.MULTILINE)
    if not row:
        raise RuntimeError("ib_write_bw printed no result:\n" + report)
    return MEBIBYTES / float(row[1])


def rxe(bench: Bench) -> None:
    with lab("rxe", "6.12", [bench.rdcp]) as pair:
        near, far = pair.near["root"], pair.far["root"]
        near.output(f"head -c {MEBIBYTES}M /dev/urandom >/dev/shm/file; ssh node2 true")
        digest = near.output("md5sum </dev/shm/file")

        def copy() -> float:
            options = "-q --transport=rdma --wire-checksum=xxh128"
            seconds = seconds_for(near, f"rdcp {options} /dev/shm/file node2:/dev/shm/")
            if far.output("md5sum </dev/shm/file; rm /dev/shm/file") != digest:
                raise RuntimeError("the copy differs from its source")
            return seconds

        contestants = {
            "rdcp, whole command": copy,
            "login: ssh node2 rdcp --version": lambda: seconds_for(
                near, "ssh node2 rdcp --version"
            ),
            "ib_write_bw, 1 MiB messages": lambda: write_bandwidth(pair),
        }
        title = f"{MEBIBYTES} MiB, tmpfs to tmpfs, Soft-RoCE between emulated guests, xxh128"
        rdcp, login, perftest = race(title, bench.runs, "s", contestants).values()
    share = perftest / (rdcp - login)
    verdict(f"{share:.0%} of ib_write_bw, login aside", "70%", share >= 0.7)
