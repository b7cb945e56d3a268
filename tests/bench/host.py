"""Work on this machine: local copies, and copies through a real sshd on loopback."""

import os
import shlex
from pathlib import Path

from .contest import Contest, Copier, Peer, compare
from .race import Bench, Measure, race, timed, verdict
from .servers import gridftp_server, rclone_remote, rsync_daemon, slow_view
from .sources import linux_tree, random_file, small_files

TCP = "--transport=tcp"
CLEAR = [TCP, "--encrypt=never", "--wire-checksum=xxh128"]


def operand(source: Path) -> str:
    return f"{source}/" if source.is_dir() else str(source)


def pushing(bench: Bench, source: Path, *program: str | Path) -> Copier:
    """For rdcp or rsync, with any options."""
    return lambda copy: [*program, "-aq", "-e", bench.ssh, operand(source), f"localhost:{copy}"]


def scp(bench: Bench, source: Path) -> Copier:
    return lambda copy: ["scp", *shlex.split(bench.ssh)[1:], "-q", source, f"localhost:{copy}"]


def fio(bench: Bench, size: str, reading: Path | None = None) -> Measure:
    """What the disk takes for the same writes, and reads, with no login, network or checksum."""
    path = bench.scratch / "written"
    jobs = f"--size={size} --bs=1M --ioengine=io_uring --iodepth=16 --direct=1".split()
    jobs += [f"--output={path}.log", "--name=write", "--rw=write", f"--filename={path}"]
    jobs += ["--name=read", "--rw=read", f"--filename={reading}"] if reading else []

    def measure() -> float:
        os.sync()
        seconds = timed("fio", *jobs)
        path.unlink()
        return seconds

    return measure


def file(bench: Bench) -> None:
    source = random_file(bench)
    rclone = ["rclone", "-q", "--config=", "copyto", str(source)]
    remote = rclone_remote(bench)
    peers = {
        "rsync over ssh": Peer(pushing(bench, source, "rsync"), 4, 1 / 3),
        "scp": Peer(scp(bench, source)),
        "rclone over sftp": Peer(lambda copy: [*rclone, f"{remote}{copy}"]),
    }
    rdcp = pushing(bench, source, bench.rdcp, TCP)
    Contest("2 GiB file, encrypted", source, rdcp, peers, {"fio": (fio(bench, "2G"), None)}).run(
        bench
    )


def clear_file(bench: Bench) -> None:
    source = random_file(bench)
    globus = ["globus-url-copy", "-p", "2", "-bs", "4194304", f"file://{source}"]
    with gridftp_server(bench) as gridftp, rsync_daemon(bench) as rsyncd:
        peers = {
            "GridFTP": Peer(lambda copy: [*globus, f"{gridftp}{copy}"], 1.5),
            "rsync daemon": Peer(lambda copy: ["rsync", "-t", source, f"{rsyncd}/{copy.name}"], 3),
        }
        rdcp = pushing(bench, source, bench.rdcp, *CLEAR)
        Contest("2 GiB file, in clear", source, rdcp, peers).run(bench)


def cold_file(bench: Bench) -> None:
    source = random_file(bench, 8192)

    def forget() -> None:
        os.sync()
        with source.open("rb") as cached:
            os.posix_fadvise(cached.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    rdcp = pushing(bench, source, bench.rdcp, *CLEAR)
    both = fio(bench, "8G", source)
    Contest("8 GiB cold file, in clear", source, rdcp, {}, {"fio": (both, 0.8)}, forget).run(bench)
    source.unlink()


def tree(bench: Bench) -> None:
    source = linux_tree(bench)
    peers = {"rsync over ssh": Peer(pushing(bench, source, "rsync"), 1.8)}
    Contest("Linux's source tree", source, pushing(bench, source, bench.rdcp, TCP), peers).run(
        bench
    )


def unchanged_tree(bench: Bench) -> None:
    source, there = linux_tree(bench), bench.scratch / "unchanged"
    timed("cp", "-a", source, there)

    def again(program: str | Path) -> Copier:
        return lambda _: pushing(bench, source, program)(there)

    peers = {"rsync over ssh": Peer(again("rsync"), 1.5)}
    title = "The tree again, with nothing to do"
    Contest(title, source, again(bench.rdcp), peers, check=lambda *_: compare(source, there)).run(
        bench
    )


def slow_file_system(bench: Bench) -> None:
    source = small_files(bench)
    with slow_view(bench, "from") as near, slow_view(bench, "to") as far:
        seen = near / source.name

        def locally(*program: str | Path) -> Copier:
            return lambda copy: [*program, f"{seen}/", f"{far}/copies/{copy.name}/"]

        def remotely(program: str | Path) -> Copier:
            return lambda copy: pushing(bench, seen, program)(far / "copies" / copy.name)

        # Its default of 2,000 files to a job would keep only three of the sixteen busy. Under
        # dash it needs a terminal.
        fpsync = locally(
            "bash", "/usr/bin/fpsync", "-n", "16", "-f", "313", "-t", bench.scratch / "fpsync"
        )
        peers = {"rsync": Peer(locally("rsync", "-a"), 10), "fpsync -n 16": Peer(fpsync, 1)}
        title = "5,000 files at 1 ms an operation"
        Contest(f"{title}, local", source, locally(bench.rdcp, "-aq"), peers).run(bench)
        peers = {"rsync over ssh": Peer(remotely("rsync"), 10)}
        Contest(f"{title}, remote", source, remotely(bench.rdcp), peers).run(bench)


def tiny_file(bench: Bench) -> None:
    source = bench.scratch / "tiny"
    source.write_bytes(os.urandom(100))
    peers = {
        "rsync over ssh": Peer(pushing(bench, source, "rsync"), 1),
        "scp": Peer(scp(bench, source), 1),
    }
    Contest("One tiny file", source, pushing(bench, source, bench.rdcp), peers).run(bench)


def compression(bench: Bench) -> None:
    """The shaped link is loopback in a network of its own, which ssh cannot reach. So the far end
    is started by a shell, for both contestants."""
    text = linux_tree(bench) / "fs"
    shaping = "tc qdisc add dev lo root tbf rate 100mbit burst 128k latency 50ms"
    shaped = ["unshare", "-rn", "sh", "-ec", f'ip link set lo up; {shaping}; exec "$@"', "sh"]
    direct = [
        "-e",
        str(Path(__file__).parents[1] / "e2e/helpers/shell"),
        f"--rdcp-path={bench.rdcp}",
    ]

    def slowly(option: str) -> Copier:
        rdcp = [*shaped, str(bench.rdcp), "-rltq", TCP, option, *direct]
        return lambda copy: [*rdcp, f"{text}/", f"localhost:{copy}"]

    peers = {"without -z": Peer(slowly("--no-z"), 3)}
    Contest("-z, source text at 100 Mbit/s", text, slowly("-z"), peers).run(bench)
    noise = random_file(bench)
    peers = {"without -z": Peer(pushing(bench, noise, bench.rdcp, TCP), 0.95)}
    Contest("-z, random data", noise, pushing(bench, noise, bench.rdcp, TCP, "-z"), peers).run(
        bench
    )


def local_file(bench: Bench) -> None:
    source = random_file(bench)
    peers = {"cp": Peer(lambda copy: ["cp", source, copy], 1)}
    Contest("2 GiB file, local", source, lambda copy: [bench.rdcp, source, copy], peers).run(bench)


def local_tree(bench: Bench) -> None:
    source = linux_tree(bench)

    def by(program: str | Path) -> Copier:
        return lambda copy: [program, "-a", f"{source}/.", copy]

    peers = {"cp -a": Peer(by("cp"), 1), "rsync": Peer(by("rsync"), 1.6)}
    Contest("Linux's source tree, local", source, by(bench.rdcp), peers).run(bench)


def pipe(bench: Bench) -> None:
    source = random_file(bench)
    piped = ["sh", "-c", 'cat "$0" | "$@"', str(source)]
    rdcp = [*piped, str(bench.rdcp), "-q", TCP, "-e", bench.ssh, "-"]
    ssh = [*piped, *shlex.split(bench.ssh), "localhost"]
    peers = {"ssh with cat": Peer(lambda copy: [*ssh, f"cat >{shlex.quote(str(copy))}"])}
    Contest("2 GiB from a pipe", source, lambda copy: [*rdcp, f"localhost:{copy}"], peers).run(
        bench
    )


def memory(bench: Bench) -> None:
    source, copy, peak = random_file(bench), bench.scratch / "copy", bench.scratch / "peak"
    metered = ["/usr/bin/time", "-f", "%M", "-o", str(peak), str(bench.rdcp)]

    def peak_of(*command: str) -> Measure:
        def measure() -> float:
            timed(*pushing(bench, source, *command, TCP)(copy))
            copy.unlink()
            return int(peak.read_text()) / 1024

        return measure

    contestants = {
        "sender, with the Controller": peak_of(*metered),
        "receiver": peak_of(str(bench.rdcp), "--rdcp-path=" + shlex.join(metered)),
    }
    title = "Peak resident memory, an upper bound on anonymous memory, for the 2 GiB file"
    most = max(race(title, bench.runs, "MiB", contestants).values())
    verdict(f"{most:.0f} MiB", "64 MiB", most <= 64)
