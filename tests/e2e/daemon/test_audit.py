"""The log says who has changed or deleted what."""

import os
from collections import Counter
from pathlib import Path

import pytest
from support.daemon import eventually
from support.trees import plant

from .conftest import add_to_export

ODD = 'odd\n2026-01-01T00:00:00Z file "name'


def last_transfer(daemon, count=1):
    eventually(lambda: len(daemon.lines("transfer")) == count)
    return daemon.lines("transfer")[-1]


@pytest.mark.parametrize("options", ["-a", "-a --delay-updates", "-a --inplace"])
@pytest.mark.parametrize("log_files", ["true", "false"])
def test_a_mirror_is_logged_with_its_path_and_counts(
    rdcp, site, serve, give_away, options, log_files
):
    plant("source", {"same": "a", "mode": "a", "changed": "a", "gone/file": "a"})
    rdcp("-a", "source/", "data/run")
    give_away("data")
    plant("source", {"changed": "longer", "new/link": "-> x", ODD: ""})
    Path("source/gone/file").unlink()
    Path("source/gone").rmdir()
    Path("source/mode").chmod(0o600)
    os.utime("source", (1, 1))
    add_to_export(site, f"log_files = {log_files}")
    daemon = serve()
    rdcp(*options.split(), "--no-g", "--delete", "source/", daemon.url("data/run/"))

    done = [("stored", "run/changed"), ("stored", "run/new/link"), ("directory", "run/new")]
    done += [("stored", "run/" + ODD.replace("\n", r"\#012")), ("attributes", "run")]
    done += [("attributes", "run/mode"), ("deleted", "run/gone"), ("deleted", "run/gone/file")]
    (begun,), ended, files = daemon.lines("begun"), last_transfer(daemon), daemon.lines("file")
    assert (begun["path"], begun["deletes"], begun["direction"]) == (ended["path"], "yes", "in")
    assert Path(ended["path"]) == Path("run") and ended["skipped"] == "2"
    counts = Counter(action for action, _ in done)
    assert {action: int(ended[action]) for action in counts} == counts
    logged = sorted((line["action"], line["path"]) for line in files)
    assert logged == (sorted(done) if log_files == "true" else [])
    assert {(line["key"], line["pid"]) for line in [*files, ended]} == {("alice", begun["pid"])}


def test_a_move_out_and_a_stream_are_logged_and_a_dry_run_alters_nothing(rdcp, site, serve):
    add_to_export(site, "log_files = true")
    daemon = serve()
    rdcp("-", daemon.url("data/file"), input=b"text")
    Path("empty").mkdir()
    rdcp("-an", "--delete", "empty/", daemon.url("data"))
    assert last_transfer(daemon, 2)["deleted"] == "0"
    rdcp("--remove-source-files", daemon.url("data/file"), "taken")
    assert last_transfer(daemon, 3)["deleted"] == "1"
    assert [line["dry_run"] for line in daemon.lines("begun")] == ["no", "yes", "no"]
    logged = [(line["action"], line["path"]) for line in daemon.lines("file")]
    assert logged == [("stored", "file"), ("deleted", "file")]


def test_a_file_is_logged_by_its_own_path_and_not_a_links(rdcp, site, serve, give_away):
    give_away(plant("data", {"valued/file": "text", "alias": "-> valued"}))
    Path("empty").mkdir()
    add_to_export(site, "log_files = true")
    daemon = serve()
    rdcp("-r", "--delete", "empty/", daemon.url("data/alias/"))
    assert [line["path"] for line in daemon.lines("file")] == ["valued/file"]
