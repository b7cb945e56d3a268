"""Status 0 means that the copy is on the disk. lab/test_wrecking.py cuts the power to see that."""

import os
from pathlib import Path

import pytest
from support.intercept import a_rule_applied, calls, intercepting
from support.running import route, run
from support.trees import MIB, names, plant, snapshot

FEW = {"small": 1, "empty": 0, "dir/large": 2 * MIB, "dir/below/": ""}
MANY = {f"{number // 100}/{number}": number % 50 for number in range(600)}


def left_unsynced():
    """The files and directories that have changed since they were last synced."""
    unsynced = set()
    for call, path in (line.split()[:2] for line in calls()):
        if call == "syncfs":
            unsynced.clear()
        elif call == "fsync":
            unsynced.discard(path)
        elif call in ("write", "copy_file_range", "utimens", "chmod", "chown"):
            unsynced.add(path)
        elif call in ("mkdir", "rename", "unlink"):
            unsynced.add(os.path.dirname(path) or ".")
    return unsynced


def syncs():
    return [line.split()[0] for line in calls() if line.startswith(("fsync", "syncfs"))]


@pytest.mark.parametrize("way", ["local", "push"])
@pytest.mark.parametrize("tree", [FEW, MANY], ids=["few", "many"])
def test_nothing_is_left_unsynced(rdcp, way, tree):
    plant("source", tree)
    rdcp("-a", "--mkpath", *route(way, "source/", "new/copy"), under=intercepting())
    assert snapshot("new/copy") == snapshot("source") and left_unsynced() == set()
    assert ("syncfs" in syncs()) == (tree is MANY) and len(syncs()) < 200


def test_a_small_file_costs_no_more_calls_if_it_comes_in_several_chunks(rdcp):
    plant("source", {f"{index}": 300 << 10 for index in range(200)})
    rdcp("-a", "--chunk-size=128K", "source/", "localhost:copy", under=intercepting())
    made = [call.split()[0] for call in calls()]
    assert "fallocate" not in made and made.count("fsync") < 140
    assert snapshot("copy") == snapshot("source") and left_unsynced() == set()


def test_deletions_and_changed_attributes_are_synced_too(rdcp):
    plant(".", {"source/dir/file": "same", "copy/dir/file": "same", "copy/dir/extra": 1})
    os.chmod("source/dir/file", 0o600)
    rdcp("-a", "--delete", "source/", "copy", under=intercepting())
    assert "fsync copy/dir/file" in calls() and left_unsynced() == set()


def test_a_write_back_error_among_many_files_leaves_none_that_a_rerun_would_skip(rdcp):
    plant("source", MANY)
    failing = intercepting(("syncfs", "*", 1, "EIO"))
    assert "cannot sync" in rdcp("-a", "source/", "copy", under=failing, status=11).err
    published = [name for name in names("copy") if "/" in name]
    assert len(published) <= syncs().count("fsync") and set(published) < set(MANY)
    rdcp("-a", "source/", "copy")
    assert snapshot("copy") == snapshot("source")


def test_a_file_that_fails_its_sync_in_place_is_not_skipped_by_a_rerun(rdcp):
    plant(".", {"source/file": "new", "copy/file": "older"})
    failing = intercepting(("fsync", "copy/file", 1, "EIO"))
    rdcp("-a", "--inplace", "source/", "copy", under=failing, status=11)
    assert rdcp("-a", "--json", "source/", "copy").summary["files_copied"] == 1


def test_no_fsync_opts_out_except_before_a_source_is_removed(rdcp):
    plant("source", FEW)
    rdcp("-a", "--no-fsync", "source/", "copy", under=intercepting())
    assert syncs() == []
    moved = rdcp(
        "-a", "--no-fsync", "--remove-source-files", "source/", "moved", under=intercepting()
    )
    assert "ignoring --no-fsync" in moved.err
    assert {path for path in left_unsynced() if not path.startswith("source")} == set()


def test_a_directory_that_cannot_be_read_is_synced_without_the_rest_of_the_host(rdcp, ordinary):
    plant(".", {"file": 1, "box/": ""})
    os.chmod("box", 0o333)
    rdcp("file", "box/", under=[*intercepting(), *ordinary])
    os.chmod("box", 0o755)
    assert "syncfs" in syncs() and names("box") == ["file"]


LIKE_LUSTRE = """
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
extern "C" int fstatfs64(int fd, struct statfs64* found) {
  const long result = syscall(SYS_fstatfs, fd, found);
  found->f_type = 0x0bd00bd0;
  return result;
}
"""


@pytest.mark.unsanitized
@pytest.mark.parametrize("options", ["-a", "-a --remove-source-files"])
def test_on_lustre_names_are_synced_through_a_file(rdcp, options):
    """A recent client ignores the fsync of a directory. Here only the type is Lustre's."""
    run(["c++", "-shared", "-fPIC", "-xc++", "-olustre.so", "-"], input=LIKE_LUSTRE.encode())
    before = snapshot(plant("source", {"dir/small": 1, "dir/link": "-> small"}))
    posing = ["env", f"LD_PRELOAD={Path('lustre.so').absolute()}"]
    rdcp(*options.split(), "source/", "copy", under=[*intercepting(), *posing])
    made = calls()
    named = max(at for at, line in enumerate(made) if line.startswith("rename copy/dir/"))
    until = made.index("unlink source/dir/small") if "remove" in options else None
    assert any(line.startswith("fsync copy/dir/.rdcp-") for line in made[named:until])
    assert snapshot("copy") == before


def test_a_deep_move_syncs_each_directory_a_few_times_only(rdcp):
    depth = 200
    plant("source", {"d/" * level + "file": 1 for level in range(depth)})
    rdcp("-a", "--remove-source-files", "source/", "copy", under=intercepting())
    assert len(syncs()) < 10 * depth and "file" not in names("source")


SPOIL = "printf '!' | dd conv=notrunc status=none of=$(echo copy/.rdcp-*)"


@pytest.mark.parametrize("way", ["local", "push"])
@pytest.mark.parametrize("size", [100, 2 * MIB])
class TestVerifying:
    @pytest.fixture(autouse=True)
    def files(self, size):
        plant(".", {"source/file": b"x" * size, "copy/file": "old"})

    def test_a_copy_that_differs_is_sent_again(self, rdcp, way, size):
        spoiling = intercepting(("utimens", "copy/.rdcp-*", 1, SPOIL))
        result = rdcp("-a", "--verify", "--json", *route(way, "source/", "copy"), under=spoiling)
        assert a_rule_applied() and snapshot("copy") == snapshot("source")
        assert (result.summary["files_copied"], result.summary["files_verified"]) == (1, 1)

    def test_the_old_file_stays_until_a_copy_passes(self, rdcp, way, size):
        spoiling = intercepting(("utimens", "copy/.rdcp-*", 0, SPOIL))
        options = ["-a", "--verify", "--remove-source-files", *route(way, "source/", "copy")]
        assert "3 copies in a row" in rdcp(*options, under=spoiling, status=23).err
        assert names("copy") == names("source") == ["file"]
        assert Path("copy/file").read_text() == "old"


def test_a_stream_that_fails_verification_leaves_the_old_file(rdcp):
    plant("copy", {"file": "old"})
    spoiling = intercepting(("fsync", "copy/.rdcp-*", 1, SPOIL))
    rdcp("--verify", "-", "copy/file", under=spoiling, input=b"new", status=23)
    assert names("copy") == ["file"] and Path("copy/file").read_text() == "old"


def test_a_damaged_snapshot_is_not_linked_to_under_verify(rdcp):
    plant(".", {"source/file": "good", "monday/file": "evil"})
    rdcp("-a", "--verify", "--link-dest=../monday", "source/", "tuesday")
    assert Path("tuesday/file").read_text() == "good"


@pytest.mark.parametrize(
    "arguments, synced",
    [
        ("source/ copy", ["copy/dir/file", "copy/dir", "copy"]),
        ("--ignore-existing source/ copy", ["copy/dir/file"]),
        ("--link-dest=../copy source/ next", ["copy/dir/file"]),
    ],
)
def test_what_was_just_written_and_is_not_copied_is_synced_too(rdcp, arguments, synced):
    plant("source", {"dir/file": 10})
    rdcp("-a", "--no-fsync", "source/", "copy")
    rdcp("-a", *arguments.split(), under=intercepting())
    assert {f"fsync {path}" for path in synced} <= set(calls())


@pytest.mark.parametrize("option, status", [("--fsync", 11), ("--no-fsync", 0)])
def test_standard_output_is_synced_if_it_is_a_file(option, status):
    plant(".", {"file": 10})
    failing = intercepting(("fsync", "out", 1, "EIO"))
    run([*failing, "sh", "-c", f"rdcp {option} localhost:file - >out"], status=status)
