from contextlib import closing

import pytest


def pytest_itemcollected(item):
    if "database" in item.fixturenames:
        item.add_marker("database")


@pytest.fixture
def database(request):
    from tests.export.databases import DATABASES

    with closing(DATABASES[request.param]()) as opened:
        yield opened
