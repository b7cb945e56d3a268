"""Several hosts share one copy. The hosts are namespaces, as in cluster.py."""

import os
import random
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from lab.hosts import Shell
from support.network import HEAD, Network

from .cluster import shaped_hosts, timed
from .race import Bench, race, report, verdict
from .servers import slow_view
from .sources import small_files

MIB = 1 << 20
Sizes = Iterator[tuple[str, int]]


def mixed_tree() -> Sizes:
    sizes = [64 * MIB] * 2 + [8 * MIB] * 32 + [MIB] * 256 + [64 << 10] * 2048
    return ((f"{index % 32}/{index}", size) for index, size in enumerate(sizes))


def one_file() -> Sizes:
    yield "file", 768 * MIB


def lopsided_tree() -> Sizes:
    yield from ((f"heavy/{index}", MIB) for index in range(691))
    yield from ((f"{index % 32}/{index}", 64 << 10) for index in range(77 * 16))


def make(tree: Path, sizes: Sizes) -> Path:
    bytes_of = random.Random(0).randbytes
    for name, size in sizes:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        with (tree / name).open("wb") as file:
            for start in range(0, size, MIB):
                file.write(bytes_of(min(MIB, size - start)))
    return tree


def scaling(title: str, sizes: Callable[[], Sizes], bench: Bench) -> None:
    """Four hosts share one file system and four share another."""
    tree, copy = make(bench.scratch / "to-move", sizes()), bench.scratch / "moved"
    with shaped_hosts(bench) as (hosts, ssh):

        def by(count: int, first_link: str = "200mbit") -> float:
            hosts.shape("node1", first_link)
            movers = [f"--source-movers=node[1-{count}]", f"--dest-movers=node[5-{4 + count}]"]
            command = [*hosts.on(HEAD), str(bench.rdcp), "-aq", "-e", ssh, *movers]
            return timed(tree, [[[*command, f"{tree}/", f"node5:{copy}"]]], [copy])

        contestants = {
            "4 movers": partial(by, 4),
            "4, the first at 20 Mbit/s": partial(by, 4, "20mbit"),
            "one": partial(by, 1),
        }
        title += ", by movers with links of 200 Mbit/s"
        four, uneven, one = race(title, bench.runs, "s", contestants).values()
    shutil.rmtree(tree)
    verdict(f"{one / four:.2f} x one", "3.5 x", one >= 3.5 * four)
    verdict(f"{one / uneven:.2f} x one with the slow mover", "2.7 x", one >= 2.7 * uneven)


WORK_OF_SCALING: Mapping[str, Callable[[Bench], None]] = {
    "movers-tree": partial(scaling, "A mixed tree of 768 MiB", mixed_tree),
    "movers-file": partial(scaling, "One file of 768 MiB", one_file),
    "movers-lopsided": partial(scaling, "768 MiB, 90% of it in one directory", lopsided_tree),
}


def mount_slowly(bench: Bench, hosts: Network, view: Path, stack: ExitStack) -> None:
    """Each host has a mount of its own, and so its own cache, as the clients of a cluster do."""
    for host in [HEAD, *hosts.nodes[:4]]:
        shell = Shell([*hosts.on(host), "sh", "-c"])
        stack.enter_context(slow_view(shell, bench.build, bench.scratch, view))


def slow_file_system(bench: Bench) -> None:
    source, view = small_files(bench), bench.scratch / "view"
    with shaped_hosts(bench) as (hosts, ssh), ExitStack() as stack:
        mount_slowly(bench, hosts, view, stack)
        # fpsync takes no options for ssh.
        wrapper = bench.scratch / "bin/ssh"
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(
            f'#!/bin/sh\nexec {shutil.which("ssh")} {ssh.removeprefix("ssh")} "$@"\n'
        )
        wrapper.chmod(0o755)
        start = [*hosts.on(HEAD), "env", f"PATH={wrapper.parent}:{os.environ['PATH']}"]
        copies = (f"copy{number}" for number in range(1000))

        def by(*program: str | Path) -> float:
            name = next(copies)  # a name that is used again may be in a host's cache
            command = [*start, *program, f"{view}/{source.name}/", f"{view}/{name}/"]
            return timed(source, [[command]], [bench.scratch / name])

        def by_fpsync(jobs: int) -> float:
            workers = [f"-w{node}" for node in hosts.nodes[:4]]
            shared = bench.scratch / "fpsync"
            shared.mkdir(exist_ok=True)
            options = shlex.split(f"-n {jobs} -f {5000 // jobs + 1} -d {shared} -t {shared}")
            return by("bash", "/usr/bin/fpsync", *options, *workers)

        contestants = {"4 movers": partial(by, bench.rdcp, "-aq", "--movers=node[1-4]")}
        contestants |= {f"fpsync -n {jobs}": partial(by_fpsync, jobs) for jobs in (16, 32)}
        title = "5,000 files at 1 ms an operation, by 4 hosts"
        movers, *peers = race(title, bench.runs, "s", contestants).values()
    verdict(f"{min(peers) / movers:.2f} x the faster fpsync", "3 x", min(peers) >= 3 * movers)


def simulated(bench: Bench) -> None:
    """Each run has another seed, and so another tree and other deaths."""
    program = bench.build / "rdcp_simulated_movers"
    runs = [
        subprocess.check_output([program, f"{seed}"], timeout=900) for seed in range(bench.runs)
    ]
    shares, memory, cpu = ([0.0, *map(float, column)] for column in zip(*map(bytes.split, runs)))
    title = "Simulated: 256 movers, 10 million files, 10 deaths"
    report(title, "", {"share of perfect sharing": shares})
    report("The topology in those runs", "", {"peak MiB": memory, "µs for each entry": cpu})
    verdict(f"{min(shares[1:]):.1%} at worst", "90%", min(shares[1:]) >= 0.9)
    verdict(f"{max(memory):.0f} MiB at most", "under 256 MiB", max(memory) < 256)


def coordinator(bench: Bench) -> None:
    """The CPU time of the whole client, which with movers runs only the Coordinator."""
    entries = 200_000
    tree = make(bench.scratch / "entries", ((f"{n // 50}/{n}", 0) for n in range(entries)))
    shell = Path(__file__).parents[1] / "e2e/helpers/shell"
    copy = bench.scratch / "entries-copy"
    command = [str(bench.rdcp), "-aq", "--delete", "--no-fsync", "--movers=127.0.0.[1-4]"]
    command += [f"--rsh={shell}", f"--rdcp-path={bench.rdcp}", f"{tree}/", str(copy)]

    def microseconds(afresh: bool) -> float:
        if afresh:
            shutil.rmtree(copy, ignore_errors=True)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as client:
            os.waitid(os.P_PID, client.pid, os.WEXITED | os.WNOWAIT)
            ticks = Path(f"/proc/{client.pid}/stat").read_text().split()[13:15]
        if client.returncode != 0:
            raise RuntimeError(f"the copy failed: {command}")
        return 1e6 * sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") / entries

    contestants = {
        "a new copy": partial(microseconds, True),
        "nothing to do": partial(microseconds, False),
    }
    title = "The Coordinator's CPU time for each of 200,000 empty files, with 4 movers"
    most = max(race(title, bench.runs, "µs", contestants).values())
    print(f"  => projected: {1e6 / most:,.0f} files a second, a billion in {most / 0.06:.0f} min")
