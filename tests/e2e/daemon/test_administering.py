"""The configuration, and the signals."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.daemon import eventually
from support.running import run
from support.sshd import unused_port
from support.trees import MIB, names, plant


def check(site, status=0):
    return run(["rdcpd", "--check", "--config", site], status=status)


def edit(site, old, new):
    assert old in site.read_text()
    site.write_text(site.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    "under, mistake, message",
    [
        ("", "max_conections = 1", "no such setting"),
        ("", "max_connections = 0", "from 1 to 4096"),
        ("", 'max_connections = "8"', "without quotes"),
        ("", 'max_rate = "fast"', "must be a size"),
        ("", "max_rate = 1G", "Error while parsing"),
        ("", 'require_encryption = "yes"', "true or false"),
        ("", 'port_range = "9000-8000"', "LOW-HIGH"),
        ("", 'port_range = "80-90"', "1024"),
        (None, '[exports.new]\npath = "{here}/missing/%u"', "No such file"),
        ("[keys.bob]", 'user = "root"', "never serves as root"),
        ("[keys.bob]", "user = 7", "must be a string"),
        ("[exports.private]", "writable = true", "no such setting"),
        ("[exports.private]", 'write = [\n"alice",\n"carol",\n]', "no [keys.carol]"),
        (None, "[exports.new]", "exports.new.path: it is missing"),
        (None, '[exports."a/b"]', "letters, digits"),
        (None, "[exports.data]", "cannot redefine"),
        (None, "[export.new]", "no such setting"),
        (None, '[exports.new]\npath = "data"', "absolute"),
        (None, '[exports.new]\npath = "{here}/missing"', "No such file"),
        (None, '[exports.new]\npath = "{here}/bob.key"', "Not a directory"),
        (None, '[exports.new]\npath = "/home/%h"', "followed by u"),
        (None, '[keys.carol]\nfile = "{here}/bob.key"', "same key as that of bob"),
    ],
)
def test_check_names_the_line_of_a_mistake(site, under, mistake, message):
    mistake = mistake.format(here=Path.cwd())
    text = site.read_text()
    at = len(text) if under is None else text.index("\n", text.index(under)) + 1
    site.write_text(f"{text[:at]}{mistake}\n{text[at:]}")
    line = text[:at].count("\n") + mistake.removesuffix("\n]").count("\n") + 1
    errors = check(site, status=1).err
    assert errors.startswith(f"rdcpd: rdcpd.toml, line {line}: ") and message in errors
    assert run(["rdcpd", "--config", site], status=1).err == errors


def test_a_configuration_may_come_from_any_editor_but_not_from_anyone(site):
    text = site.read_text()
    site.write_bytes(b"\xef\xbb\xbf" + text.strip().replace("\n", "\r\n").encode())
    assert check(site).out == "no mistakes; keys: 2, exports: 2\n"
    site.chmod(0o666)
    assert "anyone may write" in check(site, status=1).err
    site.write_text(text, encoding="utf-16")
    assert "UTF-16" in check(site, status=1).err


def test_check_tries_each_directory_as_its_user_and_wants_an_export(site, root):
    os.chown("private", 0, 0)
    os.chmod("private", 0o700)
    assert re.search(r"line \d+: exports.private.read: .* may not read", check(site, 1).err)
    edit(site, 'read = "alice"', "")
    assert "nobody may use the export private" in check(site).out
    site.write_text("")
    assert "no export" in check(site, status=1).err


def test_root_must_name_a_user_and_nobody_else_can(site, root, ordinary, give_away):
    quick = ["rdcpd", "--export=data=data", "--key-file=alice.key", "--listen=127.0.0.1:0"]
    assert "--user" in run(quick, status=1).err
    assert "never serves as root" in run([*quick, "--user=root"], status=1).err
    edit(site, 'user = "nobody"', "")
    assert "names a user" in check(site, status=1).err
    give_away("alice.key")
    assert "only root can" in run([*ordinary, *quick, "--user=daemon"], status=1).err


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--export=a=data", "no anonymous access"),
        ("--writable", "needs --export"),
        ("--export=a=data --key-file=alice.key --config=rdcpd.toml", "exclude each other"),
        ("--new-key=new --check", "stand alone"),
        ("--new-key --check", "needs a value"),
        ("--config=missing", "No such file"),
        ("--config=rdcpd.toml --listen=127.0.0.1:x", "its port"),
        ("--config=rdcpd.toml --listen=7873", "needs an address"),
        ("--config=rdcpd.toml --check --listen=0.0.0.0:7 --listen=127.0.0.1:7", "overlaps"),
        ("--bogus", "unknown option --bogus"),
        ("data", "unexpected operand"),
        ("{key} --export=data", "NAME=DIR"),
        ("{key} --export=a=missing", "No such file"),
        ("{key} --export=a=", "cannot use --export=a="),
        ("{key} --export=a=data --export=a=private", "twice"),
    ],
)
def test_a_bad_command_line_starts_nothing(arguments, message):
    user = "--user=nobody" if os.geteuid() == 0 else ""
    key = f"--key-file=alice.key --listen=127.0.0.1:0 {user}"
    assert message in run(["rdcpd", *arguments.format(key=key).split()], status=1).err


def test_a_port_in_use_is_named(serve, site):
    address = serve().address
    result = run(["rdcpd", f"--config={site}", f"--listen={address}"], status=1)
    assert f"cannot listen on {address}: Address already in use" in result.err


def test_a_reload_applies_changes_and_leaves_transfers_running(rdcp, serve, site, open_transfer):
    plant(".", {"file": 1})
    daemon = serve()
    client = open_transfer(daemon, "data/stream")
    address = f"127.0.0.1:{unused_port()}"
    edit(site, "127.0.0.1:0", address)
    edit(site, 'read = "alice"', 'write = "bob"')
    for child in daemon.children():  # as `pkill -HUP rdcpd` would
        os.kill(child, signal.SIGHUP)
    daemon.reload()
    rdcp("--key-file=bob.key", "file", f"rdcp://{address}/private")
    rdcp(daemon.url(), status=10)
    assert client.communicate(timeout=60)[1] == b""
    assert (Path("data/stream").stat().st_size, names("private")) == (4 * MIB, ["file"])


def test_a_reload_with_a_mistake_keeps_the_old_settings(rdcp, serve, site):
    daemon = serve()
    edit(site, "comment", "coment")
    daemon.reload()
    assert re.search(r"line \d+: exports.data.coment", daemon.lines("not-reloaded")[0]["error"])
    assert "Results" in rdcp(daemon.url()).out


@pytest.mark.parametrize(
    "how", ["from the list", "by its heading alone", "by another key", "by removing its file"]
)
def test_a_revoked_key_is_refused_and_its_transfers_end(rdcp, serve, site, open_transfer, how):
    Path("mine.key").write_text(Path("alice.key").read_text())
    Path("mine.key").chmod(0o600)
    daemon = serve()
    client = open_transfer(daemon, "data/stream", "--key-file=mine.key")
    if how == "from the list":
        edit(site, 'write = ["alice"]', "")
    elif how == "by its heading alone":
        site.write_text(re.sub(r"\[keys.alice\]\n.*", "", site.read_text()))
    elif how == "by another key":
        Path("stranger.key").replace("alice.key")
    else:
        Path("alice.key").unlink()
    daemon.reload()
    assert client.wait(timeout=60) == 5 and b"withdrawn" in client.stderr.read()
    rdcp("--key-file=mine.key", daemon.url("data/"), status=5)
    rdcp("--key-file=bob.key", daemon.url("data/"))
    assert names("data") == []


def test_sigterm_takes_no_more_and_lets_transfers_end(rdcp, serve, open_transfer):
    daemon = serve()
    client = open_transfer(daemon, "data/stream")
    for pid in [daemon.process.pid, *daemon.children()]:
        os.kill(pid, signal.SIGTERM)
    assert eventually(lambda: daemon.lines("stopping")) == [{"transfers": "1"}]
    rdcp(daemon.url(), status=10)
    assert client.communicate(b"end", timeout=60)[1] == b""
    assert daemon.process.wait(timeout=60) == 0
    assert Path("data/stream").stat().st_size == 4 * MIB + 3


def test_sigint_stops_a_transfer_and_the_next_one_resumes_it(rdcp, serve, start_rdcp):
    plant(".", {"file": 16 * MIB})
    daemon = serve()
    options = ["--json", "--retries=0", "--bwlimit=1M", "--transport=tcp"]
    client = start_rdcp(*options, "file", daemon.url("data/"), stdout=subprocess.PIPE)
    eventually(lambda: json.loads(client.stdout.readline())["bytes_done"] > MIB // 2)
    daemon.process.send_signal(signal.SIGINT)
    assert client.wait(timeout=60) in (10, 12) and b"same command" in client.stderr.read()
    assert daemon.process.wait(timeout=60) == 0
    assert rdcp("--json", "file", serve().url("data/")).summary["bytes_resumed"] > 0
    assert names("data") == ["file"] and Path("data/file").read_bytes() == Path("file").read_bytes()


def test_a_transfer_that_is_killed_is_logged_and_the_daemon_goes_on(rdcp, serve, open_transfer):
    daemon = serve()
    client = open_transfer(daemon, "data/stream")
    os.kill(*daemon.children(), signal.SIGKILL)
    assert client.wait(timeout=60) in (10, 12)
    assert "signal 9" in eventually(lambda: daemon.lines("transfer"))[0]["error"]
    rdcp(daemon.url())


def test_a_vanished_account_disables_only_its_key(root, rdcp, site, serve):
    site.write_text(site.read_text().replace("[keys.bob]", '[keys.bob]\nuser = "departed"'))
    daemon = serve()
    assert [line["setting"] for line in daemon.lines("disabled")] == ["keys.bob.user"]
    rdcp(daemon.url("data/"))
    assert "departed" in rdcp("--key-file=bob.key", daemon.url("data/"), status=5).err
    assert "departed" in run(["rdcpd", "--check", f"--config={site}"], status=1).err


@pytest.mark.parametrize(
    ("path", "mode", "refusal"),
    [
        ("data", 0o500, "may not write to"),
        ("data", 0o300, "may not read"),
        ("data/%u", 0o700, "No such"),
    ],
)
def test_the_check_tries_what_each_user_is_granted(site, path, mode, refusal):
    site.write_text(site.read_text().replace('/data"', f'/{path}"'))
    Path("data").chmod(mode)
    assert refusal in run(["rdcpd", "--check", f"--config={site}"], status=1).err


def test_the_check_allows_for_users_who_write_only_further_down(site):
    Path("data/own").mkdir()
    Path("data").chmod(0o500)
    assert "no mistakes" in check(site).out
