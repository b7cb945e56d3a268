"""Awkward names, and what is kept of a file beside its content."""

import os
import stat
import subprocess
from pathlib import Path

import pytest
from support.running import route, run
from support.trees import LONG_AGO, MIB, names, plant, snapshot

pytestmark = pytest.mark.parametrize("way", ["local", "push", "pull"])


def test_odd_operands_are_taken_literally(rdcp, way):
    odd = ["a:b", "a@b", "-dash", "a b", "a,b", "q'\"q", "new\nline", "[1]", "*", "$HOME", "`id`"]
    plant(".", {name: name for name in [*odd, "1"]})
    operands = [f"./{name}" if ":" in name else name for name in odd]
    rdcp("-a", "--", *route(way, *operands, "$(id) *,'\n/"))
    assert {path.name: path.read_text() for path in Path("$(id) *,'\n").iterdir()} == dict(
        zip(odd, odd)
    )


def test_a_host_is_passed_on_as_written_unless_it_starts_with_a_dash(rdcp, way):
    plant(".", {"file": 1})
    place = {"push": lambda host: ["file", f"{host}:p"], "pull": lambda host: [f"{host}:p", "x"]}
    operands = place.get(way, lambda host: [f"{host}:p"])
    # This shell only prints its arguments.
    said = rdcp("-e", "sh -c 'echo \"$*\" >&2' sh", *operands("user@[::1]"), status=5).err
    assert said.startswith("-l user ::1 /bin/sh -s rdcp --server\n")
    assert "may not start with a dash" in rdcp("--", *operands("-oProxyCommand=x"), status=1).err


def test_names_are_bytes(rdcp, way):
    forms = [os.fsdecode(b"caf\xe9"), "caf\u00e9", "cafe\u0301", "n" * 254 + "a", "n" * 254 + "b"]
    plant("source", {name: 2 * MIB if len(name) > 200 else 9 for name in forms})
    rdcp("-a", *route(way, "source/", "copy"))
    assert snapshot("copy") == snapshot("source")


def test_paths_beyond_4096_bytes_are_copied_and_deleted(rdcp, way):
    descend = "for n in $(seq 30); do mkdir -p {0}; cd -P {0}; done".format("d" * 200)
    run(["bash", "-ec", f"mkdir source empty; cd source; {descend}; echo deep >file"])
    rdcp("-aXA", "--verify", *route(way, "source/", "copy"))
    assert run(["bash", "-ec", f"cd copy; {descend}; cat file"]).out == "deep\n"
    rdcp("-a", "--delete", *route(way, "empty/", "copy"))
    assert names("copy") == []


def test_a_directory_copied_into_itself_leaves_the_destination_out(rdcp, way):
    plant("dir", {"a/file": 1})
    for _ in range(2):
        assert "it is the destination" in rdcp("-a", *route(way, "dir/", "dir/a/copy")).err
    assert names("dir") == ["a", "a/copy", "a/copy/a", "a/copy/a/file", "a/file"]


def test_a_read_only_tree_is_copied_changed_and_copied_again(rdcp, way, ordinary, give_away):
    def make(entries, value):
        run(["sh", "-c", "test ! -e source || chmod -R u+w source; rm -rf source"])
        plant("source", entries)
        for name in names("source"):
            os.setxattr(f"source/{name}", f"user.{value}", value.encode())
        run(["chmod", "-R", "a=rX", "source"])
        give_away("source")

    for entries, value in [
        ({"dir/same": 1, "dir/small": 1, "dir/large": 2 * MIB, "gone/inner/file": 1}, "first"),
        ({"dir/same": 1, "dir/small": 2, "dir/large": 3 * MIB, "dir/new/file": 1}, "second"),
    ]:
        make(entries, value)
        rdcp("-aX", "--delete", *route(way, "source/", "copy"), under=ordinary)
        assert snapshot("copy") == snapshot("source")


def test_without_p_the_kernels_inheritance_applies(rdcp, way, root):
    plant("source", {"dir/small": 1, "dir/large": 2 * MIB, "old": 2})
    os.chmod("source/dir/small", 0o666)
    plant("copy", {"old": 1})
    os.chmod("copy/old", 0o604)
    os.chown("copy", 0, 4321)
    os.chmod("copy", 0o2775)
    run(["setfacl", "-dm", "u:1234:rw", "copy"])
    rdcp("-rt", *route(way, "source/", "copy"))
    assert os.stat("copy/dir").st_mode & stat.S_ISGID
    assert [os.stat(f"copy/dir/{name}").st_gid for name in ("small", "large")] == [4321, 4321]
    assert "user:1234:rw-\n" in run(["getfacl", "-n", "copy/dir/small"]).out
    assert os.stat("copy/old").st_mode & 0o777 == 0o604


def test_fractions_of_a_second_count_only_where_both_sides_keep_them(rdcp, way):
    plant("copy", {"rewritten": "old", "whole seconds": "old"})
    plant("source", {"rewritten": "new", "whole seconds": "new"})
    os.utime("source/rewritten", ns=(0, LONG_AGO + 1_000_000))
    os.utime("copy/whole seconds", ns=(0, LONG_AGO - LONG_AGO % 10**9))
    operands = route(way, "source/", "copy")
    assert rdcp("-ani", "--modify-window=0", *operands).out == ""
    rdcp("-a", *operands)
    assert [Path("copy", name).read_text() for name in names("copy")] == ["new", "old"]


@pytest.mark.parametrize("options", ["-a", "-a --delete", "-a --inplace", "-a --delay-updates"])
def test_a_file_a_directory_and_a_link_trade_places_as_in_rsync(way, options):
    forms = {"f": ("", "text"), "d": ("/inner", "text"), "l": ("", "-> aa"), "m": ("", "-> bb")}
    pairs = [(old, new) for old in forms for new in forms]
    plant("source", {old + new + forms[new][0]: forms[new][1] for old, new in pairs})
    statuses = []
    for program in ("rsync", "rdcp"):
        plant(program, {old + new + forms[old][0]: forms[old][1] for old, new in pairs})
        statuses.append(
            run([program, *options.split(), *route(way, "source/", program)], None).status
        )
    assert snapshot("rdcp") == snapshot("rsync")
    assert statuses[0] == statuses[1]


@pytest.mark.parametrize("size", [10, 3 * MIB])
def test_a_device_named_as_the_destination_is_written_to(rdcp, way, root, size):
    plant(".", {"file": size})
    for name, minor in [("null", 3), ("full", 7)]:
        os.mknod(name, stat.S_IFCHR | 0o666, os.makedev(1, minor))
    rdcp("-a", "--remove-source-files", *route(way, "file", "null"))
    assert "No space left" in rdcp("-a", *route(way, "file", "full"), status=11).err
    assert stat.S_ISCHR(os.stat("null").st_mode) and stat.S_ISCHR(os.stat("full").st_mode)


def test_set_id_bits_survive_a_change_of_owner(rdcp, way, root):
    plant("source", {"tool": 1})
    os.chmod("source/tool", 0o6755)
    for owner in (1, 2):
        rdcp("-a", f"--chown={owner}:{owner}", *route(way, "source/", "copy"))
        assert (os.stat("copy/tool").st_uid, os.stat("copy/tool").st_mode & 0o7777) == (
            owner,
            0o6755,
        )


def test_owners_and_acls_go_by_name_unless_numeric_ids_is_given(rdcp, way, root):
    if way == "local":
        pytest.skip("one host has one set of names")
    plant(".", {"source/file": 1, "passwd": "root:x:0:0:::\ndaemon:x:4242:1:::\n"})
    there = "--rdcp-path=unshare -m sh -c 'mount --bind passwd /etc/passwd; exec rdcp $0'"
    before, after = (1, 4242) if way == "push" else (4242, 1)
    os.chown("source/file", before, 0)
    run(["setfacl", "-m", f"u:{before}:r,u:2000:r", "source/file"])
    for options, expected in [([], after), (["--numeric-ids"], before)]:
        rdcp("-aA", there, *options, *route(way, "source/", "copy"))
        assert os.stat("copy/file").st_uid == expected
        assert f"user:{expected}:r" in run(["getfacl", "-n", "copy/file"]).out


def test_lustres_layout_is_left_out(rdcp, way, root):
    plant("source", {"file": 1})
    for name in ("trusted.lov", "trusted.projid", "trusted.other"):
        os.setxattr("source/file", name, b"x")
    rdcp("-aX", *route(way, "source/", "copy"))
    assert os.listxattr("copy/file") == ["trusted.other"]


def test_attributes_that_outgrow_a_message_are_copied(rdcp, way, isolated):
    script = """import os, subprocess, sys
for n in range(150):
    open(f"m/s/{n}", "w").close()
    os.setxattr(f"m/s/{n}", "user.large", bytes([n]) * 60000)
subprocess.run(sys.argv[1:], check=True)
assert all(os.getxattr(f"m/c/{n}", "user.large") == bytes([n]) * 60000 for n in range(150))
"""
    under = isolated("mkdir m; mount -t tmpfs none m; mkdir m/s")
    if subprocess.run(
        [*under, "/usr/bin/python3", "-c", "import os; os.setxattr('m', 'user.x', b'')"]
    ).returncode:
        pytest.skip("tmpfs has user attributes from Linux 6.6")
    os.rmdir("m")
    assert (
        rdcp(
            "-aX", *route(way, "m/s/", "m/c"), under=[*under, "/usr/bin/python3", "-c", script]
        ).err
        == ""
    )


def test_one_file_system_neither_copies_nor_deletes_across_a_mount(rdcp, way, isolated):
    plant(".", {"source/mounted/": "", "source/file": 1, "copy/other/": ""})
    mounts = "for at in source/mounted copy/other; do mount -t tmpfs none $at; touch $at/x; done"
    under = isolated(f'{mounts}; "$@"; find copy -mindepth 1 | sort; exit')
    found = rdcp("-ax", "--delete", *route(way, "source/", "copy"), under=under).out.split()
    assert found == ["copy/file", "copy/mounted", "copy/other", "copy/other/x"]


def test_a_link_to_a_directory_above_it_is_not_followed_for_ever(rdcp, way):
    plant("source", {"dir/up": "-> ..", "file": 1})
    assert "a directory above it" in rdcp("-aL", *route(way, "source/", "copy"), status=23).err
    assert names("copy") == ["dir", "file"]


@pytest.mark.parametrize("current", [True, False])
def test_a_new_name_is_linked_to_a_kept_file_only_if_that_is_current(rdcp, way, current):
    plant("source", {"first": "content"})
    rdcp("-aH", "source/", "copy")
    os.link("source/first", "source/second")
    if not current:
        Path("copy/first").write_text("changed")
    rdcp("-aH", "--ignore-existing", *route(way, "source/", "copy"))
    assert os.path.samefile("copy/first", "copy/second") == current
    assert Path("copy/second").read_text() == "content"
