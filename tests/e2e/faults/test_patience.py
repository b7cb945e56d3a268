"""A copy outlasts storage that stalls, and a connection that breaks again and again."""

import re
from pathlib import Path

import pytest
from support.intercept import a_rule_applied, intercepting
from support.trees import MIB, plant, snapshot


@pytest.mark.parametrize(
    "options, stall, notice",
    [(["--timeout=12"], 8, 6), pytest.param([], 135, 120, marks=pytest.mark.long)],
)
@pytest.mark.parametrize("call, path", [("open*", "source/slow"), ("rename*", "*slow*")])
def test_a_call_that_stalls_is_named_and_waited_for(rdcp, options, stall, notice, call, path):
    plant("source", {"slow": 3 * MIB, "other": 10})
    copy = ["-a", "--transport=tcp", "source/", "localhost:copy"]
    under = intercepting((call, path, 1, f"sleep {stall}"))
    result = rdcp(*copy, *options, under=under, timeout=300)
    assert re.fullmatch(f'rdcp: .*no progress for {notice} s on ".*slow".*waiting.*\n', result.err)
    assert snapshot("copy") == snapshot("source")


def test_a_stall_that_outlasts_the_timeout_ends_the_copy(rdcp):
    plant("source", {"slow": 3 * MIB})
    under = intercepting(("open*", "source/slow", 1, "sleep 8"))
    errors = rdcp("-a", "--timeout=4", "source/", "localhost:copy", under=under, status=30).err
    assert 'no progress for 4 s on "source/slow"' in errors


@pytest.mark.parametrize(
    "files, notices", [(3, 0), pytest.param(60_000, 1, marks=pytest.mark.long)]
)
def test_a_manifest_that_stalls_does_not_silence_the_client(rdcp, files, notices):
    """The ends would give it up after the timeout. Many sums make them wait instead."""
    plant("source", {**{f"{n % 60}/{n}": 0 for n in range(files)}, "zz/slow": 3 * MIB})
    limits = ["--timeout=120"] if notices else ["--timeout=4", "--bwlimit=256K"]
    under = intercepting(("write", ".rdcp-*", 1, f"sleep {110 if notices else 8}"))
    result = rdcp(
        "-a", "--manifest=sums", *limits, "source/", "localhost:copy", under=under, timeout=300
    )
    assert a_rule_applied() and result.err.count('on "sums"') == notices
    assert Path("sums").read_text().count("\n") == files + 1


def copy_through_breaks(rdcp, frames, retries, status, under=()):
    """Each connection is cut at that frame of the tunnel."""
    options = ["-a", "--transport=tunnel", "--chunk-size=128K", "--bwlimit=512K"]
    options += ["--no-fsync", f"--retries={retries}"]
    flapping = f"meddle.py {frames} hang-up"
    return rdcp(
        *options, "-e", flapping, "source/", "localhost:copy", status=status, under=under
    ).err


@pytest.mark.parametrize(
    "tree",
    [
        {"one": 6 * MIB},
        {f"{n}/file": 100_000 for n in range(50)},
        {"one": 3 * MIB, "z/two": 3 * MIB},
    ],
)
def test_tries_that_get_further_are_not_counted(rdcp, tree):
    plant("source", tree)
    assert copy_through_breaks(rdcp, 40, 3, 0).count("reconnecting") > 3
    assert snapshot("copy") == snapshot("source")


def test_a_try_gets_further_while_its_partial_file_is_still_being_compared(rdcp):
    plant("source", {"one": 2 * MIB})
    slowly = intercepting(("read", "copy/.rdcp-*", 0, "sleep 2"))
    assert copy_through_breaks(rdcp, 20, 2, 0, slowly).count("reconnecting") > 2
    assert snapshot("copy") == snapshot("source")


def test_a_try_gets_further_with_one_partial_file_while_another_is_not_yet_compared(rdcp):
    plant("source", {"one": 3 * MIB, "z/two": 3 * MIB})
    slowly = intercepting(("read", "copy/z/.rdcp-*", 0, "sleep 0.4"))
    assert copy_through_breaks(rdcp, 40, 2, 0, slowly).count("reconnecting") > 3
    assert snapshot("copy") == snapshot("source")


def test_tries_that_get_no_further_are_counted(rdcp):
    plant("source", {"one": 8 * MIB})
    assert copy_through_breaks(rdcp, 1, 2, 12).count("reconnecting") == 2
