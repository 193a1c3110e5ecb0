from contextlib import ExitStack

import httpx
import pytest


@pytest.fixture
def connect_to():
    """`connect_to(url)` gives an HTTP client, for this test."""
    with ExitStack() as clients:
        yield lambda url: clients.enter_context(
            httpx.Client(base_url=url, timeout=20, verify=False)
        )


@pytest.fixture
def http(connect_to, server_url):
    return connect_to(server_url)
