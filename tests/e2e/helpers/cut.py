#!/usr/bin/python3
"""cut.py TYPE COMMAND...: runs a far end, and hangs up after its first frame of that type."""

import struct
import subprocess
import sys

with subprocess.Popen(" ".join(["exec", *sys.argv[2:]]), shell=True, stdout=subprocess.PIPE) as far:
    assert far.stdout
    sys.stdout.buffer.write(far.stdout.read(7))
    kind = None
    while kind != int(sys.argv[1]):
        prefix = far.stdout.read(5)
        length, kind = struct.unpack("<IB", prefix)
        sys.stdout.buffer.write(prefix + far.stdout.read(length))
        sys.stdout.flush()
    far.kill()
