"""RDMA through rdcpd: started by root, serving as the ordinary user, under Landlock."""

import secrets

import pytest
from support.daemon import eventually, parse_log
from support.running import Result

from .copier import DIGEST, LARGE_BYTES, MARKER, TREE_BYTES, assert_went_by_rdma
from .wire import Observer

# The export is the guest's whole tree, so that a path means the same as through ssh.
CONFIGURATION = """
port_range = "20000-20003"
max_lanes = 2
{more}
[keys.test]
file = "/run/rdcpd/key"
user = "user"
[exports.all]
path = "/"
write = "test"
[exports.memory]
path = "/dev/shm"
write = "test"
"""
KEY = "--key-file=/run/home/user/key"
FAR = "rdcp://node2/all"


class Daemons:
    def __init__(self, pair):
        self.shells = [pair.near["root"], pair.far["root"]]
        key = secrets.token_hex(32)
        for shell in self.shells:
            shell.output(
                f"mkdir /run/rdcpd; cd /run/rdcpd; umask 77; echo {key} >key;"
                f"install -o user -m 600 key /run/home/user; umask 22; {self.write('')};"
                "rdcpd --config=toml >log 2>&1 </dev/null & echo $! >pid"
            )
        for shell in self.shells:
            eventually(lambda: self.lines("started", shell))

    def write(self, more):
        return f"echo '{CONFIGURATION.format(more=more)}' >/run/rdcpd/toml"

    def lines(self, event, shell=None):
        return parse_log((shell or self.shells[1]).output("cat /run/rdcpd/log"), event)

    def configure_far(self, more):
        before = len(self.lines("reloaded"))
        self.shells[1].output(f"{self.write(more)}; kill -HUP $(cat /run/rdcpd/pid)")
        eventually(lambda: len(self.lines("reloaded")) > before)

    def stop(self):
        for shell in self.shells:
            shell.output("kill -INT $(cat /run/rdcpd/pid)")


@pytest.fixture(scope="session")
def daemons(pair):
    if not pair.capture:
        pytest.skip("the tests start no daemon on real hosts")
    started = Daemons(pair)
    yield started
    started.stop()


@pytest.mark.parametrize("way", ["push", "pull"])
def test_a_tree_goes_by_rdma(pair, copiers, daemons, way):
    summary, errors, traffic = copiers("user").copy(way, KEY, remote=FAR)
    assert_went_by_rdma(pair, summary, traffic)
    assert errors == "" and MARKER in traffic.sample
    line = daemons.lines("transfer")[-1]
    assert (line["transport"], line["result"], line["bytes"]) == ("rdma", "ok", str(TREE_BYTES))


def test_two_daemons_are_the_ends_of_one_copy_into_file_backed_buffers(pair, copiers, daemons):
    """These exports are small, so Landlock must let the devices and providers through."""
    assert daemons.lines("started")[0]["landlock"] == "yes"
    copier = copiers("user")
    source, copy = (f"rdcp://node{n}/memory/{copier.folder}" for n in (1, 2))
    observer = Observer(pair)
    command = pair.rdcp("-a", "--json", "--buffers=mapped", KEY, f"{source}/tree/", f"{copy}/both")
    summary = Result(0, copier.near.output(command), "").summary
    assert_went_by_rdma(pair, summary, observer.traffic())
    assert summary["bytes_mapped_dest"] >= LARGE_BYTES
    digest = copier.far.output(DIGEST.format(f"{copier.on('memory')}/both"))
    assert digest == copier.digests[id(copier.near)]


def test_required_encryption_holds_on_rdma_too(pair, copiers, daemons):
    daemons.configure_far('require_encryption = true\nmax_rate = "20M"')
    try:
        summary, _, traffic = copiers("user").copy("push", KEY, remote=FAR)
    finally:
        daemons.configure_far("")
    assert_went_by_rdma(pair, summary, traffic)
    assert summary["checksum"] == "aes-gcm" and MARKER not in traffic.sample
