"""--lane-address, --port-range and --tos on TCP. The lab has them on RDMA."""

import pytest
from support.running import route
from support.trees import MIB, plant, snapshot

TWO = "--lane-address=127.0.0.2,127.0.0.3"


def firewall(*rules):
    chain = "add table inet t; add chain inet t in { type filter hook input priority 0; };"
    return "nft '" + chain + "".join(f" add rule inet t in {rule};" for rule in rules) + "'"


@pytest.fixture
def copy(rdcp):
    def run(*options, way="push", **settings):
        plant("source", {"file": 4 * MIB})
        result = rdcp("-a", "--json", *options, *route(way, "source/", "copy"), **settings)
        assert result.status != 0 or snapshot("copy") == snapshot("source")
        return result

    return run


def dialled(summary):
    return sorted(lane["peer_address"] for lane in summary["lanes"])


def test_lanes_spread_over_the_addresses_given(copy):
    result = copy("--transport=tcp", "--lanes=4", TWO)
    assert dialled(result.summary) == ["127.0.0.2"] * 2 + ["127.0.0.3"] * 2
    assert result.err == ""


def test_a_speed_test_reports_each_of_them(rdcp):
    speed = rdcp("--speed-test", "--json", "--bwlimit=8M", TWO, "localhost").summary["speed_test"]
    rates = {rail["peer_address"]: rail["bytes_per_second"] for rail in speed["rails"]}
    assert set(rates) == {"127.0.0.2", "127.0.0.3"} and min(rates.values()) > 0
    assert sum(rates.values()) == pytest.approx(speed["bytes_per_second"], abs=2)


@pytest.mark.parametrize("way", ["push", "pull"])
def test_an_address_that_does_not_answer_is_left_out_and_named(copy, isolated, way):
    blocked = isolated(firewall("ip daddr 127.0.0.2 drop"))
    result = copy("--transport=tcp", TWO, way=way, under=blocked)
    (warning,) = result.events("warning")
    assert warning["message"].startswith("leaving out a rail: TCP to 127.0.0.2 port")
    assert len(result.summary["lanes"]) >= 2


def test_one_lane_that_was_asked_for_needs_no_excuse(copy):
    result = copy("--transport=tcp", "--lanes=1", TWO)
    assert (dialled(result.summary), result.err) == (["127.0.0.2"], "")


def test_a_subnet_that_neither_host_has_is_named(copy, isolated):
    result = copy("--lane-address=192.0.2.0/24", "--transport=tcp", under=isolated(":"), status=10)
    assert "--lane-address leaves no way" in result.err


def test_an_address_of_this_host_is_the_source(copy, isolated):
    own = isolated(
        "ip link add type veth; ip a add 192.0.2.1/24 dev veth1; "
        "ip link set veth1 up; ip link set veth0 up"
    )
    (lane, *_) = copy("--transport=tcp", "--lane-address=192.0.2.1", under=own).summary["lanes"]
    assert lane["address"] == "192.0.2.1"


@pytest.mark.parametrize("way", ["push", "pull"])
@pytest.mark.parametrize("address, header", [("127.0.0.1", "ip"), ("::1", "ip6")])
def test_lanes_pass_a_firewall_by_their_port_and_class(copy, isolated, way, address, header):
    allowed = [f"{header} dscp 26 tcp {end} 7900-7903 accept" for end in ("sport", "dport")]
    strict = isolated(firewall(*allowed, "meta l4proto tcp drop"))
    options = [f"--lane-address={address}", "--port-range=7900-7903", "--tos=0x68"]
    assert copy("--transport=tcp", *options, way=way, under=strict).summary["transport"] == "tcp"


def test_the_sites_port_range_may_only_be_narrowed(rdcp, serve):
    daemon = serve(settings='port_range = "21000-21999"\n')
    plant(".", {"file": 1})
    rdcp("--transport=tcp", "--port-range=21500-23000", "file", daemon.url("data/"))
    refused = rdcp("--transport=tcp", "--port-range=23000", "file", daemon.url("data/"), status=10)
    assert "allows only the ports from 21000 to 21999" in refused.err


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--rdma-device=", "is empty"),
        ("--rdma-device=a,,b", "is empty"),
        ("--rdma-device=mlx5_0:0", "a port from 1 up"),
        ("--rdma-device=:1", "must be a device"),
        ("--rdma-device=" + ",".join(["a"] * 65), "may have 64 items"),
        ("--lane-address=localhost", "numeric address"),
        ("--lane-address=127.0.0.0/33", "numeric address"),
        ("--lane-address=fe80::1", "link-local"),
        ("--lane-address=::1 -4", "exclude each other"),
        ("--port-range=80-90", "within 1024 to 65535"),
        ("--port-range=9000-8000", "LOW-HIGH"),
        ("--tos=256", "from 0 to 255"),
        ("--tos=-1", "from 0 to 255"),
        ("--pkey=0x8000", "not all zero"),
        ("--pkey=0x18001", "16 bits"),
        ("--pkey=default", "such as 0x8001"),
    ],
)
def test_a_bad_value_is_refused(rdcp, options, cause):
    assert cause in rdcp(*options.split(), "source", "localhost:copy", status=1).err


@pytest.mark.parametrize(
    "options, way",
    [
        ("--pkey=1", "local"),
        ("--pkey=1 --transport=tcp", "push"),
        ("--tos=8 --transport=tunnel", "push"),
    ],
)
def test_an_option_with_no_effect_says_so(copy, options, way):
    assert "ignoring " + options.split("=")[0] in copy(*options.split(), way=way).err
