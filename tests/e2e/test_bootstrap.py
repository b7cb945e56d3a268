"""A host that has no fitting rdcp is given the client's."""

import hashlib
import os
import shutil
import stat
import time
from pathlib import Path

import pytest
from support.trees import MIB, names, plant, snapshot

NOTICE = "put a copy of rdcp in"
# Stands in for ssh. Each login has mounts of its own, in which no temporary directory is shared
# with other tests. `before` is run first, and `filter` stands between the client and the host.
LOGIN = """#!/bin/sh
[ -n "$inside" ] || inside=1 exec unshare --map-root-user --mount "$0" "$@"
echo "$1" >>logins
shift
mount --bind var-tmp /var/tmp
mount --bind shm /dev/shm
export HOME=$PWD/home TMPDIR=$PWD/tmp PATH=$PWD/path:/usr/bin:/bin
{before}
{run}
"""
CACHE = Path("home/.cache/rdcp")


@pytest.fixture(autouse=True)
def far(isolated, scratch, monkeypatch):
    """Sets the login up."""
    plant(".", {f"{name}/": "" for name in ("home", "tmp", "var-tmp", "shm", "path")})
    plant("source", {"large": 2 * MIB, "a/small": "text"})
    monkeypatch.setenv("RDCP_RSH", f"{scratch}/login")

    def set_up(before="", shell="sh", run=None):
        script("login", LOGIN.format(before=before, run=run or f'exec {shell} -c "$*"'))

    set_up()
    return set_up


@pytest.fixture
def digest(programs):
    return hashlib.sha256((programs / "rdcp").read_bytes()).hexdigest()


@pytest.fixture
def push(rdcp):
    def copy(*options, **more):
        shutil.rmtree("copy", ignore_errors=True)
        result = rdcp("-a", *options, "source/", "localhost:copy", **more)
        assert result.status != 0 or snapshot("copy") == snapshot("source")
        return result

    return copy


def script(path, text):
    Path(path).write_text(text)
    Path(path).chmod(0o755)


def test_it_is_put_there_once_through_the_same_login(push, digest):
    assert push().err.count(NOTICE) == 1 and Path("logins").read_text() == "localhost\n"
    assert os.listdir(CACHE) == [digest]
    assert hashlib.sha256((CACHE / digest / "bin/rdcp").read_bytes()).hexdigest() == digest
    assert {stat.S_IMODE(path.stat().st_mode) for path in [CACHE, *CACHE.rglob("*")]} == {0o700}
    assert NOTICE not in push().err


@pytest.mark.parametrize("shell", ["bash", "zsh", "tcsh", "bsd-csh", "fish"])
def test_any_login_shell_will_do(push, far, shell):
    far(shell=shell)
    assert NOTICE in push().err and NOTICE not in push().err


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/busybox"])
def test_any_sh_will_do(push, far, shell):
    far(f"mount --bind {shell} $(realpath /bin/sh)")
    assert NOTICE in push().err and NOTICE not in push().err


def test_a_wrapper_may_run_the_words_without_a_shell(push, far):
    far(run='exec "$@"')
    assert NOTICE in push().err and NOTICE not in push().err


def test_the_command_may_pass_through_two_logins(push, far):
    plant(".", {"gateway": 'exec tcsh -c "$*"'})
    far(run='exec sh -c "sh gateway $*"')
    assert NOTICE in push().err


def test_a_forced_command_still_works(push, far, programs):
    far(run=f"exec {programs}/rdcp --server")
    assert NOTICE not in push().err


def test_it_works_through_a_real_sshd(push, ssh):
    without = f'exec {ssh} "$1" "cd $PWD; export HOME=$PWD/home PATH=/usr/bin:/bin; $2 $3 $4 $5"'
    script("login", f"#!/bin/sh\n{without}\n")
    assert NOTICE in push().err and NOTICE not in push().err


def test_a_terminal_or_a_bare_host_fails_at_once(push, far, ssh):
    assert "add -T" in push("-e", f"{ssh} -tt", "--timeout=20", status=5).err
    far("PATH=/none", shell="/bin/sh")
    assert "it has no rdcp" in push("--timeout=20", status=5).err


def test_the_remote_end_keeps_the_users_umask(rdcp, far):
    far("umask 027")
    rdcp("source/a/small", "localhost:copy")
    assert stat.S_IMODE(Path("copy").stat().st_mode) == 0o640


@pytest.mark.parametrize("where", ["on the PATH", "in the cache"])
def test_one_that_is_there_costs_no_round_trip(push, far, programs, where):
    Path("path/rdcp").symlink_to(programs / "rdcp") if where == "on the PATH" else push()
    far(run='sh -c "$*" | tee answers')
    push()
    assert Path("answers").read_bytes().startswith(b"\x7frdcp\r\n")
    assert CACHE.exists() == (where == "in the cache")


def test_one_of_another_protocol_is_passed_over(push):
    script("path/rdcp", '#!/bin/sh\necho "$1" >>asked; echo "rdcp 1.1.0, protocol 1"\n')
    assert NOTICE in push().err and Path("asked").read_text() == "--version\n"


def test_hosts_that_share_a_home_all_start_from_one_copy(rdcp, far, digest):
    hosts = [f"127.0.0.{number}" for number in range(1, 13)]
    result = rdcp("-a", "--movers=" + ",".join(hosts), "source/", "copy")
    assert result.err.count(NOTICE) == 1 and "left out" not in result.err
    assert snapshot("copy") == snapshot("source") and os.listdir(CACHE) == [digest]
    assert names("tmp") == []


@pytest.mark.parametrize("options", ["size=256K", "noexec", "ro"])
def test_a_home_that_cannot_hold_it_is_left_clean(push, far, digest, options):
    far(f"mount -t tmpfs -o {options} none home", run='sh -c "$*"; find home -type f >left')
    assert f"tmp/rdcp-0/{digest}" in push().err and Path("left").read_text() == ""
    assert NOTICE not in push().err


def test_a_directory_that_another_user_could_change_is_not_used(push, far, digest):
    far("mount -t tmpfs -o ro none home")
    plant("planted", {f"{digest}/bin/": ""})
    script(f"planted/{digest}/bin/rdcp", "#!/bin/sh\ntouch ran\n")
    Path("tmp/rdcp-0").symlink_to("../planted")
    assert f"/var/tmp/rdcp-0/{digest}" in push().err and not Path("ran").exists()


def test_with_no_room_anywhere_it_says_so(push, far):
    far("for top in home tmp /var/tmp /dev/shm; do mount -t tmpfs -o size=64K none $top; done")
    errors = push(status=5).err
    assert "No space left" in errors and "set TMPDIR" in errors


def test_a_damaged_copy_is_replaced(push, digest):
    push()
    os.truncate(CACHE / digest / "bin/rdcp", 0)
    assert NOTICE in push().err and NOTICE not in push().err


def test_a_broken_upload_leaves_nothing(push, far):
    far(run='dd bs=4096 count=50 status=none | sh -c "$*"')
    assert "did not arrive there whole" in push("--timeout=20", status=5).err
    assert [path for path in Path().rglob("new.*")] == [] and os.listdir(CACHE) == []


def test_copies_that_are_out_of_use_are_cleared_out(push, digest):
    days = {"a" * 64: 8, "b" * 64: 5, "new.old": 1, "new.busy": 0, "notes": 100}
    for name, age in days.items():
        plant(CACHE / name, {"bin/rdcp": ""})
        os.utime(CACHE / name, (0, time.time() - age * 86400))
    push()
    assert set(os.listdir(CACHE)) == {digest, "b" * 64, "new.busy", "notes"}
    os.utime(CACHE / digest, (0, 0))
    push()
    assert (CACHE / digest).stat().st_mtime > 0


@pytest.mark.parametrize("option", ["--no-bootstrap", "--rdcp-path=rdcp"])
def test_an_option_turns_it_off(push, option):
    assert "not installed there" in push(option, status=5).err and names("home") == []


@pytest.mark.parametrize("side", ["near", "far"])
def test_a_site_turns_it_off(push, far, isolated, side):
    plant("etc", {"rdcp/rdcp.toml": "bootstrap = false # by policy\n"})
    mounting = "mount -t overlay -o lowerdir=etc:/etc none /etc"
    far(mounting if side == "far" else "")
    errors = push(under=isolated(mounting) if side == "near" else [], status=5).err
    assert ("forbids" if side == "far" else "not installed there") in errors
    assert names("home") == []


def test_another_architecture_is_named_before_anything_is_sent(push):
    script("path/uname", "#!/bin/sh\necho Linux riscv64\n")
    errors = push(status=5).err
    assert "that host is Linux riscv64" in errors and "portable release" in errors
    assert names("home") == []


def test_a_library_that_the_host_lacks_is_named(push, far, programs):
    if (programs.parent / "lib").exists():
        pytest.skip("the portable release needs no library")
    far("mount --bind /dev/null /usr/lib/*/liburing.so.2")
    errors = push(status=5).err
    assert "cannot run there" in errors and "liburing.so.2" in errors and "portable" in errors
    assert os.listdir(CACHE) == []
