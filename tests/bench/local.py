"""Work that stays on this machine."""

import shlex
from pathlib import Path

from .contest import Contest, Copier, Peer, check_and_put_away
from .race import Bench, Measure, race, verdict
from .remote import SLOW_TITLE, pushing, rdcp_pushing
from .servers import slow_views
from .sources import linux_tree, random_file, small_files

TCP = "--transport=tcp"


def file(bench: Bench) -> None:
    source = random_file(bench)
    peers = {"cp": Peer(lambda copy: ["cp", source, copy], 1)}
    Contest("2 GiB file, local", source, lambda copy: [bench.rdcp, source, copy], peers).run(bench)


def tree(bench: Bench) -> None:
    source = linux_tree(bench)

    def by(program: str | Path) -> Copier:
        return lambda copy: [program, "-a", f"{source}/.", copy]

    peers = {"cp -a": Peer(by("cp"), 1), "rsync": Peer(by("rsync"), 1.6)}
    Contest("Linux's source tree, local", source, by(bench.rdcp), peers).run(bench)


def slow_file_system(bench: Bench) -> None:
    source = small_files(bench)
    with slow_views(bench) as (near, far):

        def by(*program: str | Path) -> Copier:
            return lambda copy: [*program, f"{near}/{source.name}/", f"{far}/{copy.name}/"]

        # Its default of 2,000 files to a job would keep only three of the sixteen busy. Under
        # dash it needs a terminal.
        jobs = ["-n", "16", "-f", "313", "-t", str(bench.scratch / "fpsync")]
        peers = {
            "rsync": Peer(by("rsync", "-a"), 10),
            "fpsync -n 16": Peer(by("bash", "/usr/bin/fpsync", *jobs), 1),
        }
        Contest(f"{SLOW_TITLE}, local", source, by(bench.rdcp, "-aq"), peers).run(bench)


def compression(bench: Bench) -> None:
    """The shaped link is loopback in a network of its own, which ssh cannot reach. So the far end
    is started by a shell, for both contestants."""
    text = linux_tree(bench) / "fs"
    shaping = "tc qdisc add dev lo root tbf rate 100mbit burst 128k latency 50ms"
    shaped = ["unshare", "-rn", "sh", "-ec", f'ip link set lo up; {shaping}; exec "$@"', "sh"]
    shell = Path(__file__).parents[1] / "e2e/helpers/shell"

    def slowly(option: str) -> Copier:
        rdcp = [*shaped, str(bench.rdcp), "-rltq", TCP, option, f"--rdcp-path={bench.rdcp}"]
        return lambda copy: [*rdcp, "-e", shell, f"{text}/", f"localhost:{copy}"]

    peers = {"without -z": Peer(slowly("--no-z"), 3)}
    Contest("-z, source text at 100 Mbit/s", text, slowly("-z"), peers).run(bench)
    noise = random_file(bench)
    peers = {"without -z": Peer(rdcp_pushing(bench, noise), 0.95)}
    Contest("-z, random data", noise, rdcp_pushing(bench, noise, "-z"), peers).run(bench)


def memory(bench: Bench) -> None:
    source, copy, peak = random_file(bench), bench.scratch / "copy", bench.scratch / "peak"
    metered = ["/usr/bin/time", "-f", "%M", "-o", str(peak), str(bench.rdcp)]

    def peak_of(*command: str) -> Measure:
        def measure() -> float:
            bench.timed(*pushing(bench, source, *command, TCP)(copy))
            check_and_put_away(bench, source, copy)
            return int(peak.read_text()) / 1024

        return measure

    contestants = {
        "sender, with the Coordinator": peak_of(*metered),
        "receiver": peak_of(str(bench.rdcp), "--rdcp-path=" + shlex.join(metered)),
    }
    title = "Peak resident memory, an upper bound on anonymous memory, for the 2 GiB file"
    most = max(race(title, bench.runs, "MiB", contestants).values())
    verdict(f"{most:.0f} MiB", "64 MiB", most <= 64)
