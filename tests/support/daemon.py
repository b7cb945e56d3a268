"""A real rdcpd on loopback, and its log."""

import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Line = dict[str, str]


def eventually(condition: Callable[[], T], seconds: float = 60) -> T:
    """Returns its first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.005)
    return result


def parse_log(text: str, event: str) -> list[Line]:
    """The fields of each whole line of that event."""
    lines = [shlex.split(line) for line in text.split("\n")[:-1] if re.match(r"\d{4}-", line)]
    return [dict(field.split("=", 1) for field in line[2:]) for line in lines if line[1] == event]


class Daemon:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process = process
        self.log = log
        eventually(lambda: self.lines("started") or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        self.address = self.lines("listening")[0]["address"]
        self.port = int(self.address.rsplit(":", 1)[1])

    def url(self, path: str = "") -> str:
        return f"rdcp://{self.address}/{path}"

    def lines(self, event: str) -> list[Line]:
        return parse_log(self.log.read_text(), event)

    def children(self) -> list[int]:
        listed = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True)
        return [int(pid) for pid in listed.stdout.split()]

    def reload(self) -> None:
        def answers() -> int:
            return len(self.lines("reloaded") + self.lines("not-reloaded"))

        before = answers()
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: answers() > before)


@contextmanager
def running_daemon(command: Sequence[str], log: Path) -> Iterator[Daemon]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield Daemon(process, log)
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(timeout=30)
        finally:
            process.kill()
    text = log.read_text()
    assert "Sanitizer" not in text and "runtime error" not in text, text
    assert process.returncode == 0, text
