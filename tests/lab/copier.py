"""Copies a tree between the two hosts, and checks how it went."""

from uuid import uuid4

import pytest
from support.running import Event, Result

from .hosts import Pair
from .wire import Observer, Traffic

MARKER = b"plaintext"
# The large file is a marker with a counter, so that any misplaced piece shows.
MAKE_TREE = """
mkdir -p tree/a/b tree/empty
seq -f plaintext%022g 200001 >tree/large
head -c 1048577 /dev/urandom >tree/a/odd
head -c 300000 /dev/urandom | split -b 7001 - tree/a/b/
: >tree/nothing; ln -s a/odd tree/link; chmod 750 tree/a
"""
LARGE_BYTES = 200_001 * 32
TREE_BYTES = LARGE_BYTES + 1_048_577 + 300_000
DIGEST = "tar --sort=name --numeric-owner --owner=0 --group=0 -cf - -C {} . | cksum"


class Copier:
    """Copies one tree between the hosts, as one account."""

    def __init__(self, pair: Pair, account: str) -> None:
        if account not in pair.near:
            pytest.skip(f"the login is not as {account}")
        self.pair = pair
        self.near, self.far = pair.near[account], pair.far[account]
        self.folder = f"rdcp-test-{uuid4().hex[:8]}"
        self.digests = {}
        for shell in (self.near, self.far):
            script = f"mkdir {self.on('disk')} {self.on('memory')}; cd {self.on('memory')}"
            self.digests[id(shell)] = shell.output(script + MAKE_TREE + DIGEST.format("tree"))

    def on(self, store: str) -> str:
        return f"{getattr(self.pair, store)}/{self.folder}"

    def copy(
        self, way: str, *options: str, store: str = "disk", before: str = "", remote: str = ""
    ) -> tuple[Event, str, Traffic]:
        """Returns the summary, standard error, and what crossed the fabric. `remote` is what goes
        in front of a far path, if not the host's name."""
        source, copy = f"{self.on('memory')}/tree/", f"{self.on(store)}/copy"
        remote = remote or self.pair.far_name + ":"
        operands = [source, remote + copy] if way == "push" else [remote + source, copy]
        sender, receiver = (self.near, self.far) if way == "push" else (self.far, self.near)
        observer = Observer(self.pair)
        result = self.near.run(before + self.pair.rdcp("-a", "--json", *options, *operands))
        traffic = observer.traffic()
        digest = receiver.run(f"{DIGEST.format(copy)}; rm -rf {copy}").stdout
        assert result.returncode == 0, result.stderr
        assert digest == self.digests[id(sender)]
        return Result(0, result.stdout, "").summary, result.stderr, traffic

    def clean_up(self) -> None:
        for shell in (self.near, self.far):
            shell.output(f"rm -rf {self.on('disk')} {self.on('memory')}")


def assert_went_by_rdma(pair: Pair, summary: Event, traffic: Traffic) -> None:
    assert (summary["transport"], summary["fallback_reason"]) == ("rdma", None), summary
    assert summary["bytes_sent"] == TREE_BYTES
    assert traffic.rdma_bytes >= TREE_BYTES
    if not pair.capture:
        return
    assert traffic.other_bytes < TREE_BYTES / 10
    assert traffic.receiver_not_ready == 0
    signal = "send" if pair.driver == "siw" else "write_imm"
    assert {lane["signal"] for lane in summary["lanes"]} == {signal}
    if pair.driver == "rxe":
        assert traffic.immediates >= TREE_BYTES / summary["chunk_size"]
