import signal
from pathlib import Path

import pytest
from support.running import run
from support.trees import MIB, names, plant, snapshot


def plant_outputs(hosts, size=2 * MIB):
    for number in hosts.numbers:
        plant(hosts.home(number) / "out", {"rank": str(number), f"data/{number}": size})


def assert_gathered(hosts, numbers):
    for number in numbers:
        assert snapshot(f"results/{hosts.name(number)}") == snapshot(hosts.home(number) / "out")


def test_each_host_fills_its_own_directory_a_few_at_a_time(rdcp, nodes):
    hosts = nodes(20)
    plant_outputs(hosts)
    for number in hosts.numbers:
        hosts.before(number, "echo + >>../ends; sleep 0.5; rdcp --server; echo - >>../ends; exit")
    result = rdcp("-a", "--json", "--gather", f"{hosts.list}:out/", "results/")
    assert_gathered(hosts, hosts.numbers)
    marks = Path("hosts/ends").read_text().split()
    assert 2 < max(marks[:end].count("+") - marks[:end].count("-") for end in range(40)) <= 8
    assert [node["files_copied"] for node in result.summary["nodes"]] == [2] * 20
    assert result.summary["files_copied"] == 40 and len(result.events("warning")) == 1
    assert {"host": "127.0.0.7", "path": "127.0.0.7/data/7"} in [
        {key: event[key] for key in ("host", "path")} for event in result.events("file")
    ]


def test_a_list_of_one_and_a_single_file_get_a_directory_too(rdcp, nodes):
    plant_outputs(nodes(1))
    rdcp("--gather", "127.0.0.1:out/rank", "results")
    assert names("results") == ["127.0.0.1", "127.0.0.1/rank"]


def test_hosts_that_fail_are_named_and_the_rest_are_gathered(rdcp, nodes):
    hosts = nodes(3)
    plant_outputs(hosts)
    nodes(4)
    result = rdcp("-a", "--json", "--gather", "127.0.0.[1-5]:out/", "results", status=23)
    assert "2 of 5 nodes failed: 127.0.0.[4-5]" in result.err
    assert [node["exit_code"] for node in result.summary["nodes"]] == [0, 0, 0, 23, 5]
    assert_gathered(hosts, hosts.numbers)


def test_deleting_and_moving_stay_within_each_hosts_directory(rdcp, nodes):
    hosts = nodes(2)
    plant_outputs(hosts, 10)
    plant("results", {"127.0.0.1/stale": 1, "127.0.0.9/kept": 1})
    gather = ["-ai", "--gather", f"{hosts.list}:out/", "results"]
    assert "*deleting   127.0.0.1/stale" in rdcp("--delete", *gather).out
    rdcp("--remove-source-files", *gather)
    assert Path("results/127.0.0.9/kept").exists() and Path("results/127.0.0.2/data/2").exists()
    assert names(hosts.home(2) / "out") == ["data"]


@pytest.mark.parametrize("base", ["../earlier", "{}/earlier"])
def test_link_dest_is_an_earlier_gather(rdcp, nodes, base):
    hosts = nodes(2)
    plant_outputs(hosts, 10)
    gather = ["-a", "--json", "--gather", f"{hosts.list}:out/"]
    rdcp(*gather, "earlier")
    for dry in (["-n"], []):
        result = rdcp(*dry, f"--link-dest={base.format(Path.cwd())}", *gather, "results")
        assert result.summary["files_linked"] == 4
    assert Path("results/127.0.0.2/rank").samefile("earlier/127.0.0.2/rank")


def test_only_the_last_level_of_the_destination_is_made_and_none_in_a_dry_run(rdcp, nodes):
    hosts = nodes(2)
    plant_outputs(hosts, 10)
    gather = ["-a", "--gather", f"{hosts.list}:out/"]
    assert "--mkpath" in rdcp(*gather, "new/results", status=11).err
    assert "127.0.0.2/rank" in rdcp("-nv", *gather, "new").out
    assert not Path("new").exists()
    rdcp("--mkpath", *gather, "new/results")
    assert Path("new/results/127.0.0.2/rank").read_text() == "2"


def test_the_hosts_share_the_limit_on_the_rate(rdcp, nodes):
    plant_outputs(hosts := nodes(4))
    result = rdcp("-a", "--json", "--bwlimit=4M", "--gather", f"{hosts.list}:out/", "results")
    assert result.summary["seconds"] > 1.8
    assert_gathered(hosts, hosts.numbers)


@pytest.mark.parametrize("limit, status", [(0, 25), (17, 25), (30, 0)])
def test_the_hosts_share_the_limit_on_deletions(rdcp, nodes, limit, status):
    plant_outputs(hosts := nodes(10), 10)
    plant("results", {f"{hosts.name(n)}/stale{i}": 1 for n in hosts.numbers for i in range(3)})
    gather = ["-a", "--delete", f"--max-delete={limit}", "--gather", f"{hosts.list}:out/"]
    rdcp(*gather, "results", status=status)
    assert len(list(Path("results").glob("*/stale*"))) == 30 - limit


def test_the_destination_may_be_another_host(rdcp, nodes):
    plant_outputs(hosts := nodes(3))
    gather = ["-ai", "--gather", "127.0.0.[1-2]:out/"]
    assert "<f+++++++++ 127.0.0.2/rank" in rdcp(*gather, "127.0.0.3:results").out.splitlines()
    for number in (1, 2):
        copy = hosts.home(3) / "results" / hosts.name(number)
        assert snapshot(copy) == snapshot(hosts.home(number) / "out")
    assert rdcp(*gather, "127.0.0.3:new/results", status=11).err.count("--mkpath") == 1
    assert rdcp(*gather, "127.0.0.4:results", status=5).err.count("cannot log in") == 1


def test_the_destination_may_be_a_daemon(rdcp, nodes, serve):
    plant_outputs(hosts := nodes(2))
    rdcp("-r", "--gather", f"{hosts.list}:out/", serve().url("data/results"))
    assert [Path(f"data/results/127.0.0.{n}/rank").read_text() for n in (1, 2)] == ["1", "2"]


def test_fewer_hosts_copy_at_once_where_the_destination_limits_connections(rdcp, nodes, serve):
    plant_outputs(hosts := nodes(8), 10)
    for number in hosts.numbers:
        hosts.before(number, "sleep 1")
    url = serve(settings="max_connections = 3\n").url("data/results")
    result = rdcp("-r", "--gather", f"{hosts.list}:out/", url)
    assert result.err.count("hosts at a time") == 1 and len(names("data/results")) == 8 * 4


def test_a_destination_that_never_answers_is_not_tried_again(rdcp, nodes):
    plant_outputs(hosts := nodes(3), 10)
    hosts.before(3, "exec sleep 60")
    gather = ["-a", "--timeout=3", "--gather", "127.0.0.[1-2]:out/", "127.0.0.3:results"]
    assert "reconnecting" not in rdcp(*gather, status=30).err


def test_a_daemon_that_is_slow_to_take_one_host_does_not_stop_the_others(nodes, under_way, serve):
    plant_outputs(hosts := nodes(9), 5 * MIB)
    plant(hosts.home(1) / "out", {"data/1": MIB})
    daemon = serve()
    gather = ["-r", "--timeout=5", "--retries=0", "--bwlimit=4M", "--gather", f"{hosts.list}:out/"]
    copy = under_way(*gather, daemon.url("data/results"))
    while any(node["state"] == "waiting" for node in copy.next_progress()["nodes"][:8]):
        pass
    daemon.process.send_signal(signal.SIGSTOP)  # the sessions are processes of their own
    try:
        result = copy.result()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert [node["exit_code"] for node in result.summary["nodes"]] == [0] * 8 + [30]


def test_a_lost_host_is_tried_again(nodes, under_way):
    hosts = nodes(2)
    plant_outputs(hosts, 12 * MIB)
    copy = under_way("-a", "--bwlimit=6M", "--gather", f"{hosts.list}:out/", "results")
    copy.wait_for_bytes(6 * MIB)
    hosts.signal(2)
    result = copy.result()
    assert result.status == 0 and "reconnecting" in result.err
    assert_gathered(hosts, hosts.numbers)


@pytest.mark.parametrize("options", [[], ["--remove-source-files"]])
def test_the_manifest_names_each_file_once_though_a_host_is_tried_again(nodes, under_way, options):
    hosts = nodes(2)
    plant_outputs(hosts, 16 * MIB)
    gather = ["-a", "--bwlimit=6M", "--manifest=sums", "--gather", f"{hosts.list}:out/"]
    copy = under_way(*options, *gather, "results")
    copy.wait_for_bytes(8 * MIB)
    hosts.signal(2)
    assert "reconnecting" in copy.result().err and copy.process.returncode == 0
    checked = run(["sha256sum", "-c", "../sums"], cwd="results").out
    assert sorted(checked.splitlines()) == [
        f"127.0.0.{number}/{name}: OK" for number in (1, 2) for name in (f"data/{number}", "rank")
    ]


def test_an_interrupt_starts_no_more_hosts(nodes, under_way):
    hosts = nodes(10)
    plant_outputs(hosts, 8 * MIB)
    copy = under_way("-a", "--bwlimit=8M", "--gather", f"{hosts.list}:out/", "results")
    copy.process.send_signal(signal.SIGINT)
    result = copy.result()
    assert result.summary["exit_code"] == 20 and result.err.count("interrupted") == 1
    assert not Path("results/127.0.0.10").exists()


def test_a_private_source_gives_a_private_directory(rdcp, nodes):
    plant_outputs(hosts := nodes(1), 1)
    (hosts.home(1) / "out").chmod(0o700)
    rdcp("-r", "--gather", "127.0.0.1:out/", "results")
    assert Path("results/127.0.0.1").stat().st_mode & 0o777 == 0o700


def test_two_hosts_never_write_in_place_into_one_inode(rdcp, nodes):
    plant_outputs(hosts := nodes(2), 1)
    plant("results", {"127.0.0.1/rank": "old", "127.0.0.2/": ""})
    Path("results/127.0.0.2/rank").hardlink_to("results/127.0.0.1/rank")
    rdcp("-a", "--inplace", "--gather", f"{hosts.list}:out/", "results")
    assert_gathered(hosts, hosts.numbers)
