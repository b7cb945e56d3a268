"""Reaches into processes that a test has started."""

import ctypes
import os
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import suppress

PIDFD_GETFD = 438
SO_ATTACH_FILTER = 26


def connections_of(pid: int) -> Iterator[socket.socket]:
    """Its TCP connections. Each is lent only until the next is asked for."""
    process = os.pidfd_open(pid)
    for number in sorted(map(int, os.listdir(f"/proc/{pid}/fd"))):
        with suppress(OSError):
            if not os.readlink(f"/proc/{pid}/fd/{number}").startswith("socket:"):
                continue
            lent = ctypes.CDLL(None).syscall(PIDFD_GETFD, process, number, 0)
            if lent < 0:  # it has just been closed
                continue
            with socket.socket(fileno=lent) as connection:
                if connection.family == socket.AF_INET and connection.getpeername():
                    yield connection
    os.close(process)


def deafen(connection: socket.socket) -> None:
    """Drops every packet that comes to it, acknowledgements too, as a dead path would."""
    return_zero = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(return_zero))
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


def living(*selection: str) -> list[int]:
    """The processes that pgrep selects by those options, without the zombies."""
    listed = subprocess.run(["pgrep", "--runstates", "DRSTtI", *selection], capture_output=True)
    return [int(pid) for pid in listed.stdout.split()]
