"""Runs rdcp and its peers in turn, and prints medians and ratios."""
import argparse
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path

from lab.kernel import Unavailable
from support.sshd import loopback_sshd

from . import chart, cores, emulated, host, scale
from .race import Bench

WORK: dict[str, Callable[[Bench], None]] = {
    "file": host.file,
    "clear-file": host.clear_file,
    "cold-file": host.cold_file,
    "local-file": host.local_file,
    "pipe": host.pipe,
    "memory": host.memory,
    "tiny-file": host.tiny_file,
    "tree": host.tree,
    "unchanged-tree": host.unchanged_tree,
    "local-tree": host.local_tree,
    "slow-fs": host.slow_file_system,
    "compression": host.compression,
    "lane": cores.lane,
    "control": cores.control,
    "rxe": lambda bench: emulated.on_device(bench, "rxe"),
    "siw": lambda bench: emulated.on_device(bench, "siw"),
    "many-files": scale.many_files,
    "listed-files": scale.listed_files,
    "merged-files": scale.merged_files,
    "sparse": scale.sparse,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Times rdcp beside its peers."
    )
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)} (default: all)")
    parser.add_argument("--runs", type=int, default=5, help="of each program (default: 5)")
    parser.add_argument("--scratch", default="/var/tmp", help="a directory on the disk to measure")
    parser.add_argument("--chart", type=Path, help="draw the ratios to rsync in this SVG file")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not set(arguments.work) <= set(WORK) or arguments.runs < 1:
        parser.error(f"the work is any of {', '.join(WORK)}, run at least once")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped
    build = arguments.build.resolve()
    with (
        tempfile.TemporaryDirectory(prefix="rdcp-bench-", dir=arguments.scratch) as name,
        loopback_sshd(build) as ssh,
    ):
        bench = Bench(build, Path(name).resolve(), arguments.runs, ssh)
        # Daemons that root starts write as nobody.
        bench.scratch.chmod(0o711)
        (bench.scratch / "copies").mkdir()
        (bench.scratch / "copies").chmod(0o1777)
        for work in arguments.work or WORK:
            try:
                WORK[work](bench)
            except Unavailable as reason:
                print(f"\n{work}: not measured, as the lab cannot start: {reason}")
    if arguments.chart:
        chart.draw(bench.ratios, arguments.chart)


main()
