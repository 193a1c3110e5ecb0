"""A real Keepsight server and a real Redis, in processes that a test may kill and start again."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import redis
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import free_port, require_program, wait_until


class Process:
    """Starts on entering a `with` block, and is killed on leaving it."""

    def __init__(self, command, environment=None):
        self._command = command
        self._environment = environment
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self.process = None

    def start(self, *, wait=True):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, cwd=self._folder.name, stdout=log, stderr=log
            )
        if wait:
            self.wait_ready()
        return self

    def wait_ready(self):
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), seconds=180)
        assert self.process.poll() is None, self.output()

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        self.process.send_signal(how)
        return self.process.wait(30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def output(self):
        return self._log.read_text()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()


class ServerProcess(Process):
    """Settings are given by name, as in `ServerProcess(redis=url, max_sessions=2)`."""

    def __init__(self, port=None, **settings):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        variables = {
            f"KEEPSIGHT_{name.upper()}": str(value)
            for name, value in (settings | {"port": self.port}).items()
        }
        program = "from keepsight_service.server import Settings, run; run(Settings())"
        super().__init__([sys.executable, "-c", program], os.environ | variables)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", verify=False).is_success
        return False


class RedisProcess(Process):
    """It keeps nothing on disk, so it comes back from a restart empty."""

    def __init__(self):
        program = require_program("redis-server", "valkey-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        super().__init__([program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""])

    def is_ready(self):
        with suppress(redis.ConnectionError), redis.from_url(self.url, retry=None) as connection:
            return connection.ping()
        return False


def metric(url, name, **labels):
    """The value of one sample on a server's /metrics; 0 if there is none."""
    for family in text_string_to_metric_families(httpx.get(f"{url}/metrics", verify=False).text):
        for sample in family.samples:
            if (sample.name, sample.labels) == (name, labels):
                return sample.value
    return 0
