"""The lanes' half of the tests' own peer: the handshake and the seals of rdcp-protocol(7)."""

import os
import socket
import struct

import xxhash
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .protocol import SECRET, Value, encode, hkdf

PACK, PART, WINDOW_OPEN, WINDOW_PART, WINDOW_CLOSE, HOLE = range(6)
TUNNEL_KEY = hkdf(SECRET, b"tunnel 0", b"rdcp 1 tunnel")
# A file's number, and a range of its first attempt.
Extent = tuple[int, int, int]


class Sealer:
    """The chunks of one lane, as they go on a stream."""

    def __init__(self, lane_key: bytes = TUNNEL_KEY, encrypt: bool = False) -> None:
        self.cipher = AESGCM(hkdf(lane_key, b"0", b"rdcp 1 epoch")[:16])
        self.encrypt = encrypt
        self.position = 0

    def seal(
        self,
        holds: int,
        extents: list[Extent],
        payload: bytes,
        slot: int = 0,
        compressed: bool = False,
    ) -> bytes:
        header_nonce, payload_nonce = (struct.pack(">B3xQ", part, self.position) for part in (0, 1))
        self.position += 1
        if self.encrypt:
            sealed = self.cipher.encrypt(payload_nonce, payload, None)
            payload, tag = sealed[:-16], sealed[-16:]
        else:
            tag = xxhash.xxh3_128_digest(payload)
        listed: list[Value] = [(file, 0, (offset, length)) for file, offset, length in extents]
        header = encode((holds, listed, 0, 0, int(compressed), [])) + tag
        header += self.cipher.encrypt(header_nonce, b"", header)
        return struct.pack("<III", slot, len(header), len(payload)) + header + payload


def shake_hands(connection: socket.socket, number: int) -> bytes:
    """As the connector. Returns the lane's key."""
    own = struct.pack("<I", number) + os.urandom(16)
    connection.sendall(own + hkdf(SECRET, own, b"rdcp 1 knock")[:16])
    answer = connection.recv(36, socket.MSG_WAITALL)
    shares = own + answer[:20]
    assert answer[20:] == hkdf(SECRET, shares, b"rdcp 1 answer")[:16]
    connection.sendall(own + hkdf(SECRET, shares, b"rdcp 1 proof")[:16])
    assert (
        connection.recv(36, socket.MSG_WAITALL)[20:] == hkdf(SECRET, shares, b"rdcp 1 ready")[:16]
    )
    return hkdf(SECRET, shares, b"rdcp 1 chunks to the receiver")
