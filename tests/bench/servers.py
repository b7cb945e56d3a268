"""What the peers need. Each server admits only the sending host, and only to the copies."""

import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.hosts import Shell
from lab.kernel import Unavailable
from support.daemon import eventually

from .race import Bench

GRIDFTP_SERVER = "/usr/sbin/globus-gridftp-server"
HERE = Shell(["sh", "-c"])


@contextmanager
def running(shell: Shell, *command: str | Path) -> Iterator[None]:
    """It is stopped by the end of its shell's input, so it cannot outlive the benchmark."""
    script = f"timeout 7200 {shlex.join(map(str, command))} & read _; kill $! 2>/dev/null; wait"
    with subprocess.Popen(shell.command(script), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        yield


def unused_port(shell: Shell) -> int:
    taken = shell.output("ss -Htan")
    return next(port for port in range(20000, 30000) if f":{port} " not in taken)


def listening_at(address: str, port: int) -> str:
    """Waits for that, and returns both as a URL has them."""

    def listens() -> bool:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.settimeout(5)
            return probe.connect_ex((address, port)) == 0

    eventually(listens)
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


@contextmanager
def rsync_daemon(bench: Bench) -> Iterator[str]:
    """Yields the URL of the directory of copies."""
    far, (client, server) = bench.far, bench.far.addresses()
    port, settings = unused_port(far.shell), far.scratch / "rsyncd.conf"
    text = f"use chroot = no\nreverse lookup = no\nhosts allow = {client}\n"
    text += f"[copies]\npath = {far.scratch}/copies\nread only = no\n"
    far.run("sh", "-c", 'printf %s "$1" >"$0"', settings, text)
    options = [f"--config={settings}", f"--address={server}", f"--port={port}"]
    options += ["--no-detach", f"--log-file={settings}.log"]
    with running(far.shell, "rsync", "--daemon", *options):
        yield f"rsync://{listening_at(server, port)}/copies"


@contextmanager
def gridftp_server(bench: Bench) -> Iterator[str]:
    """Yields the URL of the root directory."""
    far, (client, server) = bench.far, bench.far.addresses()
    port = unused_port(far.shell)
    options = f"-aa -port {port} -control-interface {server} -data-interface {server}".split()
    options += ["-allow-from", client, "-restrict-paths", f"RW{far.scratch}/copies"]
    options += ["-anonymous-user", "nobody"] * (far.run("id", "-u") == "0\n")
    with running(far.shell, GRIDFTP_SERVER, *options):
        yield f"ftp://{listening_at(server, port)}"


def rclone_remote(bench: Bench) -> str:
    """The same sshd, as rclone names it."""
    listed = subprocess.check_output([*shlex.split(bench.ssh), "-G", bench.far.name], text=True)
    settings = [line.partition(" ")[::2] for line in listed.splitlines()]
    found = dict(settings)
    keys = [Path(value).expanduser() for name, value in settings if name == "identityfile"]
    key = next((f"key_file={key}" for key in keys if key.exists()), "key_use_agent")
    login = f"host='{bench.far.addresses()[1]}',port={found['port']},user={found['user']},{key}"
    return f":sftp,{login},ciphers=aes128-gcm@openssh.com,disable_hashcheck:"


@contextmanager
def slow_view(shell: Shell, build: Path, folder: Path, view: Path) -> Iterator[None]:
    """Mounts a directory again, with 1 ms for each operation."""
    program = build / "rdcp_slow_fs"
    script = f"test -w /dev/fuse && command -v fusermount3 && ! ldd {shlex.quote(str(program))}"
    if shell.run(script + " | grep 'not found'").returncode != 0:
        raise Unavailable("it needs /dev/fuse, fusermount3 and libfuse3 at both ends")
    shell.output(shlex.join(["mkdir", "-p", str(view)]))
    with running(shell, program, folder, view):
        eventually(lambda: shell.run(shlex.join(["mountpoint", str(view)])).returncode == 0)
        yield


@contextmanager
def slow_views(bench: Bench) -> Iterator[tuple[Path, Path]]:
    """Of the sending host's scratch directory, and of the copies."""
    near, far = bench.scratch / "from", bench.far.scratch / "to"
    with (
        slow_view(HERE, bench.build, bench.scratch, near),
        slow_view(bench.far.shell, bench.far.build, bench.far.scratch / "copies", far),
    ):
        yield near, far
