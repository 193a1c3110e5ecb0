import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.programs import free_port, require_program
from tests.support.servers import Process, RedisProcess, ServerProcess

CONFIG = Path(__file__).parents[2] / "docker" / "nginx.conf"


class Nginx(Process):
    """nginx on the shipped config, with only its addresses and its /tmp replaced."""

    def __init__(self, folder, replicas):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        config = CONFIG.read_text()
        for shipped, local in {
            "/tmp/": f"{folder}/",
            "listen 8080": f"listen 127.0.0.1:{port}",
            "replica-a:8000": f"127.0.0.1:{replicas[0].port}",
            "replica-b:8000": f"127.0.0.1:{replicas[1].port}",
        }.items():
            assert shipped in config
            config = config.replace(shipped, local)
        path = Path(folder, "nginx.conf")
        path.write_text(config)
        super().__init__([nginx(), "-c", path, "-e", "stderr", "-g", "daemon off;"])

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", verify=False).is_success
        return False

    def kill(self):
        self.stop()  # SIGKILL would leave its workers running


def nginx():
    return require_program("nginx", "/usr/sbin/nginx")


@pytest.fixture(scope="module")
def cluster():
    """What docker/compose.replicas.yaml describes: nginx, two replicas and Redis."""
    nginx()
    with ExitStack() as stack:
        redis = stack.enter_context(RedisProcess())
        replicas = [stack.enter_context(ServerProcess(redis=redis.url)) for _ in range(2)]
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        proxy = stack.enter_context(Nginx(folder, replicas))
        yield SimpleNamespace(url=proxy.url, proxy=proxy, replicas=replicas, redis=redis)
