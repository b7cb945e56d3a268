import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.running import route, run
from support.trees import names, plant, sample, snapshot


def run_shards(count, *arguments, under=()):
    def shard(index):
        return run([*under, "rdcp", "--json", f"--shard={index}/{count}", *arguments])

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(shard, range(count)))


def copied_by(result):
    return [event["path"] for event in result.events("file") if event["type"] != "directory"]


@pytest.mark.parametrize("way", ["local", "push", "pull"])
def test_shards_and_one_quick_run_leave_what_a_single_run_would(rdcp, ordinary, give_away, way):
    sample("source")
    plant("source", {"locked/inner/file": 10, "locked/file": 10})
    os.link("source/sizes/4097", "source/twin")
    give_away("source")
    for directory in ("source/locked/inner", "source/locked"):
        Path(directory).chmod(0o555)
    results = run_shards(4, "-a", "--mkpath", *route(way, "source/", "new/copy"), under=ordinary)
    shares = [path for result in results for path in copied_by(result)]
    assert sorted(shares) == [name for name in names("source") if not Path("source", name).is_dir()]
    assert os.stat("new/copy/locked").st_mode & 0o200

    plant("new/copy/empty", {"stale": 1})
    give_away("new")
    last = rdcp("-aH", "--delete", "--json", *route(way, "source/", "new/copy"), under=ordinary)
    assert last.summary["bytes_sent"] == 0
    assert snapshot("new/copy") == snapshot("source")


def test_one_flat_directory_is_shared_evenly():
    plant("source", {f"sample_{index:05}.dat": 1 for index in range(4000)})
    counts = [result.summary["files_copied"] for result in run_shards(8, "-a", "source/", "copy")]
    assert sum(counts) == 4000 and 400 < min(counts) <= max(counts) < 600
    assert names("copy") == names("source")


@pytest.mark.parametrize(
    "arguments",
    [
        "source/a copy",
        "source/a source/b copy",
        "-R source/d/c copy",
        "--files-from=list source copy",
    ],
)
def test_files_that_are_named_are_moved_by_one_rank(rdcp, arguments):
    plant("source", {"a": 1, "b": 2, "d/c": 3})
    Path("list").write_text("a\nd/c\n")
    results = run_shards(5, "-a", *arguments.split())
    alone = rdcp("-a", "--json", *arguments.replace("copy", "expected").split())
    assert (
        sum(result.summary["files_copied"] for result in results) == alone.summary["files_copied"]
    )
    rdcp("-a", *arguments.split())
    assert snapshot("copy") == snapshot("expected")


def test_shards_may_move_the_files():
    before = names(plant("source", {f"{index % 5}/{index}": index for index in range(500)}))
    run_shards(4, "-a", "--remove-source-files", "source/", "copy")
    assert names("copy") == before and names("source") == list("01234")


def test_mpirun_gives_each_rank_its_share(isolated):
    sample("source")
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3"]
    out = run(
        [*isolated("true"), *mpirun, "rdcp", "-a", "--shard=auto", "--stats", "source/", "copy"]
    ).out
    counts = [int(line.split()[-1]) for line in out.splitlines() if "files transferred" in line]
    assert len(counts) == 3 and min(counts) > 50 and sum(counts) == 311
    assert names("copy") == names("source")


@pytest.mark.parametrize(
    "options, message",
    [
        ("--shard=0/2 --delete", "cannot use --delete with --shard"),
        ("--shard=0/2 -H", "cannot use -H with --shard"),
        ("--shard=0/2 --manifest=m", "cannot use --manifest with --shard"),
        ("--shard=2/2", "from 0 to 1"),
        ("--shard=0/0", "from 1 to"),
        ("--shard=3", "auto, or like 0/8"),
        ("--shard=auto", "neither srun nor mpirun"),
    ],
)
def test_refusals(rdcp, options, message):
    assert message in rdcp("-a", *options.split(), "source/", "copy", status=1).err


def test_two_shards_never_write_in_place_into_one_inode(rdcp):
    plant(".", {"source/a": "AAAA", "source/c": "CC", "copy/a": "old"})
    Path("copy/c").hardlink_to("copy/a")
    for index in range(2):
        assert (
            rdcp("-a", "--inplace", "--json", f"--shard={index}/2", "source/", "copy").summary[
                "files_copied"
            ]
            == 1
        )
    assert [Path("copy", name).read_text() for name in "ac"] == ["AAAA", "CC"]
