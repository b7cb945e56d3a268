import pytest


@pytest.fixture(autouse=True)
def every_test_has_a_site(site):
    return site
