"""Movers that see the wrong directories, die, stall, or wake after they were given up."""

import os
import shlex
import signal
import subprocess
from pathlib import Path
from random import Random

import pytest
from support.daemon import eventually
from support.intercept import intercepting
from support.running import run
from support.trees import MIB, names, noise, plant, snapshot

from .checks import column, size_of

MOVERS = "--movers=127.0.0.[1-3]"
FILES = {f"{index % 6}/{index}": 100_000 for index in range(120)}


@pytest.fixture
def hosts(nodes):
    return nodes(3)


@pytest.fixture
def mounting(hosts, root, scratch):
    """Gives one mover mounts of its own."""

    def mount(number, command):
        script = shlex.quote(f'(cd {scratch}; {command}); exec "$@"')
        hosts.before(number, f'exec unshare --mount sh -ec {script} sh "$@"')

    return mount


def stall(hosts, number, call, pattern):
    """That mover's first such call waits for a file named "wake", even after its login has gone.
    The file "awake" then appears once the mover has exited."""
    rule = (call, pattern, 1, "touch stalled; until [ -e wake ]; do sleep 0.05; done")
    script = f'{shlex.join(intercepting(rule))} "$@"; touch awake'
    hosts.before(number, f'cd ../..; exec setsid -fw sh -c {shlex.quote(script)} sh "$@"')


@pytest.mark.parametrize("bare, count", [(1, 3), (3, 3), (1, 2)])
@pytest.mark.parametrize("side", ["source", "destination"])
def test_a_mover_with_an_empty_mount_point_is_named_and_left_out(rdcp, mounting, side, bare, count):
    plant("source", FILES)
    plant("destination/copy", {"0/0": 1, "extra": 1})
    mounting(bare, f"mount -t tmpfs none {side}")
    command = ["-a", "--delete", "--json", f"--movers=127.0.0.[1-{count}]"]
    result = rdcp(*command, "source/", "destination/copy")
    assert snapshot("destination/copy") == snapshot("source")
    assert f"without 127.0.0.{bare}: it does not see the same {side}" in result.err
    assert column(result, "state").count("failed") == 1


def test_a_source_that_most_movers_see_empty_is_not_mirrored(rdcp, mounting):
    plant("source", FILES)
    plant(".", {"bare/": ""})
    for number in (1, 2):
        mounting(number, "mount --bind bare source")
    assert rdcp("-a", "--delete", MOVERS, "source/", "copy").err.count("going on without") == 2
    assert snapshot("copy") == snapshot("source")


@pytest.mark.parametrize("side", ["source", "copy"])
def test_a_mover_that_lacks_a_mount_within_the_tree_is_left_out(rdcp, mounting, side):
    plant("source", FILES)
    plant("copy", FILES | {"3/3": 1})
    mounting(2, f"mount -t tmpfs none {side}/3")
    errors = rdcp("-a", "--delete", MOVERS, "source/", "copy").err
    assert "without 127.0.0.2" in errors and f'{side}/3": it is empty there' in errors
    assert snapshot("copy") == snapshot("source")
    assert rdcp("-a", "--exclude=/3/", MOVERS, "source/", "copy").err == ""


def test_one_mover_alone_is_no_proof_that_the_source_is_empty(rdcp, nodes):
    plant(".", {"source/": "", "copy/file": 1})
    nodes(1)
    assert "they are no majority" in rdcp("-a", "--delete", MOVERS, "source/", "copy", status=3).err
    assert names("copy") == ["file"]
    rdcp("-a", "--delete", f"--movers={nodes(2).list}", "source/", "copy")
    assert names("copy") == []


def test_nothing_is_written_if_no_view_is_plainly_right(rdcp, mounting):
    plant(".", {"source/file": 1, "one/": "", "two/": "", "copy/": ""})
    mounting(1, "mount --bind one copy")
    mounting(2, "mount --bind two copy")
    errors = rdcp("-a", MOVERS, "source/", "copy", status=3).err
    assert 'at "copy": 127.0.0.1 and 127.0.0.2 differ' in errors
    assert names("one") == names("two") == names("copy") == []


def test_a_mover_that_may_not_write_is_left_out(rdcp, mounting):
    plant("source", FILES)
    plant("copy", {})
    mounting(1, "mount --bind -o ro copy copy")
    assert "mounted read-only" in rdcp("-a", MOVERS, "source/", "copy").err
    assert snapshot("copy") == snapshot("source")


def test_the_copy_fails_only_with_its_last_mover(rdcp, nodes):
    plant("source", FILES)
    result = rdcp("-a", "--json", MOVERS, "source/", "copy", status=5)
    assert column(result, "state") == ["failed"] * 3 and not Path("copy").exists()
    nodes(1)
    assert rdcp("-a", MOVERS, "source/", "copy").err.count("cannot log in") == 2
    assert snapshot("copy") == snapshot("source")


def test_a_mover_whose_login_hangs_is_named_and_not_waited_for(rdcp, hosts):
    plant("source", FILES)
    hosts.before(1, "exec sleep 100")
    result = rdcp("-a", "--json", MOVERS, "source/", "copy")
    assert column(result, "state") == ["failed", "done", "done"]
    assert "waiting for 127.0.0.1" in result.err and "had not started" in result.err
    assert snapshot("copy") == snapshot("source")


def test_a_full_disk_ends_the_copy_at_its_second_mover(rdcp, nodes):
    plant("source", FILES)
    full = intercepting(("write", "copy/*", 0, "ENOSPC"))
    result = rdcp("-a", f"--movers={nodes(6).list}", "source/", "copy", under=full, status=11)
    assert 1 <= result.err.count("No space left") <= 2


@pytest.mark.parametrize("victim", [1, 2, 3])
@pytest.mark.parametrize("entries", [FILES, {"file": 16 * MIB}], ids=["tree", "file"])
def test_a_mover_that_dies_loses_its_work_to_the_others(hosts, under_way, entries, victim):
    plant("source", entries)
    plant("copy", {"extra": 1})
    options = ["--delete", "--manifest=sums", "--bwlimit=6M", "--retries=0"]
    copy = under_way("-a", *options, MOVERS, "source/", "copy")
    hosts.signal(victim)
    result = copy.result()
    assert result.status == 0 and f"going on without 127.0.0.{victim}" in result.err
    assert "counts may not be exact" in result.err
    assert snapshot("copy") == snapshot("source")
    assert result.summary["files_copied"] + result.summary["files_skipped"] == len(entries)
    assert len(run(["sha256sum", "-c", "../sums"], cwd="copy").out.splitlines()) == len(entries)


def test_a_mover_that_was_lost_is_started_again_and_takes_work(hosts, under_way):
    plant("source", FILES)
    copy = under_way("-a", "--bwlimit=1500k", MOVERS, "source/", "copy")
    for number in hosts.numbers:
        hosts.signal(number)
    result = copy.result()
    assert result.status == 0 and column(result, "state") == ["done"] * 3
    assert snapshot("copy") == snapshot("source")


@pytest.mark.parametrize(
    "options", ["--remove-source-files --delete", "--delay-updates", "--inplace"]
)
def test_no_kind_of_copy_is_harmed_by_a_death(hosts, under_way, options):
    plant("source", FILES | {"file": 4 * MIB})
    for index in range(20):
        os.link(f"source/{index % 6}/{index}", f"source/5/linked{index}")
    subprocess.run(["cp", "-a", "source", "original"], check=True)
    options = ["-aH", "--manifest=sums", "--bwlimit=6M", *options.split()]
    copy = under_way(*options, MOVERS, "source/", "copy")
    hosts.signal(2)
    assert copy.result().status == 0
    assert snapshot("copy") == snapshot("original")
    assert len(run(["sha256sum", "-c", "../sums"], cwd="copy").out.splitlines()) == 141
    assert "--delete" not in options or size_of("source") == 0


@pytest.mark.long
def test_a_mover_may_die_at_any_call_of_any_copy(rdcp, hosts, seed):
    random = Random(seed)
    entries = {f"{index % 3}/{index % 2}/{index}": 300 * index**2 for index in range(40)}
    plant("source", entries | {"large": 7 * MIB, "link": "-> large", "0/empty/": ""})
    for index in range(0, 40, 6):
        os.link(f"source/0/0/{index}", f"source/1/linked{index}")
    plant("source", {})
    plant("copy", {"0/0/6": 1, "0/extra/file": 1, "1/1/extra": 1, "large": 1, "link/": ""})
    subprocess.run(["cp", "-a", "source", "original"], check=True)
    kind = random.choice(["-c", "--delay-updates", "--inplace", "--remove-source-files", "-S"])
    deletion = random.choice(["--delete", "--delete-before", "--delete-after"])
    calls = ["stat", "openat", "rename", "fsync", "unlink", "link", "utimens", "getdents", "mkdir"]
    for number in random.sample(hosts.numbers, random.randint(1, 2)):
        killing = f"kill -9 $(pgrep -P $(cat hosts/{hosts.name(number)}.pid))"
        rule = (random.choice(calls), "*/*", random.choice([1, 2, 3, 5, 9, 20]), killing)
        hosts.before(
            number, f'rm "../$host.before"; cd ../..; exec {shlex.join(intercepting(rule))} "$@"'
        )
    movers = random.choice([[MOVERS], [f"--dest-movers={hosts.list}"]])
    rdcp("-aH", kind, deletion, "--manifest=sums", *movers, "source/", "copy")
    assert snapshot("copy") == snapshot("original")
    assert len(run(["sha256sum", "-c", "../sums"], cwd="copy").out.splitlines()) == 48
    assert kind != "--remove-source-files" or size_of("source") == 0


def test_a_death_ends_a_copy_whose_half_written_files_would_be_skipped(hosts, under_way):
    plant("source", FILES)
    copy = under_way("-au", "--inplace", "--bwlimit=2M", MOVERS, "source/", "copy")
    hosts.signal(2)
    result = copy.result()
    assert result.status == 12 and "a file may be half written" in result.err


def test_a_wide_directory_survives_the_death_of_the_mover_that_reads_it(rdcp, hosts):
    plant("source", {f"wide/{index:0200}": 0 for index in range(1500)})
    rule = ("getdents", "source/wide", 8, "kill -9 $(cat hosts/*.pid)")
    result = rdcp("-a", "--json", MOVERS, "source/", "copy", under=intercepting(rule))
    assert "reconnecting" in result.err and snapshot("copy") == snapshot("source")
    assert result.summary["files_copied"] + result.summary["files_skipped"] == 1500


def test_a_silent_mover_is_given_up_long_before_the_timeout(hosts, under_way):
    plant("source", FILES)
    copy = under_way("-a", "--bwlimit=6M", "--retries=0", MOVERS, "source/", "copy")
    hosts.signal(2, signal.SIGSTOP)
    result = copy.result()
    assert result.status == 0 and "without 127.0.0.2: no word for 10 s" in result.err
    assert snapshot("copy") == snapshot("source")


@pytest.mark.parametrize(
    "entries, call, options",
    [
        ({"file": 16 * MIB}, "copy_file_range", "-a"),
        ({"file": 16 * MIB}, "copy_file_range", "-a --inplace"),
        (FILES, "write", "-a --inplace"),
        (FILES, "fsync", "-a --inplace"),
        (FILES, "rename", "-a"),
    ],
    ids=["part", "part in place", "file in place", "sync in place", "rename"],
)
def test_a_stalled_mover_that_wakes_later_damages_nothing(rdcp, hosts, entries, call, options):
    plant("source", entries)
    stall(hosts, 2, call, "copy/*" if len(entries) == 1 else "copy/*/*")
    result = rdcp(*options.split(), "--timeout=3", "--bwlimit=20M", MOVERS, "source/", "copy")
    assert Path("stalled").exists() and "going on without 127.0.0.2" in result.err
    assert snapshot("copy") == snapshot("source")
    # The user goes on to change the copy.
    for name, size in entries.items():
        with Path("copy", name).open("r+b") as file:
            file.write(noise(size, "later"))
        os.utime(Path("copy", name), (0, 0))
    changed = snapshot("copy")
    assert not Path("awake").exists()
    Path("wake").touch()
    eventually(Path("awake").exists)
    assert snapshot("copy") == changed


def test_an_interrupted_split_file_is_resumed_by_all_movers(rdcp, hosts, under_way):
    plant("source", {"file": 32 * MIB})
    copy = under_way("-a", "--bwlimit=10M", MOVERS, "source/", "copy")
    copy.wait_for_bytes(12 * MIB)
    copy.process.send_signal(signal.SIGINT)
    assert copy.result().status == 20 and not Path("copy/file").exists()
    result = rdcp("-a", "--json", MOVERS, "source/", "copy")
    assert result.summary["bytes_resumed"] >= 8 * MIB and snapshot("copy") == snapshot("source")


def test_a_later_run_does_not_publish_a_file_that_a_stalled_mover_has_open(rdcp, hosts, under_way):
    plant("source", {"file": 32 * MIB})
    copy = under_way("-a", "--bwlimit=10M", MOVERS, "source/", "copy")
    eventually(lambda: len(names("copy")) == 3)
    (partial,) = {path.stat().st_ino for path in Path("copy").iterdir()}
    held = os.open(next(Path("copy").iterdir()), os.O_RDONLY)  # so that its number is not reused
    for number in hosts.numbers:
        hosts.signal(number, signal.SIGSTOP)
    copy.process.send_signal(signal.SIGINT)
    copy.result()
    rdcp("-a", MOVERS, "source/", "copy")
    assert Path("copy/file").stat().st_ino != partial and snapshot("copy") == snapshot("source")
    os.close(held)
