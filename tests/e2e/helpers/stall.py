#!/usr/bin/python3
"""stall.py OFFSET COMMAND...: runs a command whose writes past that offset never return."""

import os
import sys

import seccomp

rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule(seccomp.NOTIFY, "pwrite64", seccomp.Arg(3, seccomp.GT, int(sys.argv[1])))
rules.load()
os.set_inheritable(rules.get_notify_fd(), True)  # a call waits for an answer while this is open
os.execvp(sys.argv[2], sys.argv[2:])
