import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def package(cannot_run):
    """Builds and lints the packages of one kind, and returns their directory."""

    def build(kind):
        if os.geteuid() != 0 or not Path("/etc/debian_version").exists():
            cannot_run("it needs root, on Debian")
        quick = os.environ | {"RDCP_QUICK": "1"}
        subprocess.run([TOP / "scripts/package", kind], env=quick, check=True, timeout=1800)
        return TOP / "build-package"

    return build


@pytest.fixture(scope="session")
def micromamba(cannot_run):
    if not shutil.which("micromamba"):
        cannot_run("it needs micromamba, for conda-forge's compilers")


@pytest.fixture
def scratch(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="rdcp-test-") as name:
        os.chmod(name, 0o777)
        monkeypatch.chdir(name)
        yield Path(name)
