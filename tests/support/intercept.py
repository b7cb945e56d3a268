"""Watches, fails or delays rdcp's file system calls, by tests/tools/intercept.cpp."""

from pathlib import Path

LOG = "calls"
# A call's name, a path's pattern, which match of them (0 for all), and an errno or a shell command.
Rule = tuple[str, str, int, str]


def intercepting(*rules: Rule) -> list[str]:
    """A prefix for a command."""
    return ["intercept", LOG, *(str(word) for rule in rules for word in rule), "--"]


def calls() -> list[str]:
    """Each as "fsync copy/file", with " !" after it if a rule applied."""
    return Path(LOG).read_text().splitlines()


def a_rule_applied() -> bool:
    return any(line.endswith(" !") for line in calls())
