#!/usr/bin/python3
"""meddle.py FRAME ACTION HOST COMMAND...: a remote shell that interferes with a push's tunnel.

It acts on the tunnel frame of that number. ACTION is `flip` (a bit of that frame), `flip-all` (of
every later large frame too), `flip-header`, `hang-up`, or a shell command to run before going on.
"""

import struct
import subprocess
import sys
from itertools import count

GREETING = b"\x7frdcp\r\n"
TUNNEL_DATA = 69


def main() -> None:
    moment, action = int(sys.argv[1]), sys.argv[2]
    server = subprocess.Popen(" ".join(sys.argv[4:]), shell=True, stdin=subprocess.PIPE)
    assert server.stdin
    # The script that starts rdcp comes first.
    while line := sys.stdin.buffer.readline():
        server.stdin.write(line)
        server.stdin.flush()
        if line == GREETING:
            break
    frames = count(1)
    while len(prefix := sys.stdin.buffer.read(5)) == 5:
        size, kind = struct.unpack("<IB", prefix)
        body = bytearray(sys.stdin.buffer.read(size))
        number = next(frames) if kind == TUNNEL_DATA else 0
        # The data is all one letter, so that a flip can be aimed at it.
        if action == "flip-all" and number >= moment or action == "flip" and number == moment:
            body = body.replace(b"x" * 64, b"x" * 63 + b"y", 1)
        elif number == moment and action == "flip-header":
            body[14] ^= 1
        elif number == moment and action == "hang-up":
            break
        elif number == moment:
            subprocess.run(action, shell=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        server.stdin.write(prefix + body)
        server.stdin.flush()
    server.stdin.close()
    server.wait()


main()
