"""What a copy leaves at the destination. rsync is the oracle."""

import os
import shutil
from pathlib import Path

import pytest
from support.running import route, run
from support.trees import LONG_AGO, MIB, names, plant, sample, snapshot

WAYS = ["push", "pull", "local", "between"]


@pytest.mark.parametrize("way", ["push", "pull", "between"])
def test_a_tree_goes_through_real_ssh(rdcp, ssh, scratch, way):
    sample("source")
    operands = route(way, f"{scratch}/source/", f"{scratch}/copy")
    summary = rdcp("-a", "--json", "-e", ssh, *operands).summary
    assert snapshot("copy") == snapshot("source")
    assert summary["files_copied"] == 311
    assert summary["bytes_sent"] == summary["bytes_total"] > 14 * MIB


@pytest.mark.parametrize("way", WAYS)
def test_a_second_run_sends_only_what_differs_in_size_or_time(rdcp, way):
    plant("source", {"same": "a", "longer": "b", "later": "c", "sneaky": "d", "big": 3 * MIB})
    rdcp("-a", *route(way, "source/", "copy"))
    plant("source", {"longer": "bb", "later": "C", "sneaky": "D"})
    os.utime("source/later", ns=(LONG_AGO + 1000, LONG_AGO + 1000))
    result = rdcp("-a", "--json", *route(way, "source/", "copy"))
    assert {event["path"] for event in result.events("file")} == {"longer", "later"}
    assert (result.summary["files_skipped"], result.summary["bytes_sent"]) == (3, 3)
    assert Path("copy/sneaky").read_text() == "d"


@pytest.mark.parametrize("way", ["push", pytest.param("pull", marks=pytest.mark.long), "local"])
@pytest.mark.parametrize(
    "sources", ["file", "file/", "dir", "dir/", "dir/.", "link", "link/", "empty", "file dir", "no"]
)
def test_operands_mean_what_they_do_to_rsync(rdcp, way, sources):
    plant(".", {"file": "f", "dir/inner": "i", "link": "-> dir", "empty/": ""})
    for end in ["new", "new/", "file", "dir", "dir/", "link", "link/", "no/new", "no/new/"]:
        statuses = {}
        for program in ("rsync", "rdcp"):
            shutil.rmtree(program, ignore_errors=True)
            plant(program, {"file": "old", "dir/kept": "k", "link": "-> dir"})
            command = [program, "-a", *route(way, *sources.split(), f"{program}/{end}")]
            statuses[program] = [run(command, None).status for _ in range(2)]
        assert snapshot("rdcp") == snapshot("rsync"), end
        assert statuses["rdcp"] == statuses["rsync"], end


@pytest.mark.parametrize("options", ["-r", "-rl", "-rp", "-rt", "-rg", "-ro", "-a", "-a --no-p"])
def test_each_option_keeps_what_it_does_in_rsync(root, options):
    plant("source", {"new": "n", "old": "o", "dir/big": 2 * MIB, "link": "-> new"})
    os.mkfifo("source/fifo")
    for name, mode in [("new", 0o4777), ("old", 0o600), ("dir", 0o1775), ("dir/big", 0o444)]:
        os.chown(f"source/{name}", 1234, 5678)
        os.chmod(f"source/{name}", mode)
    for program in ("rsync", "rdcp"):
        plant(program, {"old": "before"})
        os.chmod(f"{program}/old", 0o664)
        run([program, *options.split(), "source/", f"localhost:{program}"])
    assert snapshot("rdcp") == snapshot("rsync")


def test_several_sources_are_merged_as_in_rsync():
    plant("one", {"both": "first", "dir/a": "a"})
    plant("two", {"both": "second", "dir/b": "b"})
    for program in ("rsync", "rdcp"):
        run([program, "-a", "one/", "two/", "one/dir/a", f"localhost:{program}"])
    assert snapshot("rdcp") == snapshot("rsync")


@pytest.mark.parametrize("size", [0, 5, 2 * MIB])
def test_a_replaced_file_leaves_its_other_link_alone(rdcp, size):
    plant("source", {"file": size})
    plant("copy", {"file": b"x" * 3 * MIB})
    os.link("copy/file", "other")
    rdcp("-a", "source/", "localhost:copy")
    assert snapshot("copy") == snapshot("source")
    assert Path("other").read_bytes() == b"x" * 3 * MIB


def test_a_link_at_the_destination_is_replaced_and_not_followed(rdcp):
    plant("source", {"dir/file": "new", "file": "new"})
    plant("outside", {"file": "precious"})
    plant("copy", {"dir": "-> ../outside", "file": "-> ../outside/file"})
    rdcp("-a", "source/", "localhost:copy")
    assert snapshot("copy") == snapshot("source")
    assert Path("outside/file").read_text() == "precious"


def test_a_file_copied_onto_itself_is_intact(rdcp):
    plant("dir", {"big": 3 * MIB, "small": 10})
    before = [Path("dir", name).read_bytes() for name in names("dir")]
    rdcp("-r", "dir/", "localhost:dir")
    assert [Path("dir", name).read_bytes() for name in names("dir")] == before


@pytest.mark.parametrize("entries", [{}, {"a/b/": ""}, {"a": 0}, {"a": 0, "m": 2 * MIB, "z": 0}])
def test_empty_files_and_directories_are_done(rdcp, entries):
    plant("source", entries)
    rdcp("-a", "source/", "localhost:copy")
    assert snapshot("copy") == snapshot("source")


@pytest.mark.parametrize("path", ["/proc/version", "/sys/devices/system/cpu/possible"])
def test_a_file_whose_size_is_false_gets_its_real_content(rdcp, path):
    rdcp(path, "localhost:copy")
    assert Path("copy").read_text() == Path(path).read_text() != ""


def test_the_remote_end_expands_home_and_globs_but_tries_the_name_first(rdcp, monkeypatch, scratch):
    monkeypatch.setenv("HOME", str(scratch / "home"))
    plant("home", {"a.log": "a", "b.log": "b", "c1": "glob", "c[1]": "literal", "out/": ""})
    rdcp("localhost:~/*.log", "localhost:~/c[1]", "localhost:~/out")
    assert names("home/out") == ["a.log", "b.log", "c[1]"]


def test_50000_files_need_only_64_descriptors(rdcp, share):
    sizes = {f"{n % 100}/{n}": 2 * MIB if n % 2500 == 0 else n % 2 for n in range(share(50_000))}
    plant("source", sizes)
    rdcp("-a", "source/", "localhost:copy", under=["prlimit", "--nofile=64"])
    assert snapshot("copy") == snapshot("source")
