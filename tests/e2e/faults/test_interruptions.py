"""Lost connections, stopped peers, Ctrl-C and kill -9."""

import os
import random
import re
import signal
import socket
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.daemon import eventually
from support.processes import connections_of, deafen, living
from support.running import run
from support.sshd import unused_port
from support.trees import MIB, names, noise, plant, snapshot, visible

from .conftest import Far

each_way = pytest.mark.parametrize("way", ["push", "pull"])


@pytest.fixture(autouse=True)
def source(data, give_away):
    give_away(plant(data / "source", {"large": 12 * MIB, "a": 1, "b": 2}))


def kill_far_end(copy, far, how=signal.SIGKILL):
    (pid,) = far.processes(copy.process)
    os.kill(pid, how)
    return pid


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@each_way
def test_a_far_end_that_is_killed_is_started_again_and_the_copy_resumed(under_way, far, way):
    copy = under_way("-a", "--transport=tcp", *far.route(way, "source/", "copy"))
    copy.wait_for_bytes(MIB, files=2)
    kill_far_end(copy, far)
    result = copy.result()
    assert result.status == 0 and "reconnecting in 1 s, try 1 of 2" in result.err
    assert snapshot("data/copy") == snapshot("data/source")
    summary = result.summary
    assert (summary["files_copied"], summary["files_skipped"]) == (3, 0)
    assert summary["bytes_resumed"] > 0 and result.events("error") == []


@pytest.mark.parametrize("fault", [deafen, lambda control: control.shutdown(socket.SHUT_RDWR)])
def test_a_control_channel_that_breaks_or_falls_silent_is_made_again(under_way, serve, fault):
    daemon = serve()
    copy = under_way("-a", "--timeout=10", "data/source/", daemon.url("data/copy"))
    for connection in connections_of(copy.process.pid):
        if connection.getpeername()[1] == daemon.port:
            fault(connection)
    assert copy.result().status == 0
    assert snapshot("data/copy") == snapshot("data/source")


def test_small_files_do_not_wait_for_a_large_one_on_a_slow_link(under_way):
    plant("data/source", {f"below/{n}/file": 1 for n in range(30)})
    copy = under_way("-a", "--lanes=1", "data/source/", "localhost:data/copy", rate="256K")
    copy.wait_for_bytes(files=32)
    assert not Path("data/copy/large").exists()


def test_a_copy_outlasts_a_restart_of_the_daemon(under_way, serve, site):
    options = [f"--config={site}", f"--listen=127.0.0.1:{unused_port()}"]
    daemon = serve(*options)
    copy = under_way("-a", "--retries=3", "data/source/", daemon.url("data/copy"))
    daemon.process.send_signal(signal.SIGINT)
    while b"Connection refused" not in (line := copy.process.stderr.readline()):
        assert line
    serve(*options)
    assert copy.result().status == 0
    assert snapshot("data/copy") == snapshot("data/source")


def test_when_no_try_succeeds_the_status_is_that_of_the_loss(rdcp):
    plant(".", {"once": '#!/bin/sh\nrm once; exec meddle.py 100 hang-up "$@"'})
    os.chmod("once", 0o755)
    options = ["-a", "--retries=1", "--transport=tunnel", "-e", "./once"]
    errors = rdcp(*options, "data/source/", "localhost:copy", status=12).err
    assert "try 1 of 1" in errors and 'cannot run "./once"' in errors


@pytest.mark.parametrize(
    "options, advice",
    [
        ("--remove-source-files --delete", "WITHOUT --delete"),
        ("--remove-source-files data/source/a", "sources that are left"),
        ("--remove-source-files --ignore-existing", "take no account"),
        ("--inplace -u", "half written"),
        ("--inplace --modify-window=5", "half written"),
        ("--inplace --modify-window=0", "half written"),
    ],
)
def test_a_copy_that_would_mean_something_else_is_not_tried_again(rdcp, options, advice):
    broken = ["-a", "--transport=tunnel", "-e", "meddle.py 100 hang-up"]
    errors = rdcp(*broken, *options.split(), "data/source/", "localhost:copy", status=12).err
    assert "not reconnecting: " in errors and advice in errors and "finish the job" not in errors


def test_ctrl_c_does_not_advise_a_second_run_that_would_delete_what_was_moved(under_way):
    copy = under_way("-a", "--remove-source-files", "--delete", "data/source/", "copy")
    copy.process.send_signal(signal.SIGINT)
    assert "interrupted (finish it WITHOUT --delete" in copy.result().err


@pytest.mark.parametrize("source_stays", [True, False])
def test_a_move_is_resumed_unless_its_source_has_disappeared(under_way, far, source_stays):
    """A file is counted before its source goes, however soon after that the far end dies."""
    for name in "ab":
        os.renames(f"data/source/{name}", f"data/source/first/{name}")
    copy = under_way("-a", "--remove-source-files", "data/source", far.operand("copy"), rate="600K")
    eventually(lambda: names("data/source/first") == [])
    if not source_stays:
        os.rename("data/source", "unmounted")
    kill_far_end(copy, far)
    summary = copy.result().summary
    if source_stays:
        assert (summary["exit_code"], summary["files_copied"]) == (0, 3)
        assert names("data/source") == ["first"]
    else:
        assert summary["exit_code"] == 23 and Path("unmounted/large").exists()


@each_way
@pytest.mark.parametrize("swapped", ["source", "copy"])
def test_a_retry_leaves_a_bare_mount_point_alone(under_way, far, give_away, way, swapped):
    give_away(plant("data/copy", {"a": 1}), plant("bare", {}))
    copy = under_way("-a", "--delete", *far.route(way, "source/", "copy"), rate="600K")
    with stopped(copy.process):
        kill_far_end(copy, far)
        os.rename(f"data/{swapped}", "unmounted")
        os.rename("bare", f"data/{swapped}")
    result = copy.result()
    assert result.status == 23 and "no longer the directory that it was" in result.err
    assert names(f"data/{swapped}") == [] and Path("data/copy/a").exists() == (swapped == "source")


@pytest.mark.parametrize(
    "arguments, meanwhile, status",
    [
        ("--remove-source-files source/large :copy/large", "mv copy away; mkdir copy", 23),
        ("--files-from=list :source copy", "mv source away; mkdir source; touch source/large", 23),
        ("--delete :source/ copy", "mv source/* .; rmdir source; mkdir source", 23),
        (":source/* copy", "mkdir source/new", 0),
        ("--ignore-missing-args :source/large copy/", "rm source/large", 0),
    ],
)
def test_a_retry_tells_another_tree_from_a_changed_one(
    under_way, monkeypatch, arguments, meanwhile, status
):
    monkeypatch.chdir("data")
    plant(".", {"copy/": "", "list": "large"})
    os.truncate("source/large", 6 * MIB)
    copy = under_way("-a", *arguments.replace(":", "localhost:").split(), rate="600K")
    with stopped(copy.process):
        kill_far_end(copy, Far(None))
        run(["sh", "-ec", meanwhile])
    result = copy.result()
    assert (result.status, "not resuming" in result.err) == (status, status == 23), result.err


def test_a_retry_does_not_forget_a_file_that_failed(under_way):
    plant("data/copy", {"a/in the way": 1})
    copy = under_way("-a", "data/source/", "localhost:data/copy")
    assert b"cannot replace directory" in copy.process.stderr.readline()
    os.remove("data/source/a")
    kill_far_end(copy, Far(None))
    result = copy.result()
    assert result.status == 23 and "reconnecting" in result.err
    assert Path("data/copy/large").read_bytes() == Path("data/source/large").read_bytes()


def test_one_empty_directory_is_not_tried_again_once_it_has_been_seen(rdcp):
    """It would become the destination the first time, and go inside it the second. The first
    connection ends with the greeting, and the second once the source is announced."""
    shell = (
        '#!/bin/sh\nshift; test -e tried && exec cut.py 32 "$@"; touch tried; exec cut.py 1 "$@"'
    )
    plant(".", {"empty/": "", "shell": shell})
    os.chmod("shell", 0o755)
    errors = rdcp("-a", "-e", "./shell", "localhost:empty", "copy", status=12).err
    assert "try 1 of 2" in errors and "not reconnecting" in errors and "try 2" not in errors


def test_delayed_updates_are_resumed_and_counted_once(under_way, far):
    copy = under_way("-a", "--delay-updates", *far.route("pull", "source/", "copy"))
    copy.wait_for_bytes(MIB)
    kill_far_end(copy, far)
    summary = copy.result().summary
    assert summary["files_copied"] == 3 and summary["bytes_resumed"] > 0
    assert snapshot("data/copy") == snapshot("data/source")


def test_max_delete_holds_over_all_tries(under_way, far, give_away):
    give_away(plant("data/copy", {f"extra{n}": 1 for n in range(5)}))
    copy = under_way("-a", "--delete", "--max-delete=2", *far.route("push", "source/", "copy"))
    kill_far_end(copy, far)
    assert copy.result().summary["files_deleted"] == 2
    assert (copy.process.returncode, len(names("data/copy"))) == (25, 3 + 3)


@each_way
def test_a_stopped_peer_is_given_up_and_leaves_no_process(under_way, far, way):
    options = ["-a", "--timeout=6", "--retries=0"]
    copy = under_way(*options, *far.route(way, "source/", "copy"), rate="1M")
    frozen = kill_far_end(copy, far, signal.SIGSTOP)
    try:
        assert copy.result().status == 30
    finally:
        with suppress(ProcessLookupError):
            os.kill(frozen, signal.SIGCONT)
    eventually(lambda: far.processes(copy.process) == [])


@pytest.mark.parametrize("peer", [signal.SIGCONT, signal.SIGSTOP], ids=["working", "stopped"])
def test_ctrl_c_waits_for_nobody_and_says_how_to_resume(under_way, far, peer):
    copy = under_way("-a", "--timeout=0", *far.route("push", "source/", "copy"), rate="128K")
    frozen = kill_far_end(copy, far, peer)
    copy.process.send_signal(signal.SIGINT)
    try:
        result = copy.result()
    finally:
        with suppress(ProcessLookupError):
            os.kill(frozen, signal.SIGCONT)
    assert result.status == 20 and "the same command will finish the job" in result.err
    eventually(lambda: far.processes(copy.process) == [])


def test_no_process_outlives_a_client_that_is_killed_behind_real_ssh(under_way, ssh):
    path = f"--rdcp-path=echo $$ >{Path.cwd()}/pid; exec rdcp"
    copy = under_way(
        "-a", "-e", ssh, path, "--timeout=0", "data/source/", f"localhost:{Path.cwd()}/copy"
    )
    assert living("--pidfile", "pid")
    copy.process.kill()
    eventually(lambda: not living("--pidfile", "pid") + living("--session", str(copy.process.pid)))


@each_way
def test_a_file_that_was_nearly_there_costs_only_the_rest(rdcp, under_way, far, way):
    size = 6 * MIB
    os.truncate("data/source/large", size)
    operands = far.route(way, "source/large", "copy")
    copy = under_way("--transport=tcp", *operands, rate="600K")
    copy.wait_for_bytes(size * 8 // 10)
    for pid in [copy.process.pid, *far.processes(copy.process)]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: far.processes(copy.process) == [] and copy.process.poll())
    there = copy.bytes_done
    summary = rdcp("--json", *operands).summary
    assert summary["bytes_sent"] <= size - there
    assert Path("data/copy").read_bytes() == Path("data/source/large").read_bytes()


LOST_PEER = "connection closed|Connection reset|Broken pipe|did not start|hung up|lane"


def test_200_kills_at_random_moments_tear_no_file(rdcp, start_rdcp, far, give_away, share):
    sizes = {"large": 3 * MIB, "medium": MIB + 1, **{f"dir/{n}": n * 999 for n in range(20)}}
    held = {name: set() for name in sizes}
    choose = random.Random(0)

    def change_source(version):
        for name, size in sizes.items():
            if version == 0 or choose.random() < 0.5:
                content = noise(size, (name, version))
                Path("data/tree", name).write_bytes(content)
                held[name].add(hash(content))

    def command():
        way, transport = choose.choice(["push", "pull"]), choose.choice(["tcp", "tunnel"])
        return ["-a", "--retries=0", f"--transport={transport}", *far.route(way, "tree/", "copy")]

    give_away(plant("data/tree", sizes))
    change_source(0)
    started = time.monotonic()
    rdcp(*command())
    span = time.monotonic() - started

    kills = 0
    while kills < share(200):
        change_source(kills + choose.random())
        client = start_rdcp(*command(), start_new_session=True)
        time.sleep(choose.uniform(0, span))
        victims = choose.choice([[client.pid], None]) or far.processes(client)
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        errors = client.communicate(timeout=60)[1].decode()
        finished = client.returncode == 0
        # Any other failure is the product's own, such as one that an earlier kill has caused.
        of_a_kill = [-signal.SIGKILL] if victims == [client.pid] else [5, 10, 12] * bool(victims)
        assert finished or client.returncode in of_a_kill, errors
        assert finished or client.returncode < 0 or re.search(LOST_PEER, errors), errors
        kills += not finished
        span *= 0.95 if finished else 1.02
        eventually(lambda: far.processes(client) == [])
        for name in sizes:
            content = Path("data/copy", name).read_bytes()
            assert hash(content) in held[name], f"{name} is torn"
            assert not finished or content == Path("data/tree", name).read_bytes()
        give_away("data/copy")  # a pull that is run by root leaves root's partial files
    rdcp(*command())
    assert snapshot("data/copy") == snapshot("data/tree") and names("data/copy") == visible(
        "data/copy"
    )
