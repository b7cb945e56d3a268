import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.running import Copy


class Nodes:
    """Addresses on loopback, each with a home of its own. They count from 1."""

    def __init__(self, count):
        self.numbers = range(1, count + 1)
        self.list = f"127.0.0.[1-{count}]"
        for number in self.numbers:
            self.home(number).mkdir(parents=True, exist_ok=True)

    def name(self, number):
        return f"127.0.0.{number}"

    def home(self, number):
        return Path("hosts", self.name(number))

    def before(self, number, script):
        Path(f"{self.home(number)}.before").write_text(script)

    def signal(self, number, which=signal.SIGKILL):
        os.kill(int(Path(f"{self.home(number)}.pid").read_text()), which)


@pytest.fixture
def nodes(scratch, monkeypatch):
    monkeypatch.setenv("RDCP_RSH", "nodes")
    return Nodes


@pytest.fixture
def under_way(start_rdcp):
    def start(*arguments):
        copy = Copy(start_rdcp("--json", *arguments, stdout=subprocess.PIPE))
        copy.wait_for_bytes()
        return copy

    return start
