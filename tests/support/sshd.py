"""A real sshd on loopback, for this user alone, with keys that last as long as it does."""

import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

CLIENT_CONFIG = """\
Port {port}
IdentityFile {folder}/key
IdentitiesOnly yes
BatchMode yes
LogLevel ERROR
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
AddressFamily inet
Ciphers aes128-gcm@openssh.com
"""
SERVER_CONFIG = """\
ListenAddress {address}:{port}
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
AuthenticationMethods publickey
PermitRootLogin yes
StrictModes no
PidFile none
Subsystem sftp internal-sftp
SetEnv PATH={path}:/usr/bin:/bin HOME={folder}
"""


def unused_port() -> int:
    """It lies below the kernel's own choices, so no other test's socket takes it meanwhile."""
    first_ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    while True:
        port = random.SystemRandom().randrange(1024, first_ephemeral)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@contextmanager
def loopback_sshd(programs: Path) -> Iterator[str]:
    """Yields the value for -e. Logins find `programs` on their PATH, and run no start-up files."""
    with sshd_on(programs, "127.0.0.1", [[]]) as shell:
        yield shell


@contextmanager
def sshd_on(programs: Path, address: str, prefixes: list[list[str]]) -> Iterator[str]:
    """The same, with a server under each prefix of a command."""
    sshd = shutil.which("sshd", path="/usr/sbin:/usr/bin:/sbin")
    if not sshd:
        raise RuntimeError("sshd is not installed")
    try:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd needs this when it runs as root
    except PermissionError:
        pass
    with tempfile.TemporaryDirectory(prefix="rdcp-sshd-") as name, ExitStack() as servers:
        folder = Path(name)
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "key"], check=True)
        settings = {"port": unused_port(), "folder": folder, "path": programs, "address": address}
        (folder / "client").write_text(CLIENT_CONFIG.format(**settings))
        (folder / "server").write_text(SERVER_CONFIG.format(**settings))
        for number, prefix in enumerate(prefixes):
            log = folder / f"log{number}"
            log.touch()
            server = subprocess.Popen(
                [*prefix, sshd, "-D", "-f", f"{folder}/server", "-E", str(log)]
            )
            servers.callback(server.wait, timeout=30)
            servers.callback(server.terminate)
            deadline = time.monotonic() + 30
            while "Server listening" not in log.read_text():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("sshd did not start: " + log.read_text())
                time.sleep(0.01)
        yield f"ssh -F {folder}/client"
