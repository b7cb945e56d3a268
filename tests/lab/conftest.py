"""Each set of guests boots once, and runs all its tests. The sets are groups to pytest-xdist, so
that two can run side by side."""

from contextlib import ExitStack

import pytest

from .copier import Copier
from .daemons import Daemons
from .guests import lab, three_guests
from .hosts import real_pair
from .kernel import Unavailable

group = pytest.mark.xdist_group
PAIRS = [
    pytest.param("rxe-6.12", marks=group("rxe")),
    pytest.param("siw-6.12", marks=group("siw")),
    pytest.param("rxe-6.1", marks=[group("old"), pytest.mark.long]),
]
TRIOS = [pytest.param(driver, marks=group(f"three-{driver}")) for driver in ("rxe", "siw")]


def pytest_generate_tests(metafunc):
    if "pair" in metafunc.fixturenames:
        kinds = ["real"] if metafunc.config.getoption("--hosts") else PAIRS
        metafunc.parametrize("pair", kinds, indirect=True, scope="session")
    if "trio" in metafunc.fixturenames:
        kinds = TRIOS[:1] if "mounts" in metafunc.fixturenames else TRIOS
        metafunc.parametrize("trio", kinds, indirect=True, scope="session")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("any_driver") and "siw" in item.name:
            item.add_marker(pytest.mark.long)


@pytest.fixture(scope="session")
def trio(request, build, cannot_run):
    """node1 to node3, each by account."""
    if request.config.getoption("--hosts"):
        pytest.skip("it needs three guests")
    with ExitStack() as stack:
        try:
            guests = stack.enter_context(three_guests(request.param, [build / "rdcp"]))
        except Unavailable as reason:
            cannot_run(f"the lab cannot start: {reason}")
        for node in ("node2", "node3"):
            guests[0]["user"].output(" || ".join([f"rdcp --doctor {node}"] * 3))  # reads libraries
        yield guests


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
