import os
import secrets
import subprocess
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
from support.daemon import running_daemon

# Top-level settings may be put in front of it.
SITE = """
listen = "127.0.0.1:0"
{user}

[keys.alice]
file = "{here}/alice.key"

[keys.bob]
file = "{here}/bob.key"

[exports.data]
path = "{here}/data"
comment = "Results"
read = ["bob"]
write = ["alice"]

[exports.private]
path = "{here}/private"
read = "alice"
"""


@pytest.fixture(autouse=True)
def site(scratch, give_away, monkeypatch):
    """Keys, exports and rdcpd.toml, in the test's directory. rdcp uses alice's key."""
    for name in ("alice", "bob", "stranger"):
        Path(f"{name}.key").write_text(secrets.token_hex(32) + "\n")
        Path(f"{name}.key").chmod(0o600)
    for name in ("data", "private"):
        Path(name).mkdir()
    give_away("data", "private")
    user = 'user = "nobody"' if os.geteuid() == 0 else ""
    Path("rdcpd.toml").write_text(SITE.format(here=scratch, user=user))
    monkeypatch.setenv("RDCP_KEY_FILE", str(scratch / "alice.key"))
    return Path("rdcpd.toml")


@pytest.fixture
def serve(site):
    """Starts a daemon: with those arguments, or on the site's file with `settings` added."""
    with ExitStack() as stack:
        numbers = count()

        def start(*arguments, settings="", under=()):
            site.write_text(settings + site.read_text())
            command = [*under, "rdcpd", *(arguments or [f"--config={site}"])]
            return stack.enter_context(running_daemon(command, Path(f"log{next(numbers)}")))

        yield start


@pytest.fixture
def start_rdcp():
    """Runs rdcp in the background."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            options.setdefault("stdin", subprocess.DEVNULL)
            process = subprocess.Popen(["rdcp", *arguments], stderr=subprocess.PIPE, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def open_transfer(start_rdcp):
    """Starts a transfer that is under way until the test lets it end."""

    def start(daemon, path, *options):
        client = start_rdcp("-q", *options, "-", daemon.url(path), stdin=subprocess.PIPE)
        client.stdin.write(b"x" * (4 << 20))  # more than is read before the destination is open
        return client

    return start
