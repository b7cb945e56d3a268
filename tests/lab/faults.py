"""What the tests of faults have in common."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from support.daemon import eventually
from support.running import Copy, Event, Result

from .copier import DIGEST, Copier
from .hosts import Pair, Shell, fault

SILENCE = ("tc qdisc add dev eth0 root netem loss 100%", "tc qdisc del dev eth0 root")
# Packets that a tc-u32(8) filter then sends to flow 1:4 are lost.
TRAP = (
    """
    tc qdisc add dev eth0 root handle 1: prio bands 4
    tc qdisc add dev eth0 parent 1:4 netem loss 100%
    """,
    "tc qdisc del dev eth0 root",
)
TRY_RDMA = "rdcp --transport=rdma /etc/hosts node2:/run/disk/"


@contextmanager
def far_fault(guests: Pair, making: str, mending: str = "true") -> Iterator[None]:
    """The device is then made anew: once its link has been down, Soft-RoCE takes no connection,
    from rping either."""
    renewing = f"""
        ip link set eth0 up; rdma link delete rdma0
        rdma link add rdma0 type {guests.driver} netdev eth0; chmod a+rw /dev/infiniband/*
    """
    with fault(guests.far["root"], making, mending + renewing):
        yield
    eventually(lambda: guests.near["user"].run(TRY_RDMA).returncode == 0, seconds=120)


@contextmanager
def under_way(
    shell: Shell, *arguments: str, rate: str = "512K", after: int = 2 << 20
) -> Iterator[Copy]:
    """Waits until `after` bytes have arrived."""
    command = shell.command(" ".join([f"rdcp -a --json --bwlimit={rate} --timeout=20", *arguments]))
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
        try:
            copy = Copy(process)
            copy.wait_for_bytes(after)
            yield copy
        finally:
            process.kill()


def transports(summary: Event) -> list[str]:
    return list(dict.fromkeys(lane["transport"] for lane in summary["lanes"]))


def assert_whole(copier: Copier, result: Result, shell: Shell, name: str) -> None:
    assert result.status == 0, result.err
    sender = copier.near if shell is copier.far else copier.far
    copy = f"{copier.on('memory')}/{name}"
    assert shell.output(f"{DIGEST.format(copy)}; rm -r {copy}") == copier.digests[id(sender)]
