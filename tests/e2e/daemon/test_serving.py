"""Copies through the daemon, and what it logs of them."""

import hashlib
import json
import os
import pwd
import re
import stat
import subprocess
import time
from pathlib import Path

import pytest
from support.daemon import eventually
from support.running import NOBODY, run
from support.trees import MIB, names, noise, plant, sample, snapshot


@pytest.fixture
def source(give_away):
    """A tree that an export can hold exactly: it is its user's, and has no set-ID file."""
    give_away(sample("source"))
    Path("source/tool").chmod(0o750)
    return snapshot("source")


def test_one_user_needs_no_set_up(rdcp, serve, ordinary, give_away, source, scratch, monkeypatch):
    monkeypatch.setenv("HOME", str(scratch))
    monkeypatch.delenv("RDCP_KEY_FILE")
    key = ".config/rdcp/key"
    run([*ordinary, "rdcpd", "--new-key", key])
    assert stat.S_IMODE(Path(key).stat().st_mode) == 0o600
    options = ["--export", "scratch=data", "--key-file", key, "--listen", "127.0.0.1:0"]
    writable = serve(*options, "--writable", under=ordinary)
    read_only = serve(*options, under=ordinary)

    rdcp("-a", "source", writable.url("scratch/"), under=ordinary)
    assert snapshot("data/source") == source
    assert "read-only" in rdcp("-a", "source", read_only.url("scratch/"), status=5).err
    rdcp("-a", read_only.url("scratch/source/"), "back")
    assert snapshot("back") == source


def test_a_new_key_is_random_and_replaces_nothing():
    for name in ("one", "two"):
        run(["rdcpd", f"--new-key={name}"])
    first = Path("one").read_text()
    assert re.fullmatch("[0-9a-f]{64}\n", first) and first != Path("two").read_text()
    assert "File exists" in run(["rdcpd", "--new-key=one"], status=1).err
    assert Path("one").read_text() == first


@pytest.mark.parametrize("transport", ["tcp", "tunnel"])
def test_a_tree_goes_there_and_back_with_one_log_line_each(rdcp, serve, source, transport):
    daemon = serve()
    options = ["-a", "--json", f"--transport={transport}"]
    there = rdcp(*options, "source/", daemon.url("data/copy")).summary
    back = rdcp(*options, daemon.url("data/copy/"), "back").summary
    assert snapshot("data/copy") == snapshot("back") == source

    lines = daemon.lines("transfer")
    assert [line["direction"] for line in lines] == ["in", "out"]
    for line, summary in zip(lines, (there, back)):
        assert (summary["transport"], summary["encrypted"]) == (transport, True)
        assert (line["key"], line["export"], line["result"]) == ("alice", "data", "ok")
        assert line["peer"].startswith("127.0.0.1:") and line["transport"] == transport
        assert int(line["files"]) == summary["files_copied"] == 311
        assert int(line["bytes"]) == summary["bytes_sent"]


@pytest.mark.parametrize("ends", ["daemon to daemon", "daemon to ssh", "ssh to daemon"])
def test_it_is_either_end_of_a_copy_between_hosts(rdcp, serve, source, ends):
    Path("source").rename("data/source")
    origin, target = (
        serve().url(f"data/{name}/") if way == "daemon" else f"localhost:data/{name}/"
        for way, name in zip(ends.split(" to "), ("source", "copy"))
    )
    assert rdcp("-a", "--json", origin, target).summary["transport"] == "tcp"
    assert snapshot("data/copy") == source


def test_ipv6_and_host_names_reach_it(rdcp, serve, site):
    plant(".", {"file": 2 * MIB})
    daemon = serve(f"--config={site}", "--listen=[::1]:0", "--listen=127.0.0.1:0")
    port = daemon.lines("listening")[1]["address"].split(":")[1]
    for url in (daemon.url("data/six"), f"rdcp://localhost:{port}/data/named"):
        assert rdcp("--json", "file", url).summary["transport"] == "tcp"
    assert names("data") == ["named", "six"]


def test_rsyncs_options_work_within_an_export(rdcp, serve, give_away):
    plant("data", {"v1/same": 5, "v2/extra": 1, "latest": "-> v1", "list": "same\n", "a.log": 1})
    plant("source", {"same": noise(5, "v1/same"), "one": 3})
    os.link("source/one", "source/two")
    give_away("data", "source")
    url = serve().url

    for base, copy in [("../latest", "v2"), ("/v1", "v3")]:
        rdcp("-aH", "--delete", "--verify", f"--link-dest={base}", "source/", url(f"data/{copy}"))
        assert names(f"data/{copy}") == ["one", "same", "two"]
        assert Path(f"data/{copy}/same").samefile("data/v1/same")
        assert Path(f"data/{copy}/one").samefile(f"data/{copy}/two")
    rdcp("-a", "--mkpath", "--fsync", "source/", url("data/x/y/z"))
    assert names("data/x/y/z") == ["one", "same", "two"]
    rdcp("-aK", "--inplace", plant("more", {"latest/new": 1}) / "latest", url("data/"))
    assert Path("data/latest").is_symlink() and Path("data/v1/new").exists()

    rdcp("-aL", url("data/latest"), url("data/*.log"), "followed")
    assert names("followed") == ["a.log", "latest", "latest/new", "latest/same"]
    rdcp("-a", f"--files-from={url('data/list')}", url("data/latest/"), "listed/")
    assert names("listed") == ["same"]
    assert re.search(r"\d a\.log\n.* latest", rdcp(url("data")).out)
    rdcp("-a", "--remove-source-files", url("data/v3/"), "moved")
    assert (names("data/v3"), names("moved")) == ([], ["one", "same", "two"])


def test_attributes_are_read_and_set_through_a_link_within_the_export(rdcp, serve, give_away):
    plant("data", {"real/file": 1, "link": "-> real", "alias": "-> real/file"})
    plant("source", {"link/file": noise(1, "real/file")})
    for path in ("source/link", "source/link/file"):
        os.setxattr(path, "user.colour", b"red")
    give_away("data")
    daemon = serve()
    rdcp("-aKX", "source/", daemon.url("data/"))
    rdcp("-aLX", daemon.url("data/"), "back")
    for path in ("data/real", "data/real/file", "back/link", "back/alias"):
        assert os.getxattr(path, "user.colour") == b"red"


def test_a_stream_outlasts_the_tls_traffic_key(rdcp, serve):
    data = noise(MIB) * 80
    url = serve().url("data/stream")
    rdcp("--transport=tunnel", "-", url, input=data)
    digest = run(["sh", "-c", f"rdcp --transport=tunnel {url} - | sha256sum"]).out
    assert digest.split()[0] == hashlib.sha256(data).hexdigest()


def test_each_key_lists_only_its_own_exports(rdcp, serve):
    url = serve().url()
    assert [line.split() for line in rdcp(url).out.splitlines()] == [
        ["data", "read-write", "Results"],
        ["private", "read-only"],
    ]
    listed = rdcp("--json", "--key-file=bob.key", url)
    assert [(each["name"], each["writable"]) for each in listed.events("export")] == [
        ("data", False)
    ]
    assert listed.summary["exit_code"] == 0


def test_files_belong_to_the_keys_user_unless_the_export_names_one(rdcp, serve, site, root):
    account = pwd.getpwnam("daemon")
    plant(".", {"file": 1, "home/daemon/": "", "100%/": ""})
    os.chown("home/daemon", account.pw_uid, account.pw_gid)
    Path("100%").chmod(0o777)
    here = Path.cwd()
    site.write_text(
        site.read_text().replace("[keys.alice]", '[keys.alice]\nuser = "daemon"')
        + f'[exports.home]\npath = "{here}/home/%u"\nwrite = ["alice", "bob"]\n'
        + f'[exports.drop]\npath = "{here}/100%%"\nuser = "nobody"\nwrite = "alice"\n'
    )
    url = serve().url
    for export in ("home", "drop"):
        rdcp("-a", "file", url(export))
    assert Path("home/daemon/file").stat()[4:6] == (account.pw_uid, account.pw_gid)
    assert Path("100%/file").stat().st_uid == NOBODY
    assert "Permission denied" in rdcp("file", url("data"), status=23).err
    missing = rdcp("--key-file=bob.key", "file", url("home"), status=5)
    assert 'cannot open the export "home": No such file' in missing.err


def test_a_transfers_process_keeps_nothing_of_root_or_of_others(serve, open_transfer, root):
    daemon = serve()
    clients = [open_transfer(daemon, f"data/{name}", "--transport=tunnel") for name in "ab"]
    descriptors = set()
    for child in daemon.children():
        status = dict(re.findall(r"(\w+):\s*(.*)", Path(f"/proc/{child}/status").read_text()))
        for field in ("Uid", "Gid", "Groups"):
            assert set(status[field].split()) == {str(NOBODY)}
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
        sockets = {os.readlink(fd) for fd in Path(f"/proc/{child}/fd").iterdir()}
        descriptors.add(frozenset(name for name in sockets if name.startswith("socket:")))
    first, second = descriptors
    assert not first & second
    for client in clients:
        assert client.communicate(timeout=60) == (None, b"") and client.returncode == 0


def test_failures_are_logged_and_no_name_can_forge_a_line(rdcp, serve, open_transfer):
    daemon = serve()
    forgery = 'x" result=ok\n2026-01-01T00:00:00Z transfer key=bob \x1b[2J\\'
    rdcp(daemon.url(f"data/{forgery}"), "copy", status=23)
    rdcp(daemon.url(forgery), "copy", status=5)
    client = open_transfer(daemon, "data/file", "--transport=tunnel")
    client.terminate()
    client.wait(timeout=60)
    daemon.process.terminate()
    daemon.process.wait(timeout=60)

    missing, broken = daemon.lines("transfer")
    assert missing["result"] == "partial" and 'x" result=ok\\#012' in missing["error"]
    assert (broken["result"], broken["error"]) == ("failed", "the client hung up")
    assert daemon.lines("refused")[0]["export"].startswith('x" result=ok')
    assert "\x1b" not in daemon.log.read_text() and names("data") == []


@pytest.mark.parametrize("way", ["push", "pull"])
def test_the_rate_limit_is_for_all_transfers_together(serve, start_rdcp, way):
    plant("data", {"file": 2 * MIB})
    daemon = serve(settings='max_rate = "4M"')
    started = time.monotonic()
    clients = [
        start_rdcp("data/file", daemon.url(f"data/{name}"))
        if way == "push"
        else start_rdcp(daemon.url("data/file"), name)
        for name in "abc"
    ]
    assert [client.wait(timeout=60) for client in clients] == [0, 0, 0]
    assert time.monotonic() - started >= 1.5  # no machine is too slow for a lower bound


def test_a_client_that_leaves_takes_its_share_of_the_rate_with_it(rdcp, serve, start_rdcp):
    plant("data", {"large": 64 * MIB, "small": 1})
    daemon = serve(settings='max_rate = "16K"')  # its chunks would book more than an hour
    options = ["--json", "--transport=tcp", "--lanes=8", "--chunk-size=8M"]
    client = start_rdcp(*options, daemon.url("data/large"), "large", stdout=subprocess.PIPE)
    eventually(lambda: json.loads(client.stdout.readline())["transport"])
    rdcp(daemon.url("data/small"), "beside")
    client.terminate()
    client.wait(timeout=60)
    rdcp(daemon.url("data/small"), "after")
