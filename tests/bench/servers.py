"""What the peers need, on loopback and confined to the benchmark's own directory."""

import os
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.daemon import eventually
from support.sshd import unused_port

from .race import Bench


@contextmanager
def running(*command: str | Path) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(["timeout", "7200", *command], stdin=quiet, stdout=quiet) as process:
        try:
            yield
        finally:
            process.terminate()


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def rsync_daemon(bench: Bench) -> Iterator[str]:
    """Yields the URL of the directory of copies."""
    port, settings = unused_port(), bench.scratch / "rsyncd.conf"
    settings.write_text(
        f"use chroot = no\n[copies]\npath = {bench.scratch}/copies\nread only = no\n"
    )
    options = [f"--config={settings}", "--address=127.0.0.1", f"--port={port}"]
    with running("rsync", "--daemon", "--no-detach", f"--log-file={settings}.log", *options):
        eventually(lambda: listens(port))
        yield f"rsync://127.0.0.1:{port}/copies"


@contextmanager
def gridftp_server(bench: Bench) -> Iterator[str]:
    """Yields the URL of the root directory."""
    port = unused_port()
    options = f"-aa -port {port} -control-interface 127.0.0.1 -data-interface 127.0.0.1".split()
    options += ["-restrict-paths", f"RW{bench.scratch}/copies"]
    options += ["-anonymous-user", "nobody"] * (os.geteuid() == 0)
    with running("/usr/sbin/globus-gridftp-server", *options):
        eventually(lambda: listens(port))
        yield f"ftp://127.0.0.1:{port}"


def rclone_remote(bench: Bench) -> str:
    """The same sshd, as rclone names it."""
    listed = subprocess.check_output([*shlex.split(bench.ssh), "-G", "localhost"], text=True)
    found = dict(line.partition(" ")[::2] for line in listed.splitlines())
    login = f"user={found['user']},key_file={found['identityfile']}"
    return f":sftp,host=127.0.0.1,port={found['port']},{login},disable_hashcheck:"


@contextmanager
def slow_view(bench: Bench, name: str) -> Iterator[Path]:
    """Yields the benchmark's directory, mounted again with 1 ms for each operation."""
    view = bench.scratch / name
    view.mkdir(exist_ok=True)
    with running(bench.build / "rdcp_slow_fs", bench.scratch, view):
        eventually(view.is_mount)
        yield view
