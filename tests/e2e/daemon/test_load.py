"""Many clients, at once and in turn."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.daemon import eventually
from support.trees import MIB, noise, plant

CLIENTS = 64


def test_64_clients_at_once_have_every_file_intact(serve, start_rdcp):
    daemon = serve()
    pipe = subprocess.PIPE
    contents = [noise(MIB + index, index) for index in range(CLIENTS)]
    options = ["--transport=tcp", "--chunk-size=128K"]
    clients = [
        start_rdcp(*options, "-", daemon.url(f"data/{index}/stream"), "--mkpath", stdin=pipe)
        for index in range(CLIENTS)
    ]
    # None can end before its pipe closes, so all are served at one time.
    eventually(lambda: len(daemon.children()) == CLIENTS, seconds=300)
    with ThreadPoolExecutor(CLIENTS) as pool:
        ends = pool.map(lambda client, data: client.communicate(data, 300), clients, contents)
        assert [errors for _, errors in ends] == [b""] * CLIENTS

    for index in range(CLIENTS):
        plant(f"source/{index}", {f"{index}-{size}": size for size in (0, 5000, MIB + 1)})
    for operands in (["source/{}/", daemon.url("data/{}")], [daemon.url("data/{}/"), "back-{}"]):
        clients = [
            start_rdcp("-r", *options, *(operand.format(index) for operand in operands))
            for index in range(CLIENTS)
        ]
        assert [client.wait(timeout=300) for client in clients] == [0] * CLIENTS
    for index in range(CLIENTS):
        sent = {path.name: path.read_bytes() for path in Path(f"source/{index}").iterdir()}
        back = {path.name: path.read_bytes() for path in Path(f"back-{index}").iterdir()}
        assert back == sent | {"stream": contents[index]}
    assert [line["result"] for line in daemon.lines("transfer")] == ["ok"] * 3 * CLIENTS


def test_500_transfers_leave_no_memory_descriptor_or_process_behind(rdcp, serve, share):
    plant(".", {"file": 1000})
    daemon = serve()
    process = Path(f"/proc/{daemon.process.pid}")
    if re.search("lib[at]san", (process / "maps").read_text()):
        pytest.skip("a sanitizer holds on to freed memory")

    def usage_after(transfers):
        for index in range(transfers):
            there = daemon.url("data/file")
            rdcp("-I", *([there, "back"] if index % 2 else ["file", there]))
            if index % 10 == 0:
                rdcp(daemon.url("none/"), status=5)
                rdcp("--key-file=stranger.key", daemon.url(), status=5)
                daemon.reload()
        private_kib = re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]
        return int(private_kib), len(list((process / "fd").iterdir()))

    memory, descriptors = usage_after(50)
    later_memory, later_descriptors = usage_after(share(500))
    # In 500, a leak of 70 bytes each would show; the allocator's own drift is a page or two.
    assert later_memory <= memory + 32
    assert (later_descriptors, daemon.children()) == (descriptors, [])
    assert [line["result"] for line in daemon.lines("transfer")] == ["ok"] * (50 + share(500))
