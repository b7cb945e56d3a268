"""Work between two lab guests. Their CPUs are emulated, so only the ratios mean anything."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from lab.guests import lab
from lab.hosts import Pair, Shell

from .race import Bench, race, verdict

MEBIBYTES = 128
RDCP = "rdcp --transport=rdma --wire-checksum=xxh128"


def seconds_for(shell: Shell, command: str) -> float:
    """By the guest's own clock, so that reaching the guest is not counted."""
    output = shell.output(f"bash -c 'TIMEFORMAT=%R; time {command}' 2>&1")
    return float(output.split()[-1])


@contextmanager
def serving(shell: Shell, program: str, ready: str) -> Iterator[None]:
    command = shell.command(f"echo $$ >/tmp/server; exec timeout 170 {program}")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL):
        try:
            shell.output(f"until {ready}; do sleep 0.2; done")
            yield
        finally:
            shell.run("kill $(cat /tmp/server)")


def race_lanes(bench: Bench, pair: Pair) -> None:
    near, far = pair.near["root"], pair.far["root"]

    def rdcp() -> float:
        printed = near.output(f"{RDCP} --speed-test --json --lanes=2 --chunk-size=1M node2")
        return float(json.loads(printed)["speed_test"]["bytes_per_second"]) / (1 << 20)

    def perftest() -> float:
        program = "ib_write_bw -d rdma0 -R -F -s 1048576 -q 2 -t 8 -n 100"
        with serving(far, program, "rdma resource show cm_id | grep -q LISTEN"):
            printed = near.output(f"timeout 150 {program} 192.0.2.2")
        row = re.search(r"^ *1048576 +\d+ +\S+ +(\S+)", printed, re.MULTILINE)
        if not row:
            raise RuntimeError("ib_write_bw printed no result:\n" + printed)
        return float(row[1])

    title = f"Two queue pairs and 1 MiB messages, {pair.driver} between emulated guests"
    contestants = {"rdcp --speed-test": rdcp, "ib_write_bw": perftest}
    ours, theirs = race(title, bench.runs, "MiB/s", contestants).values()
    verdict(f"{ours / theirs:.0%} of ib_write_bw", "90%", ours / theirs >= 0.9)


def race_copies(bench: Bench, pair: Pair) -> None:
    near, far = pair.near["root"], pair.far["root"]
    near.output(f"head -c {MEBIBYTES}M /dev/urandom >/dev/shm/file")
    digest = near.output("cksum </dev/shm/file")

    def copy_by(command: str) -> float:
        seconds = seconds_for(near, command)
        if far.output("cksum </dev/shm/copy; rm /dev/shm/copy") != digest:
            raise RuntimeError("the copy differs from its source")
        return seconds

    def rcopy() -> float:
        with serving(far, "rcopy", "rdma resource show cm_id | grep -q LISTEN"):
            return copy_by("rcopy /dev/shm/file 192.0.2.2:/dev/shm/copy")

    contestants = {
        "rdcp, with its login": lambda: copy_by(f"{RDCP} -q /dev/shm/file node2:/dev/shm/copy"),
        "rcopy": rcopy,
    }
    title = f"{MEBIBYTES} MiB, tmpfs to tmpfs, {pair.driver} between emulated guests"
    ours, theirs = race(title, bench.runs, "s", contestants).values()
    verdict(f"{theirs / ours:.2f} x rcopy", "1 x", ours < theirs)


def on_device(bench: Bench, driver: str) -> None:
    with lab(driver, "6.12", [bench.rdcp]) as pair:
        pair.near["root"].output(" || ".join([f"{RDCP} /etc/hosts node2:/dev/shm/"] * 3))
        race_lanes(bench, pair)
        race_copies(bench, pair)
