import os
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default="build", help="the CMake build directory")
    parser.addoption("--seeds", default="0:240", help="FIRST:END of the differential test")
    parser.addoption(
        "--hosts", nargs=2, metavar="HOST", help="two real RDMA hosts, in place of the lab's guests"
    )


@pytest.fixture(scope="session")
def build(request):
    return request.config.getoption("--build").resolve()


@pytest.fixture(scope="session")
def cannot_run():
    """For a test that this machine lacks something for. CI must lack nothing."""
    return pytest.fail if os.environ.get("CI") else pytest.skip
