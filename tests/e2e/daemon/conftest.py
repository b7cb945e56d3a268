import pytest


@pytest.fixture(autouse=True)
def every_test_has_a_site(site):
    return site


def add_to_export(site, settings):
    """They go into the table of the export `data`."""
    site.write_text(site.read_text().replace("[exports.data]", f"[exports.data]\n{settings}"))
