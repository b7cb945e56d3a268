"""Each test runs in an empty directory of its own, with rdcp and the helpers on its PATH."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.running import NOBODY, run
from support.sshd import loopback_sshd


@pytest.fixture(scope="session")
def programs(build):
    """Copies, where an ordinary user can reach them."""
    with tempfile.TemporaryDirectory(prefix="rdcp-bin-") as name:
        shutil.copytree(Path(__file__).with_name("helpers"), name, dirs_exist_ok=True)
        for program in ("rdcp", "rdcpd"):
            shutil.copy(build / program, name)
        subprocess.run(["chmod", "-R", "a+rX", name], check=True)
        yield Path(name)


@pytest.fixture(autouse=True)
def scratch(programs, monkeypatch):
    defaults = ("RDCP_PATH", "RDCP_TRANSPORT", "RDCP_ENCRYPT", "RDCP_KEY_FILE")
    for variable in (*defaults, "SSH_CONNECTION", "NO_COLOR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}:/usr/sbin")
    monkeypatch.setenv("RDCP_RSH", "shell")
    monkeypatch.setenv("RSYNC_RSH", "shell")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    os.umask(0o022)
    path = Path(tempfile.mkdtemp(prefix="rdcp-test-"))
    path.chmod(0o777)
    monkeypatch.chdir(path)
    yield path
    subprocess.run(["chmod", "-R", "u+rwX", path])
    subprocess.run(["rm", "-rf", path], check=True)


@pytest.fixture
def rdcp():
    """`under` is a command to run it under."""
    return lambda *arguments, under=(), **options: run([*under, "rdcp", *arguments], **options)


@pytest.fixture(scope="session")
def ssh(programs):
    with loopback_sshd(programs) as shell:
        yield shell


@pytest.fixture(scope="session")
def ordinary():
    """A prefix that runs a command as an ordinary user."""
    switch = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return switch if os.geteuid() == 0 else []


@pytest.fixture
def give_away():
    """Hands trees to that user."""

    def give(*paths):
        if os.geteuid() == 0:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", *paths], check=True)

    return give


@pytest.fixture
def root(cannot_run):
    if os.geteuid() != 0:
        cannot_run("it needs root")


@pytest.fixture(scope="session")
def isolated(cannot_run):
    """Makes a prefix that runs a command with a network and mounts of its own, after `set_up`."""
    unshare = ["unshare", "--map-root-user", "--net", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        cannot_run("this machine allows no user namespaces")
    return lambda set_up: [*unshare, "sh", "-ec", f'ip link set lo up; {set_up}; exec "$@"', "sh"]
