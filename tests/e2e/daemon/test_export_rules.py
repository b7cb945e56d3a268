"""hosts_allow, umask and add_only."""

import os
import stat
from pathlib import Path

import pytest
from support.daemon import eventually
from support.running import run
from support.trees import MIB, names, plant, snapshot

from .conftest import add_to_export


def test_hosts_allow_hides_and_refuses_an_export(rdcp, site, serve):
    add_to_export(site, 'hosts_allow = ["127.0.0.2", "192.0.2.0/24", "::1"]')
    daemon = serve()
    assert "data" not in rdcp(daemon.url()).out
    assert "does not have 127.0.0.1" in rdcp(daemon.url("data/"), status=5).err
    site.write_text(site.read_text().replace("127.0.0.2", "127.0.0.0/8"))
    daemon.reload()
    rdcp(daemon.url("data/"))


@pytest.mark.parametrize(
    ("umask", "options", "modes"),
    [("002", "-r", [0o664, 0o775]), ("027", "-r", [0o640, 0o750]), ("0077", "-aA", [0o600, 0o700])],
)
def test_the_umask_holds_with_and_without_p(rdcp, site, serve, umask, options, modes):
    plant("source", {"a/file": "text"})
    run(["chmod", "-R", "a+rwX", "source"])
    run(["setfacl", "-m", "user:1:rw", "source/a/file"])
    add_to_export(site, f'umask = "{umask}"')
    url = serve().url("data")
    rdcp(options, "source/a", url)
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in ("data/a/file", "data/a")] == modes
    assert rdcp(options, "-i", "--size-only", "source/a", url).out == ""


def test_a_default_acl_does_not_outrank_the_umask(rdcp, site, serve):
    plant("source", {"a/file": "text"})
    run(["chmod", "-R", "a+rwX", "source"])
    run(["setfacl", "-dm", "u::rwx,g::rwx,o::rwx", "data"])
    add_to_export(site, 'umask = "027"')
    rdcp("-r", "--mkpath", "source/a", serve().url("data/made/"))
    assert [path.stat().st_mode & 0o027 for path in Path("data").rglob("*")] == [0, 0, 0]


@pytest.mark.parametrize(
    "setting",
    ['umask = "8"', 'umask = "277"', "umask = 27", "hosts_allow = []", 'hosts_allow = "localhost"'],
)
def test_a_bad_rule_is_a_mistake(site, setting):
    add_to_export(site, setting)
    assert setting.split()[0] in run(["rdcpd", "--check", f"--config={site}"], status=1).err


@pytest.fixture
def drop_box(rdcp, site, serve):
    """Its old entries must stay as they are."""
    add_to_export(site, "add_only = true")
    daemon = serve()
    plant("first", {"old/file": "old", "old/link": "-> file", "old/empty/": ""})
    rdcp("-a", "first/", daemon.url("data"))
    before = snapshot("data/old")
    yield daemon
    assert snapshot("data/old") == before


def test_files_can_be_added_moved_in_and_sent_again(rdcp, drop_box, give_away):
    plant("first", {"new/large": 3 * MIB, "new/small": "text"})
    os.link("first/new/small", "first/new/twin")
    give_away("first")
    for options in ("-aH", "-aH", "-aHc --verify"):
        rdcp(*options.split(), "first/", drop_box.url("data"))
    assert snapshot("data") == snapshot("first")
    rdcp("-a", "--delay-updates", "--remove-source-files", "first/new/", drop_box.url("data/moved"))
    assert names("data/moved") == ["large", "small", "twin"] and names("first/new") == []


@pytest.mark.parametrize(
    "tree",
    [{"file": "newer"}, {"file/x": ""}, {"file": "-> x"}, {"link": "-> x"}, {"empty": "text"}],
)
@pytest.mark.parametrize("options", ["-rl", "-rl --delay-updates", "-rln"])
def test_nothing_is_replaced(rdcp, drop_box, tree, options):
    plant("second", {**{f"old/{name}": what for name, what in tree.items()}, "other": "text"})
    errors = rdcp(*options.split(), "second/", drop_box.url("data"), status=23).err
    assert "only takes new files" in errors and Path("data/other").exists() == ("n" not in options)


def test_nothing_is_changed_or_deleted(rdcp, drop_box):
    url = drop_box.url("data/old/")
    Path("first/old/file").chmod(0o600)
    rdcp("-a", "first/old/file", url, status=23)
    rdcp("-", f"{url}file", input=b"", status=23)
    for arguments in (
        ["-r", "--delete", "first/old/empty/", url],
        ["-I", "--inplace", "first/old/file", url],
        ["--remove-source-files", f"{url}file", "taken"],
    ):
        assert "only takes new files" in rdcp(*arguments, status=5).err


@pytest.mark.parametrize("under", [[], ["refuse.py", "renameat2", "EINVAL"]], ids=["local", "NFS"])
def test_of_two_writers_of_a_new_name_the_first_keeps_it(rdcp, site, serve, open_transfer, under):
    add_to_export(site, "add_only = true")
    daemon = serve(under=under)
    slow = open_transfer(daemon, "data/file")
    eventually(lambda: names("data"))
    rdcp("-", daemon.url("data/file"), input=b"first")
    assert b"only takes new files" in slow.communicate(timeout=60)[1] and slow.returncode == 23
    assert Path("data/file").read_text() == "first" and names("data") == ["file"]
