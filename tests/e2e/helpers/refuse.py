#!/usr/bin/python3
"""refuse.py CALL[,CALL...] ERRNO COMMAND...: runs a command for which those system calls fail."""

import errno
import os
import sys

import seccomp

rules = seccomp.SyscallFilter(seccomp.ALLOW)
for call in sys.argv[1].split(","):
    rules.add_rule(seccomp.ERRNO(getattr(errno, sys.argv[2])), call)
rules.load()
os.execvp(sys.argv[3], sys.argv[3:])
