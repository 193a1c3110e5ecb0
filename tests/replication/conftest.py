import pytest

from tests.server.conftest import connect_to, held_steps, http  # noqa: F401


@pytest.fixture
def replica(redis_server, serve, connect_to):  # noqa: F811
    """`replica()` starts one that makes no periodic checkpoint, and gives an HTTP client for it."""
    defaults = {"redis": redis_server.url, "checkpoint_seconds": 60}
    return lambda **settings: connect_to(serve(**defaults | settings))
