"""At no moment is a part of the copy open to someone whom its final attributes shut out."""

import os
from pathlib import Path

import pytest
from support.intercept import intercepting
from support.running import NOBODY, route, run
from support.trees import LONG_AGO, MIB, plant, snapshot

OWNER, GROUP, STRANGER = 4321, 4321, 4322


@pytest.fixture(autouse=True)
def as_root(root):
    pass


def private_source(file_mode, directory_mode):
    plant("source", {"dir/small": "secret", "dir/large": b"secret" * MIB})
    os.mkfifo("source/dir/fifo")
    for path in [Path("source"), *Path("source").rglob("*")]:
        os.chown(path, OWNER, GROUP)
        path.chmod(directory_mode if path.is_dir() else file_mode)


def spied_on(rdcp, group, *arguments):
    """Before each call that changes anything, a stranger in that group tries to read the copy."""
    look = "grep -rls -D skip secret new; find new -name fifo -o -type p -readable; true"
    spy = f"setpriv --reuid={STRANGER} --regid={group} --clear-groups sh -c '{look}' >>seen 2>&-"
    rules = [(call, "*", 0, spy) for call in ("ch[om]*", "utimens", "rename", "fsync", "setxattr")]
    rdcp("--metadata-threads=1", *arguments, under=intercepting(*rules))
    return Path("seen").read_text()


@pytest.mark.parametrize("way", ["local", "push"])
def test_a_new_private_directory_is_private_from_the_start(rdcp, way):
    private_source(0o644, 0o700)
    assert spied_on(rdcp, STRANGER, "-a", "--mkpath", *route(way, "source/", "new/x/")) == ""
    assert snapshot("new/x") == snapshot("source")


def test_the_spy_does_see_what_is_public(rdcp):
    private_source(0o644, 0o755)
    assert "new/dir/small" in spied_on(rdcp, STRANGER, "-a", "source/", "new")


@pytest.mark.parametrize("options", ["-a", "-rgD"])
def test_the_group_of_the_user_who_copies_is_never_let_in(rdcp, options):
    private_source(0o660, 0o770)
    assert spied_on(rdcp, os.getegid(), options, "source/", "new") == ""
    kept = 0o777 if options == "-a" else 0o755
    for name, mode in (("dir", 0o770), ("dir/small", 0o660), ("dir/fifo", 0o660)):
        status = os.stat(f"new/{name}")
        assert (status.st_mode & 0o777, status.st_gid) == (mode & kept, GROUP)


def test_an_old_directory_is_closed_before_anything_goes_into_it(rdcp):
    private_source(0o644, 0o700)
    plant("new", {"dir/": ""})
    assert spied_on(rdcp, STRANGER, "-a", "source/", "new") == ""


def test_an_old_file_is_closed_before_it_is_written_in_place(rdcp):
    private_source(0o600, 0o755)
    os.remove("source/dir/fifo")
    plant("new", {"dir/small": "public", "dir/large": "public"})
    assert spied_on(rdcp, STRANGER, "-aI", "--inplace", "source/", "new") == ""


def test_a_new_group_does_not_get_the_old_mode(rdcp):
    for tree, mode, group in (("source", 0o600, GROUP), ("new", 0o640, 0)):
        plant(tree, {"file": "secret"})
        os.chown(f"{tree}/file", OWNER, group)
        os.chmod(f"{tree}/file", mode)
    assert spied_on(rdcp, GROUP, "-a", "source/", "new") == ""
    assert snapshot("new") == snapshot("source")


def test_an_acl_shuts_its_user_out_from_the_start(rdcp):
    private_source(0o644, 0o755)
    run(["setfacl", "-m", f"u:{STRANGER}:-", "source/dir"])
    assert spied_on(rdcp, NOBODY, "-aA", "source/", "new") == ""


def test_an_acl_is_copied_where_attributes_are_not_listed(rdcp):
    """As on MooseFS."""
    plant("source", {"file": 1})
    run(["setfacl", "-m", f"u:{STRANGER}:-", "source/file"])
    rdcp("-aA", "source/", "new", under=intercepting(("listxattr", "*", 0, "EOPNOTSUPP")))
    assert snapshot("new") == snapshot("source")


def test_an_acl_that_cannot_be_set_does_not_leave_its_mask_to_the_group(rdcp):
    plant("source", {"file": 1})
    run(["setfacl", "-m", f"u:{STRANGER}:rw,g::-,o::-", "source/file"])
    refusing = intercepting(("setxattr", "*", 0, "EOPNOTSUPP"))
    rdcp("-aA", "source/", "new", under=refusing, status=23)
    assert os.stat("new/file").st_mode & 0o777 == 0o600


def test_a_root_that_may_not_chown_keeps_all_else_that_is_safe(rdcp):
    modes = {"plain": (0o644, 0o644), "tool": (0o6755, 0o755), "shared": (0o660, 0o600)}
    plant("source", dict.fromkeys(modes, 1))
    os.link("source/plain", "source/again")
    for name, (mode, _) in modes.items():
        os.chown(f"source/{name}", OWNER, GROUP)
        os.chmod(f"source/{name}", mode)
    squashed = ["setpriv", "--bounding-set=-chown"]
    assert "--no-o --no-g" in rdcp("-aH", "source/", "new", under=squashed, status=23).err
    for name, (_, mode) in modes.items():
        status = os.stat(f"new/{name}")
        assert (status.st_mode & 0o7777, status.st_mtime_ns) == (mode, LONG_AGO)
    assert os.path.samefile("new/plain", "new/again")


@pytest.mark.parametrize("options", ["-a", "-aA", "-a --inplace"])
def test_what_is_old_and_private_is_not_opened_before_it_is_replaced(rdcp, options):
    plant(".", {"source/dir/shut": "public", "source/open": "public"})
    plant("new", {"dir/shut": "old secret", "open": "old secret"})
    run(["setfacl", "-m", f"u:{STRANGER}:rx", "source/dir"])
    for path, mode in (("source/dir/shut", 0o600), ("new/dir", 0o700), ("new/open", 0o600)):
        os.chmod(path, mode)
    assert spied_on(rdcp, STRANGER, *options.split(), "source/", "new") == ""
    assert Path("new/dir").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    "arguments", [["-", "file"], ["--manifest=file", "new", "copy"], ["new", "file"]]
)
def test_a_file_that_keeps_its_mode_keeps_the_acl_that_goes_with_it(rdcp, arguments):
    plant(".", {"file": "old", "new": "secret"})
    run(["setfacl", "-m", f"u:{STRANGER}:r,g::-,o::-", "file"])
    before = run(["getfacl", "file"]).out
    rdcp(*arguments, input=b"secret")
    assert Path("file").read_text() != "old" and run(["getfacl", "file"]).out == before


def test_a_stream_keeps_the_owner_and_group_or_else_the_groups_rights_go(rdcp, ordinary):
    plant(".", {"open/file": "old"})
    os.chmod("open", 0o777)
    os.chown("open/file", OWNER, GROUP)
    os.chmod("open/file", 0o640)
    for under, expected in (([], (OWNER, GROUP, 0o640)), (ordinary, (NOBODY, NOBODY, 0o600))):
        rdcp("-", "open/file", input=b"secret", under=under)
        status = os.stat("open/file")
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == expected
