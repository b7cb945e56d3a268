"""What crossed the fabric, as seen from outside rdcp."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from .hosts import Pair

ROCE_PORT = 4791
# Opcodes of the reliable connection transport, from the first byte of a RoCE v2 payload.
WRITES = range(6, 12)
WRITES_WITH_IMMEDIATE = (9, 11)
ACKNOWLEDGE = 17
MPA_REQUEST = b"MPA ID Req Frame"  # how an iWARP connection opens (RFC 5044)


@dataclass
class Traffic:
    rdma_bytes: int = 0  # in RDMA WRITE packets, on iWARP connections, or by a device's counters
    other_bytes: int = 0
    immediates: int = 0
    receiver_not_ready: int = 0
    sample: bytes = b""  # the first bytes of many RDMA packets, end to end
    classes: set[int] = field(default_factory=set)  # their types of service, without ECN


def packets(capture: bytes) -> Iterator[tuple[int, bytes]]:
    """The true length and the recorded part of each IPv4 packet in a run of pcap records."""
    at = 0
    while at + 16 <= len(capture):
        recorded, length = struct.unpack_from("<II", capture, at + 8)
        frame = capture[at + 16 : at + 16 + recorded]
        at += 16 + recorded
        if len(frame) == recorded and frame[12:14] == b"\x08\x00":
            yield length, frame[14:]


def tally(capture: bytes) -> Traffic:
    traffic = Traffic()
    iwarp_flows = set()
    sample = []
    for length, packet in packets(capture):
        protocol, segment = packet[9], packet[(packet[0] & 15) * 4 :]
        ports = struct.unpack_from("!HH", segment)
        rdma = False
        if protocol == 17 and ports[1] == ROCE_PORT:
            opcode = segment[8]
            rdma = opcode in WRITES
            traffic.immediates += opcode in WRITES_WITH_IMMEDIATE
            traffic.receiver_not_ready += opcode == ACKNOWLEDGE and segment[20] >> 5 == 1
        elif protocol == 6:
            if segment[(segment[12] >> 4) * 4 :].startswith(MPA_REQUEST):
                iwarp_flows.add(frozenset(ports))
            rdma = frozenset(ports) in iwarp_flows
        if rdma:
            traffic.rdma_bytes += length
            sample.append(segment)
            traffic.classes.add(packet[1] & ~3)
        else:
            traffic.other_bytes += length
    traffic.sample = b"".join(sample)
    return traffic


class Observer:
    """Watches from its creation until traffic() is called."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.start = self.position()

    def position(self) -> int:
        if self.pair.capture:
            return self.pair.capture.stat().st_size
        # On real hosts: the ports' counters, which are in units of four bytes.
        counters = "/sys/class/infiniband/*/ports/*/counters/port_{rcv,xmit}_data"
        shell = next(iter(self.pair.far.values()))
        return 4 * sum(map(int, shell.output(f"bash -c 'cat {counters}'").split()))

    def traffic(self) -> Traffic:
        if not self.pair.capture:
            return Traffic(rdma_bytes=self.position() - self.start)
        with self.pair.capture.open("rb") as capture:
            capture.seek(self.start)
            return tally(capture.read())
