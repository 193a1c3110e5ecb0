"""Running the app on uvicorn: the socket, the key, signals and draining."""

import asyncio
import gc
import logging
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from types import FrameType

import cv2
import uvicorn
from pydantic import SecretStr

from keepsight import KeepsightError
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.protocol.hosts import is_loopback
from keepsight_service.server.app import create_app
from keepsight_service.server.logs import configure_logging
from keepsight_service.server.service import Service
from keepsight_service.server.settings import Settings

logger = logging.getLogger(__name__)

_PING_SECONDS = 20


def run(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C, as the only job of this process."""
    configure_logging(settings)
    cv2.setNumThreads(1)  # the workers already fill the cores
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # clients are told instead
    _allow_open_files(settings.max_connections + 256)
    # A full collection of numba's and FastAPI's objects would stall every stream for 0.2 s.
    _Server(settings, on_ready=gc.freeze).serve_blocking()


@contextmanager
def running(settings: Settings) -> Iterator[str]:
    """Serve on a thread for the length of a block. Gives the URL once the server is ready."""
    ready = Event()
    server = _Server(settings, on_ready=ready.set)
    thread = Thread(target=server.serve_blocking, daemon=True)
    thread.start()
    try:
        while not (server.started and ready.is_set()):
            if not thread.is_alive():
                raise KeepsightError("the server could not start; its log says why")
            time.sleep(0.01)
        yield server.url
    finally:
        server.should_exit = True
        thread.join()


class _Server(uvicorn.Server):
    def __init__(self, settings: Settings, on_ready: Callable[[], None]) -> None:
        self._listener = _listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"http://{host}:{self._listener.getsockname()[1]}"
        self.service = Service(_with_key(settings), on_ready)
        super().__init__(
            uvicorn.Config(
                create_app(self.service),
                ws="websockets-sansio",
                ws_per_message_deflate=False,  # ten times the cost of the rest, for nothing
                # A message somewhat over the limit gets an error, and its stream goes on.
                ws_max_size=2 * settings.max_message_bytes,
                ws_ping_interval=_PING_SECONDS,
                ws_ping_timeout=_PING_SECONDS,
                timeout_keep_alive=75,  # longer than a proxy's, so that the proxy closes first
                timeout_graceful_shutdown=10,
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
            )
        )

    def serve_blocking(self) -> None:
        logger.info("listening", extra={"url": self.url})
        self.run([self._listener])

    async def on_tick(self, counter: int) -> bool:
        if self.service.warmed_up.done():
            self.service.warmed_up.result()  # a server that can never be ready must not linger
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, which goes on to die of the signal, but a clean stop exits with 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logger.info("draining", extra={"sessions": len(self.service.sessions.entries)})
        self.service.draining = True
        await asyncio.sleep(self.service.settings.drain_seconds)
        for server in self.servers:
            server.close()
        await self.service.sessions.end_streams(
            ServiceError(Code.SHUTTING_DOWN, "this server is shutting down; connect again")
        )
        await asyncio.sleep(0.05)  # for the streams to say so
        await super().shutdown(sockets)
        logger.info("stopped")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise KeepsightError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    if sys.platform == "linux":
        # Closing a connection waits for its output to drain, which is never if the client has
        # stopped reading. Connections inherit this deadline.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 3 * _PING_SECONDS * 1000)
    return listener


def _allow_open_files(count: int) -> None:
    """Many systems start a process with 1,024, which is fewer than the default connections."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:  # a negative limit is none
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard)
            )


def _with_key(settings: Settings) -> Settings:
    if settings.api_key or is_loopback(settings.host):
        return settings
    if not settings.auth:
        logger.warning("authentication is off: anyone who can reach this server can use it")
        return settings
    key = secrets.token_urlsafe(24)
    print(f"Generated API key (set KEEPSIGHT_API_KEY to choose your own): {key}", flush=True)
    return settings.model_copy(update={"api_key": SecretStr(key)})
