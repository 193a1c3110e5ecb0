from functools import partial

import pytest

from tests.client.drivers import AsyncDriver, SyncDriver
from tests.client.link import Link
from tests.support.refusals import refuse_frames


@pytest.fixture(params=[SyncDriver, AsyncDriver], ids=["sync", "async"])
def driver_type(request):
    return request.param


@pytest.fixture
def link(server_url):
    with Link(server_url) as link:
        yield link


@pytest.fixture
def refuse(monkeypatch):
    return partial(refuse_frames, monkeypatch)
