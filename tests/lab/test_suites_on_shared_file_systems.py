"""The differential, fault and overlap suites, with their files on NFS and on MooseFS."""

import re
import sys
import tempfile
from pathlib import Path

import pytest
from support.running import run

from .mounts import serving_moosefs

pytestmark = pytest.mark.long
TOP = Path(__file__).parents[2]
SUITES = [
    "differential",
    "faults/test_every_call.py::test_each_call_fails_once",
    "test_overlap.py::test_no_source_is_lost_in_any_layout",
]


def running_suites(build, folder, options):
    suites = " ".join(f"tests/e2e/{suite}" for suite in SUITES)
    return (
        f"cd {TOP}; PYTHONPATH=tests {sys.executable} -m pytest -q -p no:cacheprovider --tb=short "
        f"--build={build} --scratch={folder} {options} {suites}"
    )


@pytest.mark.parametrize("mount", ["nfs4", "nfs4-squashed", "nfs3-nolock"])
def test_they_pass_on_nfs(guests, folder, build):
    """They run in a guest, which is slow, so they take a sample of their seeds and calls."""
    command = running_suites(build, folder, "-p no:xdist --seeds=0:8 --stride=16")
    printed = guests.near["root"].output(command, timeout=3000)
    print(printed)
    assert re.search(r"\d+ passed", printed)


@pytest.mark.parametrize("mount", ["moosefs", "moosefs-squashed"])
def test_they_pass_on_moosefs(build, mount, tmp_path):
    """It needs no module but FUSE, so it runs on this machine, in namespaces of its own."""
    apart = ["unshare", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"]
    with tempfile.TemporaryDirectory(prefix="rdcp-moosefs-") as point:
        script = f"""
            ip link set lo up; ip address add 192.0.2.3/32 dev lo
            {serving_moosefs(mount, tmp_path, "192.0.2.3")}
            mfsmount -H 192.0.2.3 {point}
            until echo >{point}/ready; do sleep 1; done
            {running_suites(build, point, "-n 8 --seeds=0:100 --stride=2")}
        """
        result = run([*apart, "sh", "-ec", script], None, timeout=3000)
    print(result.out, result.err)
    assert result.status == 0 and re.search(r"\d+ passed", result.out)
