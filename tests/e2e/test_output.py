"""What a person sees, and what a script reads."""

import base64
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

from support.running import run
from support.trees import MIB, plant

COPY = ["-a", "source/", "localhost:copy"]
# Holds the data up for long enough that progress is due.
SLOW = ["-e", "meddle.py 100 'sleep 1.5'", "--transport=tunnel"]


def on_terminal(columns, *arguments):
    screen, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    command = ["timeout", "60", "env", "TERM=xterm", "rdcp", *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=device, stderr=device):
        os.close(device)
        shown = b""
        with suppress(OSError):
            while True:
                shown += os.read(screen, 4096)
    os.close(screen)
    return shown.decode()


def test_a_script_hears_nothing_of_success(rdcp):
    plant("source", {"file": 2 * MIB})
    result = rdcp("--transport=tcp", *COPY)
    assert (result.out, result.err) == ("", "")


def test_quiet_silences_a_fallback_but_not_an_error(rdcp):
    plant("source", {"file": 2 * MIB})
    result = rdcp("-qv", "missing", *COPY, status=23)
    assert (result.out, len(result.err.splitlines())) == ("", 1)


def test_verbose_lists_names_with_control_characters_escaped(rdcp):
    plant("source", {"dir/a\n\x1b[2J": 1, "link": "-> dir"})
    *listed, closing = rdcp("-v", *COPY).out.splitlines()
    assert sorted(listed) == ["./", "dir/", "dir/a\\#012\\#033[2J", "link -> dir"]
    assert closing.startswith("Copied 1 file")


def test_a_terminal_gets_a_live_line_that_fits_and_then_a_closing_line():
    plant("source", {"file": 8 * MIB})
    *live, closing = re.findall(
        r"\r([^\r\x1b]+)\x1b\[K|\x1b\[K(.+)\r\n", on_terminal(60, *SLOW, *COPY)
    )
    assert any(re.match(r".*/8 MiB .*/s .*ssh", line) for line, _ in live)
    assert all(len(line) < 60 for line, _ in live)
    assert re.match(r"Copied 1 file, 8 MiB in .* through ssh, encrypted", closing[1])


def test_no_color_is_honoured(monkeypatch):
    assert "\x1b[" in on_terminal(80, "--bogus")
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in on_terminal(80, "--bogus")


def test_json_has_files_progress_and_a_summary(rdcp):
    plant("source", {os.fsdecode(b"caf\xe9"): 8 * MIB})
    result = rdcp("--json", *SLOW, *COPY)
    assert base64.b64decode(result.events("file")[-1]["path_base64"]) == b"caf\xe9"
    assert result.events("progress")[-1]["bytes_to_copy"] == 8 * MIB
    assert result.summary["lanes"] == [
        {"transport": "tunnel", "device": None, "signal": None, "bytes": 8 * MIB}
    ]


def test_json_ends_with_a_summary_even_after_a_usage_error(rdcp):
    result = rdcp("--bogus", "--json", status=1)
    assert "--bogus" in result.events("error")[0]["message"]
    assert result.summary["files_copied"] == 0


def test_the_manual_is_clean_and_has_every_option_in_the_help(rdcp):
    manual = Path(__file__).parents[2] / "man/rdcp.1"
    assert run(["mandoc", "-Tlint", "-Wwarning", manual]).out == ""
    text = re.sub(".\b", "", run(["mandoc", "-Tascii", "-Owidth=500", manual]).out)
    options = set(re.findall(r"--[a-z][-a-z0-9]+", rdcp("--help").out))
    assert [option for option in options if option not in text] == []


def test_the_version(rdcp):
    assert re.match(r"rdcp \d+\.\d+\.\d+, protocol \d+\n", rdcp("--version").out)
