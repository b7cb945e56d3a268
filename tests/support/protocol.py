"""A client of rdcpd that can say what rdcp never would. It follows rdcp-protocol(7), and shares no
code with rdcp: its TLS is that of `openssl s_client`."""

import hmac
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Union

GREETING = b"\x7frdcp\r\n"
# A tuple is a record, and a list is a list. An optional value is a list of none or one.
Value = Union[int, str, bytes, "Raw", tuple["Value", ...], list["Value"]]


class Type(IntEnum):
    HELLO = 1
    OPERANDS = 2
    JOB = 3
    HEARTBEAT = 4
    REPORTS = 5
    FAILURE = 8
    OPEN = 16
    EXPORTS = 17
    BEGIN = 32
    READY = 33
    ENTRIES = 34


class Raw(bytearray):
    """Bytes of a fixed number, which have no length before them."""


def encode(value: Value) -> bytes:
    if isinstance(value, Raw):
        return bytes(value)
    if isinstance(value, int):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode(value >> 7)
    if isinstance(value, list):
        return encode(len(value)) + b"".join(map(encode, value))
    if isinstance(value, tuple):
        return encode(b"".join(map(encode, value)))
    data = value.encode() if isinstance(value, str) else value
    return encode(len(data)) + data


def hkdf(key: bytes, salt: bytes, purpose: bytes) -> bytes:
    return hmac.digest(hmac.digest(salt, key, "sha256"), purpose + b"\1", "sha256")


def tls_options(key_file: Path) -> list[str]:
    """For `openssl s_client` and `openssl s_server`."""
    key = bytes.fromhex(key_file.read_text())
    identity = hkdf(key, b"rdcpd", b"rdcp 1 tls identity")[:16]
    return ["-psk", hkdf(key, b"rdcpd", b"rdcp 1 tls key").hex(), "-psk_identity", identity.hex()]


def copy_options(relative: bool = False, remove_source_files: bool = False) -> Value:
    kept: tuple[Value, ...] = (1, 0, 1, *[0] * 14, [], "", "")  # -rl
    chosen: tuple[Value, ...] = (relative, 0, 0, 0, 0, [], 0)
    skipped: tuple[Value, ...] = (0, 0, 0, 0, [], 0, 0, [])
    return (*kept, *chosen, *skipped, 0, 0, [], remove_source_files)


def job(sends: bool, destination: str = ".", pipe: tuple[int, int] = (0, 0), **copy: bool) -> Value:
    unset: Value = ()
    settings = (copy_options(**copy), unset, unset, unset, Raw(32))
    return (sends, sends, not sends, destination, *settings, 0, 0, 30, [], *pipe)


class Client:
    def __init__(self, tls: subprocess.Popen[bytes]) -> None:
        assert tls.stdin and tls.stdout
        self.out, self.into = tls.stdin, tls.stdout
        self.out.write(GREETING)
        self.greeted = False

    def send(self, kind: Type, message: Value) -> None:
        body = encode(message)
        self.out.write(struct.pack("<IB", len(body), kind) + body)
        self.out.flush()

    def start(self, export: str, writes: bool, sources: list[Value], assigned: Value) -> None:
        self.send(Type.OPEN, (export, writes))
        self.send(Type.HELLO, ("a test", 1, 1, []))
        self.send(Type.OPERANDS, (sources, []))
        self.send(Type.JOB, assigned)

    def await_frame(self, wanted: Type) -> bytes:
        """Passes over frames of other types, except a failure."""
        if not self.greeted:
            self.greeted = self.into.read(len(GREETING)) == GREETING
        while len(prefix := self.into.read(5)) == 5:
            size, kind = struct.unpack("<IB", prefix)
            body = self.into.read(size)
            if kind == wanted:
                return body
            assert kind != Type.FAILURE, body
        raise EOFError(f"the connection closed before {wanted.name}")


@contextmanager
def connect(address: str, key_file: Path) -> Iterator[Client]:
    command = ["timeout", "60", "openssl", "s_client", "-quiet", "-connect", address]
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, *tls_options(key_file)], stdin=pipe, stdout=pipe) as tls:
        try:
            yield Client(tls)
        finally:
            tls.terminate()
