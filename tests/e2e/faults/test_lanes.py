"""A lane that fails hands its chunks to the others, and the last to the tunnel. What was lost
is dialled again."""

import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.daemon import eventually
from support.processes import connections_of, deafen
from support.trees import MIB, noise, plant, snapshot

FAULTS = {
    "closed": lambda lane: lane.shutdown(socket.SHUT_RDWR),
    "silent": deafen,
    "garbled": lambda lane: lane.send(b"\xff" * 100),
}


@pytest.fixture(autouse=True)
def source(data, give_away):
    entries = {"large": 8 * MIB + 1, **{f"small/{n}": 40_000 for n in range(150)}}
    give_away(plant(data / "source", entries))


def break_lanes(copy, far, fault, count):
    for connection in connections_of(copy.process.pid):
        if count > 0 and (not far.daemon or connection.getpeername()[1] != far.daemon.port):
            FAULTS[fault](connection)
            count -= 1
    assert count == 0


@pytest.mark.parametrize(
    "way, fault",
    [
        ("push", "closed"),
        pytest.param("pull", "closed", marks=pytest.mark.long),
        pytest.param("push", "silent", marks=pytest.mark.long),
        ("pull", "silent"),
        ("push", "garbled"),
    ],
)
def test_the_other_lanes_take_over(under_way, far, way, fault):
    options = ["-a", "--transport=tcp", "--lanes=3", "--retries=0", "--timeout=20"]
    copy = under_way(*options, *far.route(way, "source/", "copy"))
    break_lanes(copy, far, fault, 2)
    result = copy.result()
    assert result.status == 0 and result.err.count("going on with fewer lanes") == 1, result.err
    assert snapshot("data/copy") == snapshot("data/source")
    assert {lane["transport"] for lane in result.summary["lanes"]} == {"tcp"}


@pytest.mark.parametrize("way", ["push", "pull"])
def test_the_tunnel_takes_over_from_the_last(under_way, far, way):
    copy = under_way("-aS", "--lanes=2", "--retries=0", *far.route(way, "source/", "copy"))
    break_lanes(copy, far, "closed", 2)
    result = copy.result()
    assert result.status == 0 and "tunnel: a lane failed" in result.err, result.err
    assert snapshot("data/copy") == snapshot("data/source")
    summary = result.summary
    assert [lane["transport"] for lane in summary["lanes"]][:3] == ["tcp", "tcp", "tunnel"]
    assert summary["bytes_total"] <= summary["bytes_sent"] < summary["bytes_total"] * 1.5


def ports_of_lanes(copy, far):
    ports = set()
    for connection in connections_of(copy.process.pid):
        with suppress(OSError):  # it has just been closed
            if not far.daemon or connection.getpeername()[1] != far.daemon.port:
                ports.add(connection.getsockname()[1])
    return ports


def has_three_new_lanes(copy, far, old):
    """A probe's connections do not last."""
    ports = ports_of_lanes(copy, far)
    time.sleep(1)
    return len(ports - old) == 3 and ports == ports_of_lanes(copy, far)


@pytest.mark.parametrize("way, broken", [("push", 1), ("pull", 3)])
def test_lost_lanes_are_dialled_again_each_time(under_way, far, give_away, way, broken):
    give_away(plant("data/source", {"larger": 20 * MIB}))
    copy = under_way(
        "-a", "--lanes=3", "--retries=0", *far.route(way, "source/", "copy"), rate="2M"
    )
    for _ in range(2):
        old = ports_of_lanes(copy, far)
        break_lanes(copy, far, "closed", broken)
        eventually(lambda: has_three_new_lanes(copy, far, old))
    result = copy.result()
    assert result.status == 0 and result.err.count("going on with new TCP lanes") == 1, result.err
    assert snapshot("data/copy") == snapshot("data/source")
    lanes = [(lane["transport"], lane["bytes"] > 0) for lane in result.summary["lanes"]]
    assert len(lanes) >= 9 and lanes[-3:] == [("tcp", True)] * 3


def test_a_copy_that_starts_in_the_tunnel_moves_to_tcp_when_that_answers(rdcp, isolated):
    chain = "add chain ip f in { type filter hook input priority 0; policy drop; }"
    firewall = f"nft 'add table ip f; {chain}'"
    opening = "(until ls copy/.rdcp-* >/dev/null 2>&1; do sleep 0.1; done; nft flush ruleset) &"
    plant("source", {"first": 8 * MIB, "second": 8 * MIB})
    under = isolated(f"{firewall}; {opening} true")
    result = rdcp("-a", "--json", "--bwlimit=2M", "source/", "localhost:copy", under=under)
    first, *later = result.summary["lanes"]
    assert first["transport"] == "tunnel" and {lane["transport"] for lane in later} == {"tcp"}
    assert "using the ssh tunnel" in result.err and snapshot("copy") == snapshot("source")


def test_compressed_chunks_survive_their_lanes(under_way, far, give_away):
    give_away(plant("data/source", {"large": noise(6 * MIB, 0).hex()}))
    copy = under_way("-az", "--lanes=2", "--retries=0", *far.route("push", "source/", "copy"))
    break_lanes(copy, far, "closed", 2)
    summary = copy.result().summary
    assert summary["exit_code"] == 0 and summary["bytes_on_wire"] < summary["bytes_sent"]
    assert snapshot("data/copy") == snapshot("data/source")


def test_a_stream_survives_its_lanes_too(under_way, far):
    with open("data/source/large") as stream:
        copy = under_way("--lanes=2", "-", far.operand("copy"), stdin=stream, rate="1M")
    break_lanes(copy, far, "closed", 2)
    assert copy.result().status == 0
    assert Path("data/copy").read_bytes() == Path("data/source/large").read_bytes()


@pytest.mark.parametrize("retries", [0, 1])
def test_a_transport_that_is_insisted_on_is_only_tried_again(under_way, far, retries):
    options = ["-a", "--transport=tcp", "--lanes=2", f"--retries={retries}"]
    copy = under_way(*options, *far.route("push", "source/", "copy"))
    break_lanes(copy, far, "closed", 2)
    result = copy.result()
    assert "cannot go on with --transport=tcp" in result.err
    assert {lane["transport"] for lane in result.summary["lanes"]} == {"tcp"}
    assert result.status == (0 if retries else 10)
    assert (snapshot("data/copy") == snapshot("data/source")) == bool(retries)
