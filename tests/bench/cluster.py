"""Work on hosts that are namespaces, each with a link of 200 Mbit/s."""

import os
import random
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lab.kernel import Unavailable
from support.network import HEAD, Network, network
from support.sshd import sshd_on

from .contest import numbers
from .race import Bench, race, verdict

Commands = Sequence[Sequence[str | Path]]


def mixed_tree(bench: Bench) -> Path:
    """256 MiB, half of it in files of 1 MiB and half in files of 64 KiB."""
    tree = bench.scratch / "mixed"
    if not tree.exists():
        bytes_of = random.Random(0).randbytes
        for index, size in enumerate([1 << 20] * 128 + [64 << 10] * 2048):
            (tree / f"{index % 32}").mkdir(parents=True, exist_ok=True)
            (tree / f"{index % 32}" / f"{index}").write_bytes(bytes_of(size))
    return tree


@contextmanager
def shaped_hosts(bench: Bench) -> Iterator[tuple[Network, str]]:
    """With the value for -e."""
    if os.geteuid() != 0:
        raise Unavailable("making hosts needs root")
    with network(bench.scratch / f"network{next(numbers)}", 8) as hosts:
        for host in hosts.pids:
            hosts.shape(host, "200mbit")
        with sshd_on(bench.build, "0.0.0.0", [hosts.on(node) for node in hosts.nodes]) as ssh:
            yield hosts, ssh


def timed(tree: Path, stages: Sequence[Commands], copies: list[Path]) -> float:
    """The commands of each stage run at once."""
    os.sync()
    start = time.monotonic()
    for commands in stages:
        running = [subprocess.Popen(["timeout", "900", *command]) for command in commands]
        if any([process.wait() for process in running]):
            raise RuntimeError(f"a copy failed: {commands}")
    os.sync()
    seconds = time.monotonic() - start
    for copy in copies:
        subprocess.run(["diff", "-r", tree, copy], check=True, timeout=900)
        shutil.rmtree(copy)
    return seconds


def broadcast(bench: Bench) -> None:
    tree = mixed_tree(bench)
    with shaped_hosts(bench) as (hosts, ssh):

        def push(program: str | Path, operands: list[str], reached: int) -> float:
            start = [*hosts.on(HEAD), program, "-aq", "-e", ssh, f"{tree}/"]
            commands = [[*start, f"{operand}:{hosts.local}/copy"] for operand in operands]
            copies = [hosts.disk_of(node) / "copy" for node in hosts.nodes[:reached]]
            return timed(tree, [commands], copies)

        contestants = {
            "rdcp to 8 hosts": lambda: push(bench.rdcp, ["node[1-8]"], 8),
            "rdcp to one": lambda: push(bench.rdcp, ["node1"], 1),
            "8 rsyncs": lambda: push("rsync", hosts.nodes, 8),
        }
        title = "A 256 MiB tree on links of 200 Mbit/s"
        eight, one, rsyncs = race(title, bench.runs, "s", contestants).values()
    verdict(f"{eight / one:.2f} x the time to one host", "at most 1.5 x", eight <= 1.5 * one)
    verdict(f"{rsyncs / eight:.2f} x 8 rsyncs", "4 x", rsyncs >= 4 * eight)


def shards(bench: Bench) -> None:
    """Four hosts share one file system and four share another, and each mover has its own peer."""
    tree, copy = mixed_tree(bench), bench.scratch / "sharded"
    with shaped_hosts(bench) as (hosts, ssh):

        def mover(rank: int, *options: str) -> list[str | Path]:
            operands = [f"{tree}/", f"node{5 + rank}:{copy}"]
            return [*hosts.on(f"node{1 + rank}"), bench.rdcp, "-aq", "-e", ssh, *options, *operands]

        four = [mover(rank, f"--shard={rank}/4") for rank in range(4)]
        contestants = {
            "4 shards": lambda: timed(tree, [four], [copy]),
            "4 shards and the last run": lambda: timed(tree, [four, [mover(0)]], [copy]),
            "one": lambda: timed(tree, [[mover(0)]], [copy]),
        }
        title = "That tree between two file systems, by hosts with links of 200 Mbit/s"
        sharded, finished, one = race(title, bench.runs, "s", contestants).values()
    verdict(f"{one / sharded:.2f} x one", "3 x", one >= 3 * sharded)
    print(f"  => {one / finished:.2f} x one with the last run", flush=True)
