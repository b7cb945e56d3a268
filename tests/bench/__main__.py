import argparse
import tempfile
from pathlib import Path

from lab.kernel import Unavailable

from . import emulated, host, scale
from .race import Bench

WORK = {
    "file": host.file,
    "local-file": host.local_file,
    "pipe": host.pipe,
    "memory": host.memory,
    "rxe": emulated.rxe,
    "tree": host.tree,
    "local-tree": host.local_tree,
    "many-files": scale.many_files,
    "listed-files": scale.listed_files,
    "merged-files": scale.merged_files,
    "sparse": scale.sparse,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Times rdcp beside its peers."
    )
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)} (default: all)")
    parser.add_argument("--runs", type=int, default=5, help="of each program (default: 5)")
    parser.add_argument("--scratch", default="/var/tmp", help="a directory on the disk to measure")
    parser.add_argument("--rdcp", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not set(arguments.work) <= set(WORK) or arguments.runs < 1:
        parser.error(f"the work is any of {', '.join(WORK)}, run at least once")

    with tempfile.TemporaryDirectory(prefix="rdcp-bench-", dir=arguments.scratch) as scratch:
        bench = Bench(arguments.rdcp.resolve(), Path(scratch), arguments.runs)
        for name in arguments.work or WORK:
            try:
                WORK[name](bench)
            except Unavailable as reason:
                print(f"\n{name}: not measured, as the lab cannot start: {reason}")


main()
