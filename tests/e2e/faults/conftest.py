import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.daemon import Daemon
from support.processes import living
from support.running import Copy


@dataclass
class Far:
    """The remote end, whose files are in data/."""

    daemon: Daemon | None

    def operand(self, path):
        return self.daemon.url(f"data/{path}") if self.daemon else f"localhost:data/{path}"

    def route(self, way, source, copy):
        """Both are in data/, whichever is remote."""
        if way == "push":
            return [f"data/{source}", self.operand(copy)]
        return [self.operand(source), f"data/{copy}"]

    def processes(self, client):
        """The client must lead a session of its own."""
        if self.daemon:
            return living("--parent", str(self.daemon.process.pid))
        # Not by name alone: LeakSanitizer's helper has the client's, which waits for it for ever.
        return living("--full", "^rdcp --server", "--session", str(client.pid))


@pytest.fixture(params=["ssh", "rdcpd"])
def far(request, serve):
    return Far(serve() if request.param == "rdcpd" else None)


@pytest.fixture
def under_way(start_rdcp):
    """Starts a copy that takes some seconds for a dozen MiB, and waits until data has arrived."""

    def start(*arguments, rate="2M", **options):
        slow = ["--json", f"--bwlimit={rate}", "--chunk-size=128K", "--timeout=60"]
        options |= {"stdout": subprocess.PIPE, "start_new_session": True}
        copy = Copy(start_rdcp(*slow, *arguments, **options))
        copy.wait_for_bytes()
        return copy

    return start


@pytest.fixture
def data(site):
    return Path("data")
