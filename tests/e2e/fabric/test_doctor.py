"""--doctor where there is no device. The lab has the rest."""

import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.loads_libraries

NO_DEVICE = "mount -t tmpfs none /sys/class"
# Enough of a device for the kernel to have listed it, under a name that must stay text.
ODD_DEVICE = NO_DEVICE + r"""; mkdir -p "/sys/class/infiniband/$(printf 'a\033[2J')/ports/1" """


def codes(result, severity):
    findings = [event for event in result.events("finding") if event["severity"] == severity]
    assert all(finding["remedy"] for finding in findings)
    return [(finding["host"], finding["code"]) for finding in findings]


def test_with_no_device_it_says_how_to_set_up_soft_roce(rdcp, isolated):
    card = "; ip link add eth7 type veth; ip address add 192.0.2.1/24 dev eth7"
    result = rdcp("--doctor", under=isolated(NO_DEVICE + card), status=10)
    assert "Problem: this host has no RDMA device\n" in result.out
    assert "rdma link add rxe0 type rxe netdev eth7" in result.out
    assert result.out.endswith("RDMA is not usable on this host.\n") and result.err == ""


def test_it_tries_io_uring_and_locked_memory(rdcp, isolated):
    limited = [*isolated(NO_DEVICE + "; ulimit -l 64"), "refuse.py", "io_uring_setup", "EPERM"]
    result = rdcp("--doctor", "--json", under=limited, status=10)
    (host,) = result.events("host")
    assert (host["io_uring"], host["lockable_bytes"], host["devices"]) == (False, 65536, [])
    assert codes(result, "note") == [(None, "no_io_uring"), (None, "locked_memory")]
    assert result.summary["exit_code"] == 10


def test_with_a_host_it_shows_both_ends_and_what_a_copy_would_use(rdcp, isolated):
    result = rdcp("--doctor", "--json", "localhost", under=isolated(NO_DEVICE), status=10)
    assert [host["host"] for host in result.events("host")] == [None, "localhost"]
    assert codes(result, "problem") == [(None, "no_device"), ("localhost", "no_device")]
    (path,) = result.events("path")
    assert (path["transport"], path["remote"]["address"]) == ("tcp", "127.0.0.1")
    assert path["round_trip_microseconds"] > 0
    assert (result.summary["transport"], result.err, os.listdir()) == ("tcp", "", [])


def test_a_key_that_may_only_read_can_ask_a_daemon(rdcp, serve):
    result = rdcp("--doctor", serve().url("private"), status=None)
    assert (
        result.status in (0, 10) and "\n127.0.0.1: rdcp " in result.out and "Path 1: " in result.out
    )


def test_a_host_that_cannot_be_started_leaves_the_report_of_this_one(rdcp):
    result = rdcp("--doctor", "--rdcp-path=false", "localhost", status=5)
    assert result.out.startswith("This host: ") and "could not be tried" in result.out


def test_a_devices_name_stays_text(rdcp, isolated):
    out = rdcp("--doctor", "localhost", under=isolated(ODD_DEVICE), status=10).out
    assert "\x1b" not in out and r"localhost has the RDMA device a\#033[2J, but libibverbs" in out


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("localhost localhost", "takes one host, or none"),
        ("localhost:file", "no path"),
        ("-a localhost", "cannot use --archive with --doctor"),
        ("--speed-test localhost", "cannot use --speed-test with --doctor"),
        ("--tos=8", "cannot use --tos with --doctor and no host"),
    ],
)
def test_what_it_cannot_take_is_refused(rdcp, arguments, message):
    assert message in rdcp("--doctor", *arguments.split(), status=1).err


@pytest.mark.parametrize("library", ["libibverbs", "librdmacm"])
def test_without_the_rdma_libraries_it_says_what_to_install(rdcp, isolated, library):
    hidden = isolated(f"{ODD_DEVICE}; mount --bind /dev/null /usr/lib/*/{library}.so.1")
    result = rdcp("--doctor", "--json", under=hidden, status=10)
    assert codes(result, "problem")[0] == (None, "no_libraries")
    assert f"{library}.so.1" in result.out and "install rdma-core" in result.out
    Path("file").write_bytes(os.urandom(2 << 20))
    copy = rdcp("--json", "file", "localhost:copy", under=hidden)
    assert copy.summary["transport"] == "tcp" and "cannot load the RDMA libraries" in copy.err
