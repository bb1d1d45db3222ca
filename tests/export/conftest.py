from contextlib import closing

import pytest


@pytest.fixture
def database(request):
    from tests.export.databases import DATABASES

    with closing(DATABASES[request.param]()) as opened:
        yield opened
