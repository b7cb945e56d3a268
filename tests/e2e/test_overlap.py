"""However sources and destination overlap, the content of every source still exists afterwards."""

import os
import shlex
from pathlib import Path
from random import Random

import pytest
from support.running import route, run
from support.trees import MIB, names, plant

WAYS = ["local", "push", "pull", "shared"]
each_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture
def copy(rdcp, request, way):
    """With "shared", the far end is on another host, which has the same files."""

    def run_copy(options, *operands, status=None):
        if way != "shared":
            return rdcp(*options.split(), *route(way, *operands), status=status)
        far = shlex.join([*request.getfixturevalue("another_host"), "rdcp"])
        return rdcp(
            *options.split(), f"--rdcp-path={far}", *route("push", *operands), status=status
        )

    return run_copy


def contents_of(path, follow=False):
    if os.path.islink(path) and not follow and not path.endswith("/"):
        return set()
    if os.path.isfile(path):
        return {Path(path).read_bytes()}
    inside = os.listdir(path) if os.path.isdir(path) else []
    return {text for name in inside for text in contents_of(os.path.join(path, name), follow)}


def make_layout(random):
    """A tree with few names, so that they clash. Returns its directories and its files."""
    directories, files = ["w"], []
    os.mkdir("w")
    for number in range(random.randint(8, 30)):
        path = f"{random.choice(directories)}/{random.choice('aabc')}"
        kind = random.choice(["directory"] * 3 + ["file"] * 3 + ["hard link", "link"])
        if os.path.lexists(path):
            continue
        if kind == "directory":
            os.mkdir(path)
            directories.append(path)
        elif kind == "file" or not files:
            Path(path).write_bytes(f"{number} ".encode() * random.choice([number + 1, 100_000]))
            files.append(path)
        elif kind == "hard link":
            os.link(random.choice(files), path)
            files.append(path)
        else:
            os.symlink(os.path.abspath(random.choice(files)), path)
    return directories, files


def is_within(path, directory):
    return Path(path).is_relative_to(directory)


@each_way
def test_no_source_is_lost_in_any_layout(seed, way, copy):
    random = Random(f"{seed} {way}")
    directories, files = make_layout(random)
    destination = random.choice(directories[:3])
    # A destination inside a source is left out of it, so its old files are no sources.
    candidates = [
        it for it in directories + files if it == destination or not is_within(destination, it)
    ]
    sources = [
        path + random.choice(["/", "/", ""]) if path in directories else path
        for path in random.sample(candidates, min(len(candidates), random.randint(1, 3)))
    ]
    choices = "--delete|--delete-before|--delete-after --remove-source-files -H -I -L"
    choices += " --inplace|--delay-updates"
    options = [random.choice(it.split("|")) for it in choices.split() if random.random() < 0.4]
    if "--remove-source-files" in options:  # a second run of these would delete what was moved
        runs = 1 if any("--delete" in option for option in options) else 2
    else:
        runs = 1
    wanted = {text for path in sources for text in contents_of(path, "-L" in options)}

    for _ in range(runs):
        result = copy(" ".join(["-a --chunk-size=128K", *options]), *sources, destination)
        print(options, sources, destination, result.err)
        assert result.status in (0, 23, 24)
        assert wanted <= contents_of("w")
        wanted = {text for path in sources for text in contents_of(path, "-L" in options)}


@each_way
class TestEachKindOfOverlap:
    def test_files_that_would_replace_sources_are_refused(self, copy):
        plant("a", {f"{n}": b"outer" * (MIB // 4 if n < 3 else n) for n in range(1, 200)})
        plant("a/a", {f"{n}": "inner" for n in range(1, 200)})
        outer = {name: Path("a", name).read_bytes() for name in map(str, range(1, 200))}
        assert copy("-a", "a/", ".", status=23).err.count("it is a source of this copy") == 199
        for name, content in outer.items():
            assert Path(name).read_bytes() == Path("a", name).read_bytes() == content

    def test_a_file_that_is_named_as_a_source_is_not_deleted(self, copy):
        plant(".", {"d/in/f": "x", "d/in/other": "y", "s/": ""})
        assert 'not deleting "d/in/f"' in copy("-a --delete", "s/", "d/in/f", "d/", status=23).err
        assert names("d") == ["f", "in", "in/f"]

    def test_a_source_in_the_destination_is_not_deleted_and_keeps_its_time(self, copy):
        before = os.stat(plant("p/new", {"file": 1})).st_mtime_ns
        copy("-a --delete", "p/new/", "p/", status=23)
        assert names("p") == ["file", "new", "new/file"] and os.stat("p/new").st_mtime_ns == before

    def test_a_neighbour_of_a_source_is_replaced_as_usual(self, copy):
        plant(".", {"new": "new", "old": "older"})
        copy("-a", "new", "old", status=0)
        assert Path("old").read_text() == "new"

    def test_a_link_in_the_destination_does_not_lead_a_copy_over_a_source(self, copy):
        plant(".", {"s/x/f": "first", "s/y/z/f": "the second", "d/x": "-> ../s/y/z"})
        copy("-aK", "s/", "d/", status=23)
        assert Path("s/y/z/f").read_text() == "the second"

    def test_names_that_differ_never_share_an_inode(self, copy):
        plant(".", {"d/a": "old", "s/a": "AAAA", "s/b": "BB", "s/c": "old"})
        for name in "bc":
            os.link("d/a", f"d/{name}")
        copy("-a --inplace --remove-source-files", "s/", "d/", status=0)
        assert [Path("d", name).read_text() for name in "abc"] == ["AAAA", "BB", "old"]

    def test_names_that_are_moved_one_by_one_never_share_an_inode(self, copy):
        plant(".", {"d/a": "old", "s/a": "AAAA", "s/b": "BB"})
        os.link("d/a", "d/b")
        for name in "ab":
            copy("-a --inplace --remove-source-files", f"s/{name}", "d/", status=0)
        assert [Path("d", name).read_text() for name in "ab"] == ["AAAA", "BB"]

    def test_a_source_keeps_its_mode_though_the_copy_is_a_link_to_it(self, copy):
        plant(".", {"s/a": "secret", "d/": ""})
        os.chmod("s/a", 0o600)
        os.link("s/a", "d/a")
        copy("-a --chmod=F644", "s/", "d/", status=0)
        assert [os.stat(f"{tree}/a").st_mode & 0o777 for tree in "sd"] == [0o600, 0o644]


@pytest.mark.parametrize("way", ["local", "push"])
def test_a_source_is_not_written_to_through_another_name(copy):
    plant(".", {"s/a": "AAAA", "s/z/z/b": "BB", "d/": ""})
    os.link("s/z/z/b", "d/a")
    copy("-a --inplace", "s/", "d/", status=0)
    assert [Path(name).read_text() for name in ("d/a", "d/z/z/b", "s/z/z/b")] == [
        "AAAA",
        "BB",
        "BB",
    ]


def test_another_file_system_with_the_same_inode_numbers_is_no_source(rdcp, another_host):
    """Each new tmpfs numbers its files from the start."""
    plant(".", {"s/": "", "d/": ""})
    far = shlex.join([*another_host, "rdcp"])
    script = f"""
        for top in s d; do mount -t tmpfs none $top; mkdir $top/x; echo $top >$top/x/$top; done
        test $(stat -c %i s/x) = $(stat -c %i d/x)
        rdcp -a --delete --rdcp-path={shlex.quote(far)} s/x/ localhost:d/x/; ls -A d/x
    """
    assert run(["unshare", "--mount", "sh", "-ec", script]).out == "s\n"


def test_a_node_of_a_broadcast_spares_a_source_too(rdcp):
    plant("p/new", {"file": 1})
    rdcp("-a", "--delete", "p/new/", "localhost,127.0.0.1:p/", status=23)
    assert "new/file" in names("p")


def test_a_link_to_the_destination_does_not_make_it_a_source(rdcp):
    plant(".", {"s/f": "new text", "s/out": "-> ../d", "d/f": "old"})
    rdcp("-aL", "s/", "d/")
    assert Path("d/f").read_text() == "new text"
