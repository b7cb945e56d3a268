"""Users come by a real munged, with no key. They are Debian's own accounts."""

import os
import pwd
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.daemon import eventually
from support.munge import running_munged
from support.running import run
from support.trees import MIB, plant

from .conftest import add_to_export

pytestmark = pytest.mark.loads_libraries

GRANTS = 'read_users = ["@mail", "news"]\nwrite_users = ["games"]'


@pytest.fixture
def munged(root, site, scratch, monkeypatch):
    monkeypatch.delenv("RDCP_KEY_FILE")
    monkeypatch.setenv("HOME", str(scratch))
    Path("data").chmod(0o777)
    site.write_text(f'munge_socket = "{scratch}/munge/socket"\n{site.read_text()}')
    with running_munged(Path("munge")) as process:
        yield process


@pytest.fixture
def as_user(munged, scratch):
    """Makes a prefix for a client, whose site file names that munged."""

    def prefix(name, munge="munge"):
        plant(f"etc-{munge}", {"rdcp/rdcp.toml": f'munge_socket = "{scratch}/{munge}/socket"'})
        script = f'mount -t overlay -o lowerdir=etc-{munge}:/etc none /etc; exec "$@"'
        user = ["setpriv", f"--reuid={name}", "--regid=65534", "--clear-groups"]
        return ["unshare", "--mount", "sh", "-ec", script, "sh", *user]

    return prefix


def test_each_user_is_served_as_their_own_account(rdcp, site, serve, as_user):
    plant(".", {"file": 2 * MIB, "data/games/": "", "data/news/": ""})
    run(["chmod", "-R", "a+rwX", "data"])
    add_to_export(site, 'write_users = "*"\nuser = "nobody"')
    site.write_text(site.read_text().replace('/data"', '/data/%u"'))
    daemon = serve()
    for name in ("games", "news"):
        rdcp("file", daemon.url("data/"), under=as_user(name))
        assert Path(f"data/{name}/file").stat().st_uid == pwd.getpwnam(name).pw_uid
    eventually(lambda: len(daemon.lines("transfer")) == 2)
    logged = {(line["user"], line.get("key")) for line in daemon.lines("transfer")}
    assert logged == {("games", None), ("news", None)}


@pytest.mark.parametrize(
    ("name", "right"),
    [("games", "read-write"), ("mail", "read-only"), ("news", "read-only"), ("lp", "")],
)
def test_an_export_grants_by_user_and_by_group(rdcp, site, serve, as_user, name, right):
    add_to_export(site, GRANTS)
    daemon, under = serve(), as_user(name)
    assert rdcp(daemon.url(), under=under).out.split()[1:2] == right.split()
    rdcp(daemon.url("data/"), under=under, status=0 if right else 5)
    rdcp("-", daemon.url("data/x"), input=b"", under=under, status=0 if "write" in right else 5)
    assert "this user has no export" in rdcp(daemon.url("private/"), under=under, status=5).err


@pytest.mark.parametrize(("uid", "cause"), [("0", "never serves as root"), ("54321", "ID 54321")])
def test_root_and_a_user_without_an_account_are_refused(rdcp, site, serve, as_user, uid, cause):
    add_to_export(site, 'write_users = "*"')
    # In this namespace root's client takes itself for another user, and so makes a credential.
    under = [*as_user(uid), "unshare", "--map-user=5"]
    assert cause in rdcp(serve().url("data/"), under=under, status=5).err


def test_root_makes_no_credential(rdcp, serve, as_user):
    daemon = serve()
    assert "never serves root" in rdcp(daemon.url("data/"), under=as_user("0"), status=5).err
    assert daemon.lines("refused") == []


def test_another_clusters_user_is_refused(rdcp, site, serve, as_user):
    add_to_export(site, GRANTS)
    daemon = serve()
    with running_munged(Path("other")):
        errors = rdcp(daemon.url("data/"), under=as_user("games", "other"), status=5).err
    assert "does not accept this user's MUNGE credential" in errors
    assert "Invalid credential" in eventually(lambda: daemon.lines("refused"))[0]["error"]


def test_a_recorded_credential_is_of_no_use_to_whoever_recorded_it(rdcp, site, serve, as_user):
    add_to_export(site, GRANTS)
    daemon = serve()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        command = [*as_user("games"), "rdcp", f"rdcp://127.0.0.1:{listener.getsockname()[1]}/data/"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL), listener.accept()[0] as peer:
            hello = peer.recv(65536)
    credential = hello[hello.index(b"MUNGE:") :].split(b":")[1]
    unmunge = [*as_user("news"), "unmunge", "--socket=munge/socket"]
    assert "Unauthorized" in run(unmunge, input=b"MUNGE:%b:" % credential, status=18).err
    for _ in range(2):
        with socket.create_connection(("127.0.0.1", daemon.port), timeout=60) as peer:
            peer.sendall(hello)
            peer.recv(65536)
    eventually(lambda: "Replayed credential" in daemon.log.read_text())
    assert daemon.lines("begun") == []


def test_munge_is_tried_after_the_default_key_and_never_after_a_named_one(
    rdcp, site, serve, as_user
):
    add_to_export(site, GRANTS)
    url, under = serve().url("data/"), as_user("games")
    run([*under, "rdcpd", "--new-key=.config/rdcp/key"])
    rdcp(url, under=under)
    errors = rdcp("--key-file=.config/rdcp/key", url, under=under, status=5).err
    assert "does not accept the key" in errors and "MUNGE" not in errors


def test_without_munge_the_client_says_what_it_lacks(rdcp, serve, as_user):
    errors = rdcp(serve().url("data/"), under=as_user("games", "absent"), status=5).err
    assert ".config/rdcp/key" in errors and "absent/socket" in errors


def test_a_stuck_munged_leaves_the_keys_working_and_fails_the_check(
    rdcp, site, serve, as_user, munged
):
    add_to_export(site, GRANTS)
    daemon = serve()
    run(["rdcpd", "--check", f"--config={site}"])
    munged.send_signal(signal.SIGSTOP)
    with running_munged(Path("other")):
        for _ in range(2):
            rdcp(daemon.url("data/"), under=as_user("games", "other"), status=5)
    assert "has just failed" in eventually(lambda: daemon.lines("refused")[1:])[0]["error"]
    rdcp("--key-file=alice.key", daemon.url("data/"))
    munged.kill()
    assert "read_users" in run(["rdcpd", "--check", f"--config={site}"], status=1).err


def test_a_user_has_a_limit_and_loses_a_transfer_with_the_grant(rdcp, site, serve, as_user):
    add_to_export(site, 'write_users = ["@games", "news"]')
    daemon = serve(settings="max_connections_per_user = 1\n")
    with ExitStack() as stack:
        clients = {}
        for name in ("games", "news"):
            command = [*as_user(name), "rdcp", "-q", "-", daemon.url(f"data/{name}")]
            clients[name] = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            clients[name].stdin.write(b"x" * 4 * MIB)
        assert "per_user, 1," in rdcp(daemon.url("data/"), under=as_user("news"), status=5).err
        site.write_text(site.read_text().replace(', "news"', ""))
        daemon.reload()
        assert clients["news"].wait(timeout=60) == 5
    assert clients["games"].returncode == 0 and os.path.getsize("data/games") == 4 * MIB
