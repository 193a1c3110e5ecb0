import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from keepsight.native import jit
from keepsight_service.server import Settings, running
from tests.support.clips import Clip
from tests.support.servers import RedisProcess

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
jit.check_types = True

# A developer's own settings, such as an API key, must not reach the servers under test.
for name in Settings.model_fields:
    os.environ.pop(f"KEEPSIGHT_{name.upper()}", None)


@pytest.fixture(scope="session")
def server_url():
    """A server with default settings, on a thread, shared by all tests."""
    with running(Settings(port=0)) as url:
        yield url


@pytest.fixture
def serve():
    """`serve(**settings)` starts a server on a thread, for this test, and returns its URL."""
    with ExitStack() as servers:
        yield lambda **options: servers.enter_context(running(Settings(**{"port": 0} | options)))


@pytest.fixture
def redis_server():
    with RedisProcess() as process:
        yield process


@pytest.fixture(scope="session")
def clip():
    return Clip()


@pytest.fixture(scope="session")
def sequences():
    """The folder of real sequences."""
    if not (path := os.environ.get("KEEPSIGHT_TEST_SEQUENCES")):
        pytest.skip("KEEPSIGHT_TEST_SEQUENCES does not name a folder of real sequences")
    return Path(path)
