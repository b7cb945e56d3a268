"""Each test runs in an empty directory of its own, with rdcp and the helpers on its PATH."""

import os
import secrets
import shutil
import subprocess
import tempfile
import uuid
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
from support.daemon import running_daemon
from support.programs import copy_programs
from support.running import NOBODY, run
from support.sshd import loopback_sshd


@pytest.fixture(scope="session")
def programs(build):
    """Copies, where an ordinary user can reach them."""
    with tempfile.TemporaryDirectory(prefix="rdcp-bin-") as name:
        folder = Path(name, "bin")
        shutil.copytree(Path(__file__).with_name("helpers"), folder)
        copy_programs([build / program for program in ("rdcp", "rdcpd", "intercept")], folder)
        subprocess.run(["chmod", "-R", "a+rX", name], check=True)
        yield folder


@pytest.fixture(autouse=True)
def scratch(request, programs, monkeypatch):
    defaults = ("RDCP_PATH", "RDCP_TRANSPORT", "RDCP_ENCRYPT", "RDCP_KEY_FILE")
    for variable in (*defaults, "RDCP_LAUNCHER", "SLURM_JOB_ID", "SSH_CONNECTION", "NO_COLOR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}:/usr/sbin")
    monkeypatch.setenv("RDCP_RSH", "shell")
    monkeypatch.setenv("RSYNC_RSH", "shell")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    os.umask(0o022)
    path = Path(tempfile.mkdtemp(prefix="rdcp-test-", dir=request.config.getoption("--scratch")))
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


@pytest.fixture
def another_host(root, scratch):
    """A prefix for a command that takes itself for one on another host, which shares the files."""
    with tempfile.NamedTemporaryFile("w", prefix="rdcp-boot-") as boot:
        print(uuid.uuid4(), file=boot, flush=True)
        rebooting = f'mount --bind {boot.name} /proc/sys/kernel/random/boot_id; exec "$@"'
        yield ["unshare", "--mount", "sh", "-ec", rebooting, "sh"]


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


@pytest.fixture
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
