"""Hosts that commands can be run on, by ssh. Tests see only these, so guests and real machines
are the same to them."""

import os
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from support.programs import carried_libraries


@dataclass(frozen=True)
class Shell:
    """One account on one host."""

    ssh: list[str]  # ends with the destination
    prefix: str = ""  # of every command

    def command(self, script: str, terminal: bool = False) -> list[str]:
        return [*self.ssh[:-1], *(["-tt"] if terminal else []), self.ssh[-1], self.prefix + script]

    def run(self, script: str, timeout: float = 180) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(script),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def output(self, script: str, timeout: float = 180) -> str:
        """Runs a script that must succeed."""
        result = self.run("set -e; " + script, timeout)
        if result.returncode != 0:
            raise RuntimeError(
                f"{script}: status {result.returncode}\n{result.stdout}{result.stderr}"
            )
        return result.stdout


@dataclass(frozen=True)
class Pair:
    """Two hosts. rdcp is run on the near one, which can log in to the far one."""

    near: dict[str, Shell]  # by account: "root" or "user"
    far: dict[str, Shell]
    far_name: str  # as the near host knows it
    disk: str  # a directory that all may write to, on each host
    memory: str  # the same, on tmpfs
    options: list[str] = field(default_factory=list)  # that rdcp needs here
    driver: str = ""  # these three are empty on real hosts
    series: str = ""
    capture: Path | None = None
    cut_power: Callable[[], None] | None = None  # of the far host, which then boots again
    start_third: Callable[[], dict[str, Shell]] | None = None  # boots node3

    def from_outside(self, near: Shell, far: Shell) -> tuple[str, str, str]:
        """The value for -e, and the two hosts' names, with which this machine reaches both."""
        if not self.driver:
            return "ssh", near.ssh[-1], far.ssh[-1]
        # Both guests are behind ports on loopback, so the name only picks the port.
        choose = (
            f'node1) set -- {shlex.join(near.ssh)} "$@";; *) set -- {shlex.join(far.ssh)} "$@";;'
        )
        return f"sh -c 'case $0 in {choose} esac; exec \"$@\"'", "node1", "node2"

    def rdcp(self, *arguments: str) -> str:
        return shlex.join(["rdcp", *self.options, *arguments])


def real_pair(near: str, far: str, programs: list[Path]) -> Pair:
    """Copies the programs to ~/.cache/rdcp-test on two hosts that are given as to ssh."""
    folder = ".cache/rdcp-test/bin"
    shells = []
    for host in (near, far):
        shell = Shell(["ssh", "-oBatchMode=yes", host], f'PATH="$HOME/{folder}:$PATH"; ')
        shell.output(f"mkdir -p {folder}")
        subprocess.run(["scp", "-q", *programs, f"{host}:{folder}/"], check=True, timeout=300)
        if libraries := carried_libraries(programs[0].parent):
            subprocess.run(
                ["scp", "-qr", libraries, f"{host}:{folder}/.."], check=True, timeout=300
            )
        shells.append(shell)
    account = "root" if shells[0].output("id -u").strip() == "0" else "user"
    return Pair(
        near={account: shells[0]},
        far={account: shells[1]},
        far_name=far,
        disk=os.environ.get("RDCP_TEST_DISK", "/var/tmp"),
        memory="/dev/shm",
        options=[f"--rdcp-path={folder}/rdcp"],
    )


@contextmanager
def fault(shell: Shell, making: str, mending: str) -> Iterator[None]:
    shell.output(making)
    try:
        yield
    finally:
        shell.output(mending)
