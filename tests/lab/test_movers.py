"""node1 and node2 mount one file system, and share copies on it as movers."""

from pathlib import Path

import pytest
from support.running import Result

from .test_shared_file_systems import each_kind

MAKE = """mkdir -p source/in/deep; cd source; head -c 12M /dev/urandom >large
    head -c 400000 /dev/urandom | split -b 10000 - in/
    ln in/aa in/deep/link; ln -s large symbolic"""
LISTING = """find . -printf '%p %y %m %n %Ts\\n' | sort; find . -type f | sort | xargs cksum"""


def by_movers(client, command):
    done = client.run(f"rdcp -aH --json --bwlimit=4M {command}", timeout=600)
    result = Result(done.returncode, done.stdout, done.stderr)
    assert result.status == 0, result.err
    return result


@pytest.fixture
def listing(trio):
    def fresh(number, tree):
        trio[number - 1]["root"].output("echo 3 >/proc/sys/vm/drop_caches")
        return trio[number - 1]["user"].output(f"cd {tree}; {LISTING}")

    return fresh


@each_kind("nfs4")
def test_two_clients_share_a_mirror_and_a_large_file(trio, folder, listing):
    client = trio[0]["user"]
    client.output(f"cd {folder}; {MAKE}")
    command = f"--delete --movers='node[1-2]' {folder}/source/ {folder}/copy"
    movers = by_movers(client, command).summary["nodes"]
    assert min(mover["bytes_received"] for mover in movers) > 0
    # Both clients have the copy in their caches now.
    client.output(f"cd {folder}/source; rm in/b*; mv in/deep in/moved; echo more >>large")
    assert by_movers(client, f"--verify {command}").summary["entries_deleted"] == 16
    assert listing(2, f"{folder}/copy") == listing(1, f"{folder}/source")


@each_kind("nfs3-nolock", kinds=("nfs4", "nfs3-nolock"))
def test_source_movers_send_to_destination_movers_by_rdma(trio, folder, listing):
    """The two mounts are on different kinds of guest, so this runs on both RDMA drivers."""
    client = trio[0]["user"]
    client.output(f"cd {folder}; {MAKE}")
    movers = "--source-movers=node1,node2 --dest-movers=node2,node1 --transport=rdma"
    summary = by_movers(client, f"{movers} {folder}/source/ node2:{folder}/copy").summary
    assert {lane["transport"] for lane in summary["lanes"]} == {"rdma"}
    assert min(mover["bytes_received"] for mover in summary["nodes"]) > 0
    assert listing(2, f"{folder}/copy") == listing(1, f"{folder}/source")


@each_kind(kinds=("nfs4", "moosefs"))
def test_a_host_without_the_mount_is_left_out(trio, folder, listing):
    client = trio[0]["user"]
    client.output(f"cd {folder}; {MAKE}")
    result = by_movers(client, f"--movers=node3,node2 {folder}/source/ {folder}/copy")
    assert "without node3: it does not see the same source" in result.err
    assert listing(2, f"{folder}/copy") == listing(1, f"{folder}/source")
    assert Path(folder).name not in trio[2]["user"].output("ls /mnt")
