"""Nothing leads out of an export. What lies outside belongs to the export's own user, so that only
rdcpd stands in the way; and it is refused the calls that Linux 4.18 lacks, Landlock among them, so
that only its own checks do."""

import ctypes
import os
import stat
import threading
from pathlib import Path

import pytest
from support.daemon import eventually
from support.protocol import Type, connect, job
from support.running import OLD_KERNEL
from support.trees import MIB, names, plant, snapshot

SECRET = "the secret"


@pytest.fixture
def daemon(serve, give_away, scratch):
    """Fails the test if anything outside has changed, or was copied."""
    plant("outside", {"hidden": SECRET, "inner/hidden": SECRET})
    os.setxattr("outside/hidden", "user.note", SECRET.encode())
    links = {"up": "..", "out": "../outside", "file": "../outside/hidden", "new": "../outside/new"}
    links |= {"absolute": f"{scratch}/outside", "chain": "out", "a/b/deep": "../../../outside"}
    plant("data", {name: f"-> {target}" for name, target in links.items()})
    plant("source", {"hidden": "overwritten", "out/hidden": "overwritten", "file": "overwritten"})
    give_away("outside", "data", "source")
    Path("copy").mkdir()
    before = snapshot("outside")

    started = serve(under=OLD_KERNEL)
    assert started.lines("started")[0]["landlock"] == "no"
    around = [*names("."), "log1"]
    yield started
    assert snapshot("outside") == before
    assert [name for name in names(".") if name not in around and "/" not in name] == []
    copied = [path for top in ("copy", "data") for path in Path(top).rglob("*")]
    for path in (path for path in copied if stat.S_ISREG(path.lstat().st_mode)):
        assert SECRET not in path.read_text() or path.samefile("outside/hidden"), path


WAYS_OUT = ["..", "../outside", "a/../../outside", "up", "out", "absolute", "chain", "a/b/deep"]


def test_no_path_reads_outside(rdcp, daemon):
    for way in WAYS_OUT:
        url = daemon.url(f"data/{way}")
        for arguments in (["-a", f"{url}/"], ["-aL", url], ["-a", f"{url}/hidden"]):
            assert "leads out of the export" in rdcp(*arguments, "copy", status=23).err
        rdcp("-a", "--files-from=-", url, "copy", input=b"hidden", status=3)
        for arguments in ([f"{url}/"], [f"{url}/*"], [f"{url}/hidden", "-"]):
            result = rdcp(*arguments, status=23)
            assert result.out == "" and "inner" not in result.err
    assert names("copy") == []


def test_no_option_or_pattern_reads_outside(rdcp, daemon):
    url = daemon.url("data")
    assert "leads out" in rdcp("-aLX", url, "copy", status=23).err
    assert "leads out" in rdcp(f"{url}/file", "-", status=23).err
    for pattern in ("*/hidden", ".*/outside/hidden", "*/*/hid*", "~/", "~root/"):
        rdcp("-a", f"{url}/{pattern}", "copy", status=23)
        rdcp("-aR", f"{url}/{pattern}", "copy", status=23)
    rdcp("-a", "--files-from=-", url, "copy", input=b"out/hidden\nout/\n", status=23)
    rdcp("-aL", "--remove-source-files", f"{url}/file", "copy", status=23)
    assert names("copy") == ["a", "a/b"]


def test_no_path_writes_outside(rdcp, daemon):
    for way in WAYS_OUT:
        url = daemon.url(f"data/{way}")
        for arguments in (
            ["-a", "--delete", "source/", url],
            ["-a", "--delete-before", "source/", f"{url}/"],
            ["-a", "source/", f"{url}/new"],
            ["-a", "--mkpath", "source/", f"{url}/new/er"],
            ["--inplace", "source/hidden", f"{url}/hidden"],
            ["-", f"{url}/hidden"],
        ):
            assert "leads out of the export" in rdcp(*arguments, status=3).err
    for link in ("file", "new"):
        rdcp("--inplace", "source/hidden", daemon.url(f"data/{link}"), status=3)
    rdcp("-a", "--mkpath", "source/", daemon.url("data/made/../../new/er"), status=11)


@pytest.mark.parametrize("options", ["-a", "-aK --delete", "-aKX --inplace", "-ac --verify"])
def test_links_that_lead_out_are_replaced_and_not_written_through(rdcp, daemon, options):
    rdcp(*options.split(), "source/", daemon.url("data"))
    assert Path("data/out/hidden").read_text() == Path("data/file").read_text() == "overwritten"


def test_link_dest_finds_nothing_outside(rdcp, daemon, scratch):
    plant("source", {"hidden": "x" * len(SECRET)})
    for number, base in enumerate(["../../outside", "../out", f"{scratch}/outside", "/outside"]):
        url = daemon.url(f"data/{number}")
        result = rdcp("-r", "--size-only", f"--link-dest={base}", "source/", url)
        assert "cannot use --link-dest" in result.err
    assert Path("outside/hidden").stat().st_nlink == 1


@pytest.mark.parametrize("options", ["-a --inplace", "-a --size-only --chmod=777", "-aX"])
def test_a_hard_link_to_a_file_outside_is_replaced_and_not_changed(rdcp, daemon, options):
    plant("source", {"hidden": "x" * len(SECRET)})
    os.link("outside/hidden", "data/hidden")
    rdcp(
        *options.split(), *(["-I"] if "--inplace" in options else []), "source/", daemon.url("data")
    )
    assert Path("data/hidden").read_text() == "x" * len(SECRET)


def test_nothing_is_made_set_id_and_no_special_file_is_opened(rdcp, daemon):
    Path("source/hidden").chmod(0o6755)
    Path("source/out").chmod(0o2755)
    rdcp("-a", "source/", daemon.url("data"))
    assert [Path(f"data/{name}").stat().st_mode & 0o7777 for name in ("hidden", "out")] == [
        0o755,
        0o2755,
    ]
    Path("data/hidden").chmod(0o4755)
    rdcp("-I", "source/hidden", daemon.url("data"))
    assert Path("data/hidden").stat().st_mode & 0o7777 == 0o755

    os.mkfifo("data/fifo")
    assert "only regular files" in rdcp(daemon.url("data/fifo"), "-", status=23).err
    assert "only to regular files" in rdcp("-", daemon.url("data/fifo"), status=3).err


def test_a_directory_that_keeps_trading_places_with_a_link_leads_nowhere(rdcp, daemon, give_away):
    entries = {f"race/{index}/hidden": "inside" for index in range(20)}
    give_away(plant("data", {"race/hidden": "inside", "race/inner/": "", **entries}))
    plant("source", {"race/hidden": "overwritten", "race/inner/new": 1, **entries})
    libc, here, exchange = ctypes.CDLL(None), -100, 2
    stop = threading.Event()
    swaps = []

    def swap():
        while not stop.is_set():
            swaps.append(libc.renameat2(here, b"data/race", here, b"data/out", exchange))

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        for _ in range(5):
            for way in ("", "race/"):
                rdcp("-rLI", daemon.url(f"data/{way}"), "copy", status=None)
                options = ["-aKI", "--existing", "--inplace", "--chmod=777"]
                rdcp(*options, f"source/{way}", daemon.url(f"data/{way}"), status=None)
    finally:
        stop.set()
        thread.join()
    assert swaps.count(0) > 100


@pytest.mark.parametrize("named", ["directly", "by a link of root's", "by --export"])
def test_a_client_cannot_move_an_export_by_replacing_its_directory(
    rdcp, daemon, serve, site, give_away, root, named
):
    give_away(plant("data", {"public/file": "public"}))
    path = Path("data/public" if named == "directly" else "copy/link").absolute()
    Path("copy/link").symlink_to("../data/public")
    with site.open("a") as file:
        file.write(f'[exports.public]\npath = "{path}"\nread = "alice"\n')
    if named == "by --export":
        options = ["--key-file=alice.key", "--writable", "--user=nobody", "--listen=127.0.0.1:0"]
        daemon = serve("--export=data=data", "--export=public=data/public", *options)
    daemon.reload()
    rdcp(daemon.url("public/file"), "copy")
    link = plant("source", {"public": "-> ../outside"}) / "public"
    rdcp("-a", "--delete", link, daemon.url("data"))
    daemon.reload()
    assert "is a link" in rdcp("-a", daemon.url("public/"), "copy", status=5).err


@pytest.mark.parametrize(
    "source, message",
    [("/etc/passwd", b"leads out"), ("a/..", b"lead out"), ("..\0", b"NUL"), ("/", b"leads out")],
)
def test_a_client_of_its_own_making_cannot_read_outside(daemon, source, message):
    with connect(daemon.address, Path("alice.key")) as client:
        client.start("data", False, [source], job(sends=True, relative=True))
        assert message in client.await_frame(Type.FAILURE if "\0" in source else Type.REPORTS)


@pytest.mark.parametrize("name", ["..", "../outside/new", "out/new", "..\0"])
def test_a_client_of_its_own_making_cannot_write_outside(daemon, name):
    many, directory = 3, 1
    with connect(daemon.address, Path("alice.key")) as client:
        client.start("data", True, ["./"], job(sends=False))
        client.send(Type.BEGIN, (many,))
        client.await_frame(Type.READY)
        client.send(Type.ENTRIES, (0, [(name, directory, 0, (0o777,))], 1))
        assert b"broke the protocol" in client.await_frame(Type.FAILURE)


def test_an_absolute_destination_is_refused(daemon, scratch):
    with connect(daemon.address, Path("alice.key")) as client:
        client.start("data", True, ["./"], job(sends=False, destination=f"{scratch}/outside/new"))
        client.send(Type.BEGIN, (3,))
        assert b"leads out" in client.await_frame(Type.FAILURE)


def test_landlock_stops_work_in_a_directory_that_is_moved_out(serve, give_away, open_transfer):
    give_away(plant("data", {"leaving/": ""}))
    daemon = serve()
    if daemon.lines("started")[0]["landlock"] == "no":
        pytest.skip("this kernel has no Landlock")
    client = open_transfer(daemon, "data/leaving/file")
    eventually(lambda: names("data/leaving"))
    Path("data/leaving").rename("left")
    errors = client.communicate(b"x" * MIB, timeout=60)[1]
    assert b"Permission denied" in errors and not Path("left/file").exists()


def test_paths_within_the_export_mean_what_they_do_to_the_kernel(rdcp, serve, give_away):
    links = {"a/b/up": "..", "deep": "a/b", "file": "deep/up/./text", "slash": "a/", "loop": "loop"}
    plant("data", {"a/text": "text", **{name: f"-> {to}" for name, to in links.items()}})
    give_away("data")
    url = serve(under=OLD_KERNEL).url("data")
    for path in ("file", "deep/../text", "a//b/up/text", "slash/text", "deep/up/../a/text"):
        assert rdcp(f"{url}/{path}", "-").out == "text"
    for path in ("loop", "loop/text", "file/text", "a/text/..", "a/none/../text"):
        with pytest.raises(OSError) as refusal:
            Path("data", path).read_text()
        assert refusal.value.strerror in rdcp(f"{url}/{path}", "-", status=23).err


def test_a_link_that_another_user_has_planted_is_not_followed(root, rdcp, serve, give_away):
    plant("data", {"mine/": "", "public/trap": "-> ../mine"})
    give_away("data")
    Path("data/public").chmod(0o1777)
    os.lchown("data/public/trap", 1, 1)
    rdcp("-", serve().url("data/public/trap/file"), input=b"text", status=None)
    assert names("data/mine") == []
