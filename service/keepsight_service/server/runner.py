"""The two ways to run a server: as a process's only job, or on a thread."""

import gc
import logging
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

import cv2
from pydantic import SecretStr

from keepsight import KeepsightError
from keepsight_service.protocol.hosts import is_loopback
from keepsight_service.resources.machine import share_one_heap
from keepsight_service.server.lifecycle import Server
from keepsight_service.server.logs import configure_logging
from keepsight_service.server.settings import Settings
from keepsight_service.transport import allow_open_files

logger = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C, as the only job of this process.

    Exits with 1 if Redis could not take the last checkpoint of some session.
    """
    configure_logging(settings)
    cv2.setNumThreads(1)  # the workers already fill the cores
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # clients are told instead
    allow_open_files(settings.max_connections)
    share_one_heap()
    # A worker needs the GIL after each kernel. By default, a busy thread keeps it for 5 ms.
    sys.setswitchinterval(0.0001)
    # A full collection stops every thread. Unfrozen, numba's and FastAPI's objects add 0.2 s to it.
    server = Server(_with_key(settings), on_ready=gc.freeze)
    server.serve()
    if server.sessions_lost:
        sys.exit(1)


@contextmanager
def running(settings: Settings) -> Iterator[str]:
    """Serve on a thread for the length of a block. Gives the URL once the server is ready."""
    ready = Event()
    server = Server(_with_key(settings), on_ready=ready.set)
    failure = KeepsightError("the server could not start; its log says why")

    def serve() -> None:
        nonlocal failure
        try:
            server.serve()
        except KeepsightError as error:
            failure = error

    thread = Thread(target=serve, daemon=True)
    thread.start()
    try:
        while not ready.wait(0.01):
            if not thread.is_alive():
                raise failure
        yield server.url
    finally:
        server.http.stop()
        thread.join()


def _with_key(settings: Settings) -> Settings:
    if settings.api_key or is_loopback(settings.host):
        return settings
    if not settings.auth:
        logger.warning("authentication is off: anyone who can reach this server can use it")
        return settings
    key = secrets.token_urlsafe(24)
    print(f"Generated API key (set KEEPSIGHT_API_KEY to choose your own): {key}", flush=True)
    return settings.model_copy(update={"api_key": SecretStr(key)})
