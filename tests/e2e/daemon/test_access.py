"""Who gets in, and what strangers can do."""

import os
import socket
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.daemon import eventually
from support.protocol import Type, connect, job, tls_options
from support.running import run
from support.sshd import unused_port
from support.trees import names, plant


@pytest.fixture(autouse=True)
def file():
    plant(".", {"file": 1})


def test_a_wrong_key_is_refused_and_logged(rdcp, serve):
    daemon = serve()
    for operands in (["file", daemon.url("data")], [daemon.url()]):
        result = rdcp("--key-file=stranger.key", *operands, status=5)
        assert 'does not accept the key "stranger.key"' in result.err and result.out == ""
    eventually(lambda: len(daemon.lines("refused")) == 2)
    assert daemon.lines("refused")[0]["error"] == "the key is unknown"
    assert names("data") == [] and daemon.lines("transfer") == []


@pytest.mark.parametrize(
    "content, mode, message",
    [
        (None, 0, "No such file"),
        (b"ab" * 32, 0o640, "others have access to it"),
        (b"ab" * 32, 0o604, "chmod 600"),
        (b"", 0o600, "64 hexadecimal digits"),
        (b"ab" * 31, 0o600, "64 hexadecimal digits"),
        (b"ab" * 33, 0o600, "64 hexadecimal digits"),
        (b"secret-word" + b"a" * 53, 0o600, "64 hexadecimal digits"),
        (("ab" * 32).encode("utf-16"), 0o600, "UTF-16"),
        (b"ab" * 4000, 0o600, "longer than 1 KiB"),
    ],
    ids=range(9),
)
def test_a_bad_key_file_is_refused_by_both_programs(rdcp, serve, site, content, mode, message):
    url = serve().url("data")
    key = Path("alice.key")
    key.unlink()
    if content is not None:
        key.write_bytes(content)
        key.chmod(mode)
    check = run(["rdcpd", "--check", f"--config={site}"], status=1)
    for errors in (rdcp("file", url, status=5).err, check.err):
        assert message in errors and "alice.key" in errors and "secret-word" not in errors


def test_a_key_survives_an_editor(rdcp, serve):
    url = serve().url("data")
    key = Path("alice.key")
    key.write_bytes(b"\xef\xbb\xbf " + key.read_bytes().upper().strip() + b"\r\n\r\n")
    rdcp("file", url)
    assert names("data") == ["file"]


def test_a_key_gets_only_the_access_that_it_is_given(rdcp, serve, give_away):
    give_away(plant("data", {"kept": 1}))
    url = serve().url
    bob = "--key-file=bob.key"
    for arguments in (
        [bob, "file", url("data")],
        [bob, "-n", "file", url("data")],
        [bob, "--remove-source-files", url("data/kept"), "copy"],
        ["file", url("private")],
    ):
        assert "read-only for this key" in rdcp(*arguments, status=5).err
    hidden, absent = (rdcp(bob, url(f"{name}/"), "copy", status=5) for name in ("private", "none"))
    assert hidden.err == absent.err.replace("none", "private")
    rdcp(bob, url("data/kept"), "copy")
    assert (names("data"), names("private")) == (["kept"], [])


@pytest.mark.parametrize(
    "writes, assigned, message",
    [
        (False, job(sends=False), b"read-only"),
        (False, job(sends=True, remove_source_files=True), b"read-only"),
        (True, job(sends=True, pipe=(1, 0)), b"own standard input"),
        (True, job(sends=False, pipe=(0, 1)), b"own standard input"),
    ],
    ids=["stores", "removes", "reads standard input", "writes standard output"],
)
def test_a_job_may_not_do_more_than_was_opened(serve, writes, assigned, message):
    with connect(serve().address, Path("alice.key")) as client:
        client.start("data", writes, ["."], assigned)
        assert message in client.await_frame(Type.FAILURE)


def test_the_channel_is_tls_13_with_an_ephemeral_key_and_nothing_less(serve):
    command = ["openssl", "s_client", "-connect", serve().address]
    key = tls_options(Path("alice.key"))
    # Even a client that would do without the key exchange gets it.
    shown = run([*command, *key, "-allow_no_dhe_kex"]).out
    assert "Reused, TLSv1.3" in shown and "Server Temp Key" in shown
    false_key = ["-psk", "ab" * 32, *key[2:]]
    for options in ([], false_key, [*key, "-tls1_2"], ["-cipher", "aNULL:@SECLEVEL=0", "-tls1_2"]):
        assert "alert" in run([*command, *options], status=1).err


def test_a_server_with_a_certificate_in_place_of_the_key_is_told_nothing(rdcp):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout tls.pem -out tls.pem"
    run(["openssl", *request.split()])
    address = f"127.0.0.1:{unused_port()}"
    command = f"timeout 60 openssl s_server -cert tls.pem -naccept 1 -accept {address}".split()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as server:
        while server.stdout.readline() not in (b"ACCEPT\n", b""):
            pass
        result = rdcp("file", f"rdcp://{address}/secret-name", status=2)
        assert b"secret-name" not in server.stdout.read()
    assert "certificate verify failed" in result.err


def test_no_daemon_another_program_and_silence_each_have_their_message(rdcp):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"rdcp://127.0.0.1:{listener.getsockname()[1]}/data"
        assert "Connection refused" in rdcp("file", url, status=10).err
        listener.listen()
        listener.settimeout(60)

        def answer():
            with listener.accept()[0] as connection:
                connection.sendall(b"@RSYNCD: 31.0\n")
                connection.recv(4096)

        thread = threading.Thread(target=answer)
        thread.start()
        assert "check that it is rdcpd" in rdcp("file", url, status=2).err
        thread.join()
        assert "nothing answered" in rdcp("--timeout=1", "file", url, status=30).err


@pytest.mark.parametrize("first_words", [b"", b"\x16\x03\x01"], ids=["silent", "stalled"])
def test_idle_strangers_get_no_process_and_keep_nobody_out(rdcp, serve, first_words):
    daemon = serve(settings="max_connections = 1", under=["prlimit", "--nofile=128"])
    with ExitStack() as stack:
        for _ in range(400):
            stranger = socket.create_connection(("127.0.0.1", daemon.port), timeout=60)
            stack.enter_context(stranger).sendall(first_words)
        rdcp("file", daemon.url("data"))
        status = Path(f"/proc/{daemon.process.pid}/status").read_text().split()
        assert [status[status.index(name) + 1] for name in ("VmLck:", "VmPin:")] == ["0", "0"]
        assert daemon.children() == []
    assert names("data") == ["file"]


def test_strangers_cannot_fill_the_log(rdcp, serve):
    daemon = serve()
    for _ in range(200):
        with socket.create_connection(("127.0.0.1", daemon.port), timeout=60) as stranger:
            stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
    rdcp("file", daemon.url("data"))
    assert 0 < len(daemon.lines("refused")) < 100


@pytest.mark.parametrize("whose", ["its", "this key's"])
def test_connections_past_a_limit_are_refused_until_one_ends(
    rdcp, serve, site, open_transfer, whose
):
    limit = "max_connections = 1\n"
    if whose != "its":
        site.write_text(site.read_text().replace("[keys.alice]\n", "[keys.alice]\n" + limit))
    daemon = serve(settings=limit if whose == "its" else "")
    client = open_transfer(daemon, "data/first")
    assert f"{whose} max_connections, 1," in rdcp("file", daemon.url("data"), status=5).err
    rdcp("--key-file=bob.key", daemon.url("data"), status=5 if whose == "its" else 0)
    client.communicate(timeout=60)
    rdcp("file", daemon.url("data"))
    assert names("data") == ["file", "first"]


@pytest.mark.parametrize(
    "operands, message",
    [
        (["file", "rdcp://127.0.0.1/"], "names no export"),
        (["rdcp://127.0.0.1", "copy"], "names no export"),
        (["file", "rdcp://127.0.0.1//data"], "its export is empty"),
        (["file", "rdcp:///data"], "its host is empty"),
        (["file", "rdcp://me@127.0.0.1/data"], "no user name"),
        (["file", "rdcp://127.0.0.1:65536/data"], "its port"),
        (["file", "rdcp://127.0.0.1:/data"], "its port"),
        (["file", "rdcp://::1/data"], "in brackets"),
        (["rdcp://127.0.0.1/a/x", "rdcp://127.0.0.1/b/x", "copy"], "in one export"),
        (["file", "localhost::data"], "rdcp://host/export/path"),
    ],
)
def test_a_bad_operand_is_refused_before_anything_is_dialled(rdcp, operands, message):
    assert message in rdcp(*operands, status=1).err


def test_each_of_two_daemons_may_have_its_own_key(rdcp, serve, give_away):
    give_away(plant("other", {"file": "text", "list": "file"}))
    user = ["--user=nobody"] * (os.geteuid() == 0)
    first = serve("--export=e=other", "--key-file=stranger.key", "--listen=127.0.0.1:0", *user)
    operands = [f"--files-from={first.url('e/list')}", first.url("e/"), serve().url("data/")]
    rdcp(*operands, status=5)
    rdcp("--source-key-file=stranger.key", *operands)
    assert Path("data/file").read_text() == "text"
    rdcp("--key-file=stranger.key", "--dest-key-file=alice.key", *operands)
