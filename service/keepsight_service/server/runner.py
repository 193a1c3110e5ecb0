"""Running the app on uvicorn: the socket, the key, signals and draining."""

import asyncio
import logging
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread
from types import FrameType

import cv2
import uvicorn
from pydantic import SecretStr

from keepsight import KeepsightError
from keepsight_service.api.app import create_app
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.protocol.hosts import is_loopback
from keepsight_service.resources.machine import share_one_heap
from keepsight_service.server.garbage import FullCollections
from keepsight_service.server.logs import configure_logging
from keepsight_service.server.service import Service
from keepsight_service.server.settings import Settings
from keepsight_service.transport.connections import KEEP_ALIVE_SECONDS, allow_open_files
from keepsight_service.transport.http_protocol import HttpProtocol
from keepsight_service.transport.listener import Acceptor, listen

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
    # A frame takes the GIL back after each kernel, and would wait 5 ms each time on a busy thread.
    sys.setswitchinterval(0.0001)
    server: _Server = _Server(settings, on_ready=lambda: FullCollections(server.service.budget))
    server.serve_blocking()
    if server.sessions_lost:
        sys.exit(1)


@contextmanager
def running(settings: Settings) -> Iterator[str]:
    """Serve on a thread for the length of a block. Gives the URL once the server is ready."""
    ready = Event()
    server = _Server(settings, on_ready=ready.set)
    failure = KeepsightError("the server could not start; its log says why")

    def serve() -> None:
        nonlocal failure
        try:
            server.serve_blocking()
        except KeepsightError as error:
            failure = error

    thread = Thread(target=serve, daemon=True)
    thread.start()
    try:
        while not (server.started and ready.is_set()):
            if not thread.is_alive():
                raise failure
            time.sleep(0.01)
        yield server.url
    finally:
        server.should_exit = True
        thread.join()


class _Server(uvicorn.Server):
    def __init__(self, settings: Settings, on_ready: Callable[[], object]) -> None:
        self._listener = listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"http://{host}:{self._listener.getsockname()[1]}"
        self.service = Service(_with_key(settings), on_ready)
        self.sessions_lost = 0
        super().__init__(
            uvicorn.Config(
                create_app(self.service),
                ws="websockets-sansio",
                ws_per_message_deflate=False,  # ten times the cost of the rest, for nothing
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=10,
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
            )
        )

    def serve_blocking(self) -> None:
        with self._listener:
            self.run(sockets=[])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self.service.start()
        await super().startup(sockets)
        protocol = partial(
            HttpProtocol, self.service, config=self.config, server_state=self.server_state
        )
        acceptor = Acceptor(self._listener, protocol, self.service.connections.lobby_size)
        self._accepting = asyncio.create_task(acceptor.run())
        logger.info("listening", extra={"url": self.url})

    async def on_tick(self, counter: int) -> bool:
        for task in (self.service.warmed_up, self._accepting):
            if task.done():
                task.result()  # a server that can never serve must not linger
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, which goes on to die of the signal, but a clean stop exits with 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logger.info("draining", extra={"sessions": len(self.service.sessions.entries)})
        self.service.draining = True
        await asyncio.sleep(self.service.settings.drain_seconds)
        self._accepting.cancel()
        await self.service.sessions.end_streams(
            ServiceError(Code.SHUTTING_DOWN, "this server is shutting down; connect again")
        )
        await asyncio.sleep(0.05)  # for the streams to say so
        await super().shutdown(sockets)
        if not self.force_exit:
            self.sessions_lost = await self.service.stop()
        if self.sessions_lost:
            logger.error(
                "sessions may be lost, as Redis did not take their last checkpoints",
                extra={"sessions": self.sessions_lost},
            )
        logger.info("stopped")


def _with_key(settings: Settings) -> Settings:
    if settings.api_key or is_loopback(settings.host):
        return settings
    if not settings.auth:
        logger.warning("authentication is off: anyone who can reach this server can use it")
        return settings
    key = secrets.token_urlsafe(24)
    print(f"Generated API key (set KEEPSIGHT_API_KEY to choose your own): {key}", flush=True)
    return settings.model_copy(update={"api_key": SecretStr(key)})
