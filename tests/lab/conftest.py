"""Each pair of guests boots once, and runs all the tests."""

from contextlib import ExitStack

import pytest

from .copier import Copier
from .daemons import Daemons
from .guests import lab
from .hosts import real_pair
from .kernel import Unavailable

GUESTS = ["rxe-6.12", "siw-6.12", "rxe-6.1"]


def pytest_generate_tests(metafunc):
    if "pair" in metafunc.fixturenames:
        kinds = ["real"] if metafunc.config.getoption("--hosts") else GUESTS
        metafunc.parametrize("pair", kinds, indirect=True, scope="session")


@pytest.fixture(scope="session")
def pair(request, build, cannot_run):
    programs = [build / name for name in ("rdcp", "rdcpd", "rdcp_contracts")]
    with ExitStack() as stack:
        if request.param == "real":
            yield real_pair(*request.config.getoption("--hosts"), programs)
            return
        try:
            guests = stack.enter_context(lab(*request.param.split("-"), programs, capture=True))
        except Unavailable as reason:
            cannot_run(f"RDMA is not tested, only TCP, as the lab cannot start: {reason}")
        # A guest reads each library from the host at its first use, which can take longer than rdcp
        # waits before it falls back.
        warm_up = "rdcp --transport=rdma /etc/hosts node2:/dev/shm/"
        guests.near["root"].output(" || ".join([warm_up] * 3))
        yield guests


@pytest.fixture
def guests(pair):
    if pair.series != "6.12":
        pytest.skip("faults are made only in guests, and one kernel is enough")
    return pair


@pytest.fixture(scope="session")
def copiers(pair):
    made = {}
    yield lambda account: made.get(account) or made.setdefault(account, Copier(pair, account))
    for copier in made.values():
        copier.clean_up()


@pytest.fixture(scope="session")
def daemons(pair):
    if not pair.capture:
        pytest.skip("the tests start no daemon on real hosts")
    started = Daemons(pair)
    yield started
    started.stop()
