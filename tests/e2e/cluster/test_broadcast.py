import os
import shutil
import signal
from pathlib import Path

import pytest
from support.running import run
from support.trees import MIB, names, noise, plant, sample, snapshot


def column(result, field):
    return [node[field] for node in result.summary["nodes"]]


def assert_copied(hosts, numbers=None):
    source = snapshot("source")
    for number in numbers or hosts.numbers:
        assert snapshot(hosts.home(number) / "copy") == source, number


def size_of(tree):
    return sum(path.lstat().st_size for path in Path(tree).rglob("*") if path.is_file())


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_every_node_gets_the_tree_and_the_source_sends_it_once(rdcp, nodes, count):
    hosts = nodes(count)
    sample("source")
    result = rdcp("-a", "--json", "source/", f"{hosts.list}:copy")
    assert_copied(hosts)
    total = result.summary["bytes_total"] // count
    assert column(result, "bytes_received") == [total] * count
    assert total <= result.summary["bytes_from_source"] < total * 1.01
    assert max(column(result, "bytes_relayed")) < total * 1.3
    assert sorted(node["host"] for node in result.events("node")) == column(result, "host")
    assert {event["host"] for event in result.events("file")} == set(column(result, "host"))
    assert len(result.events("warning")) == 1  # of TCP, for all the edges

    again = rdcp("-a", "--json", "source/", f"{hosts.list}:copy")
    assert column(again, "bytes_received") == [0] * count and not again.events("file")


@pytest.mark.parametrize(
    "options",
    [
        "-aHSX --delete",
        "-a --delete-before --exclude=many/3",
        "-a --delete-after --delay-updates --fsync",
        "-ac --verify -z",
        "-a --inplace --transport=tunnel",
        "-au --chmod=go-r --max-size=1M -m",
        "-aL --ignore-existing --exclude=dangling --lanes=1 --chunk-size=128K",
        "-an --delete",
    ],
)
def test_each_node_ends_as_after_a_copy_of_its_own(rdcp, nodes, options):
    hosts = nodes(4)
    sample("source")
    os.link("source/sizes/4097", "source/twin")
    plant("source", {"zeros": bytes(3 * MIB) + b"end"})
    for home in ("hosts", "expected"):
        copy = [Path(home, hosts.name(number), "copy") for number in hosts.numbers]
        plant(copy[0], {"stale/file": 1, "sizes/1": "x", f"sizes/{2 * MIB}": bytes(2 * MIB)})
        shutil.copytree("source", copy[1], symlinks=True)
        copy[2].parent.mkdir(exist_ok=True)
        plant(copy[3], {"tool": 7, "many/1/extra": 3})
    broadcast = rdcp("-i", *options.split(), "source/", f"{hosts.list}:copy").out.splitlines()
    for number in hosts.numbers:
        name = hosts.name(number)
        alone = rdcp(
            "-i", "-eshell", *options.split(), "source/", f"localhost:expected/{name}/copy"
        )
        assert snapshot(hosts.home(number) / "copy") == snapshot(f"expected/{name}/copy")
        lines = [line.removeprefix(f"{name}: ") for line in broadcast if line.startswith(name)]
        assert sorted(lines) == sorted(alone.out.splitlines())


def test_one_file_takes_a_new_name_and_the_source_may_be_remote(rdcp, nodes):
    hosts = nodes(4)
    plant(hosts.home(4), {"image": 5 * MIB})
    rdcp("-q", "127.0.0.4:image", "127.0.0.1,127.0.0.[2-3]:renamed")
    for number in (1, 2, 3):
        assert (hosts.home(number) / "renamed").read_bytes() == noise(5 * MIB, "image")


def test_more_files_than_a_window_holds(rdcp, nodes, share):
    hosts = nodes(3)
    plant("source", {f"{index % 50}/{index}": b"%d" % index for index in range(share(20_000))})
    rdcp("-aq", "source/", f"{hosts.list}:copy")
    assert_copied(hosts)


def test_dead_nodes_are_named_and_a_rerun_repairs_only_those(rdcp, nodes):
    hosts = nodes(8)
    sample("source")
    for dead in (1, 2, 8):
        hosts.home(dead).rmdir()
    result = rdcp("-a", "--json", "source/", f"{hosts.list}:copy", status=23)
    assert "3 of 8 nodes failed: 127.0.0.[1-2,8]" in result.err
    assert "127.0.0.8: cannot log in" in result.err
    assert column(result, "exit_code") == [5, 5, 0, 0, 0, 0, 0, 5]
    assert_copied(hosts, range(3, 8))

    nodes(8)
    result = rdcp("-a", "--json", "source/", f"{hosts.list}:copy")
    assert [received > 0 for received in column(result, "bytes_received")] == [
        1,
        1,
        0,
        0,
        0,
        0,
        0,
        1,
    ]
    assert_copied(hosts)


def test_all_nodes_may_be_dead(rdcp, nodes):
    plant("source", {"file": 1})
    assert "2 of 2 nodes failed" in rdcp("-a", "source/", "127.0.0.[1-2]:copy", status=23).err


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_relay_that_fails_midway_is_routed_around_and_later_resumes(
    rdcp, nodes, under_way, ending
):
    hosts = nodes(7)
    plant("source", {"large": 24 * MIB, **{f"small/{index}": 9000 for index in range(300)}})
    copy = under_way("-a", "--bwlimit=6M", "--timeout=20", "source/", f"{hosts.list}:copy")
    copy.wait_for_bytes(7 * 6 * MIB)
    hosts.signal(1, ending)
    result = copy.result()
    assert result.status == 23 and "1 of 7 nodes failed: 127.0.0.1\n" in result.err
    assert column(result, "state") == ["failed"] + ["done"] * 6
    assert result.summary["bytes_from_source"] < 1.5 * size_of("source")
    assert_copied(hosts, range(2, 8))
    if ending == signal.SIGSTOP:  # the others did not wait for its timeout
        assert result.events("node")[-1]["host"] == "127.0.0.1"
    assert {node["state"] for node in result.events("progress")[0]["nodes"]} == {"copying"}

    result = rdcp("-a", "--json", "source/", f"{hosts.list}:copy")
    assert result.summary["bytes_resumed"] > 0 and column(result, "bytes_received")[1:] == [0] * 6
    assert_copied(hosts)


def test_a_relay_that_is_slow_to_log_in_holds_up_nobody(rdcp, nodes):
    hosts = nodes(4)
    sample("source")
    hosts.before(1, "until [ -e ../127.0.0.2/copy/tool ]; do sleep 0.1; done")
    rdcp("-aq", "--timeout=60", "source/", f"{hosts.list}:copy")
    assert_copied(hosts)


def test_a_relay_whose_copy_is_wrong_does_not_spread_it(rdcp, nodes):
    hosts = nodes(3)
    plant("source", {"large": 4 * MIB, "small": 100})
    plant(hosts.home(1) / "copy", {"large": noise(4 * MIB, "rot"), "small": b"x" * 100})
    result = rdcp("-a", "source/", f"{hosts.list}:copy")
    assert "taking from the source what 127.0.0.1 has wrong" in result.err
    assert_copied(hosts, [2, 3])
    assert "127.0.0.1: " in rdcp("-aq", "--verify", "source/", f"{hosts.list}:copy", status=23).err
    rdcp("-acq", "source/", f"{hosts.list}:copy")
    assert_copied(hosts)


def test_a_relay_that_cannot_store_a_file_fails_alone(rdcp, nodes):
    hosts = nodes(3)
    plant("source", {"large": 4 * MIB, "small": 100})
    plant(hosts.home(1) / "copy", {"large/in the way": 1, "small/in the way": 1})
    result = rdcp("-a", "--json", "source/", f"{hosts.list}:copy", status=23)
    assert column(result, "files_failed") == [2, 0, 0]
    assert "1 of 3 nodes failed: 127.0.0.1" in result.err
    assert_copied(hosts, [2, 3])


def test_a_relay_whose_disk_fills_fails_alone(rdcp, nodes, root):
    hosts = nodes(3)
    plant("source", {"large": 12 * MIB})
    small = "mkdir copy; mount -t tmpfs -o size=4M small copy; exec rdcp --server"
    hosts.before(1, f"exec unshare --mount sh -ec '{small}'")
    result = rdcp("-a", "source/", f"{hosts.list}:copy", status=23)
    assert "127.0.0.1: " in result.err and "No space left" in result.err
    assert_copied(hosts, [2, 3])


def test_a_source_that_changes_is_reported_and_given_to_no_node(nodes, under_way):
    hosts = nodes(3)
    plant("source", {"changing": 24 * MIB, "steady": 2 * MIB})
    copy = under_way("-a", "--bwlimit=4M", "source/", f"{hosts.list}:copy")
    with open("source/changing", "r+b") as file:
        file.write(b"new")
    result = copy.result()
    assert result.status == 23 and result.err.count("changing") == 1, result.err
    for number in hosts.numbers:
        assert names(hosts.home(number) / "copy") == ["steady"]


def test_an_unreadable_source_is_reported_once(rdcp, nodes, ordinary, give_away):
    hosts = nodes(3)
    plant("source", {"secret": 10, "large secret": 3 * MIB, "open": 10})
    give_away("source", "hosts")
    for name in ("secret", "large secret"):
        Path("source", name).chmod(0)
    result = rdcp("-aq", "source/", "missing", f"{hosts.list}:copy", under=ordinary, status=23)
    assert len(result.err.splitlines()) == 3, result.err
    for number in hosts.numbers:
        assert names(hosts.home(number) / "copy") == ["open"]


def test_an_interrupt_ends_every_node(nodes, under_way):
    hosts = nodes(3)
    plant("source", {"large": 24 * MIB})
    copy = under_way("-a", "--bwlimit=2M", "source/", f"{hosts.list}:copy")
    copy.process.send_signal(signal.SIGINT)
    result = copy.result()
    assert result.status == 20 and column(result, "exit_code") == [20] * 3
    for number in hosts.numbers:
        with pytest.raises(ProcessLookupError):
            hosts.signal(number, 0)


def test_progress_and_the_closing_line_speak_of_nodes(rdcp, nodes):
    hosts = nodes(2)
    plant("source", {"large": 8 * MIB})
    out = rdcp("-a", "--progress", "--bwlimit=3M", "source/", f"{hosts.list}:copy").out
    assert "  127.0.0.2: " in out and "2 nodes: 0 done, 0 failed, 2 copying, 0 waiting" in out
    assert "127.0.0.1: done after" in out
    assert "2 of 2 nodes done; 8 MiB from the source" in out


def test_logins_are_bounded(rdcp, nodes):
    hosts = nodes(40)
    plant("source", {"file": 10})
    for number in hosts.numbers:
        hosts.before(number, "echo + >>../logins; sleep 2; echo - >>../logins")
    rdcp("-aq", "source/", f"{hosts.list}:copy")
    marks = Path("hosts/logins").read_text().split()
    assert 8 < max(marks[:end].count("+") - marks[:end].count("-") for end in range(80)) <= 32
    assert_copied(hosts)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("a 127.0.0.[1-3:b", "a bracket is not closed"),
        ("a 127.0.0.[3-1]:b", "runs backwards"),
        ("a 127.0.0.1,:b", "one of its hosts is empty"),
        ("a 127.[0-255].[0-255].[0-255]:b", "over 8192 hosts"),
        ("127.0.0.[1-2]:a b", "--gather copies from each"),
        ("- 127.0.0.[1-2]:b", "cannot use a pipe with a list of hosts"),
        ("--remove-source-files a 127.0.0.[1-2]:b", "needs the source again"),
        ("--manifest=m a 127.0.0.[1-2]:b", "cannot use --manifest"),
        ("--files-from=127.0.0.[1-2]:list a b", "from one host"),
        ("--speed-test 127.0.0.[1-2]", "takes one host"),
        ("a rdcp://127.0.0.1,127.0.0.2/data", "no list of hosts"),
        ("--launcher=srun a 127.0.0.[1-2]:b", "not part of a Slurm job"),
        ("--gather a b", "--gather copies from hosts"),
        ("--gather 127.0.0.1:a 127.0.0.2:b", "to a local directory"),
    ],
)
def test_refusals(arguments, message):
    assert message in run(["rdcp", *arguments.split()], status=1).err
    assert names(".") == []
