"""uvicorn's server with our protocols: its event loop, its signals, and the order of a shutdown."""

import asyncio
import signal
import socket
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Protocol

import uvicorn
from starlette.responses import Response
from starlette.types import ASGIApp

from keepsight_service.protocol import ServiceError
from keepsight_service.transport.connections import Connections
from keepsight_service.transport.http_protocol import HttpProtocol
from keepsight_service.transport.listener import accept_connections

GRACE_SECONDS = 10
"""How long a shutdown waits for the requests in progress."""


class Lifecycle(Protocol):
    """What the app does as the server starts and stops, in this order."""

    async def start(self) -> None:
        """Before the first connection is accepted."""

    def check(self) -> None:
        """Called often. Raises if the app can never serve, which ends the server."""

    async def drain(self) -> None:
        """Once the server is told to stop. It accepts connections until this returns."""

    async def end_streams(self) -> None:
        """Before the connections are closed."""

    async def stop(self) -> None:
        """After the last request, unless a second Ctrl-C has cut the shutdown short."""


class HttpServer:
    """`refuse` makes the response to a request that never reaches the app."""

    def __init__(
        self,
        app: ASGIApp,
        lifecycle: Lifecycle,
        connections: Connections,
        refuse: Callable[[ServiceError], Response],
    ) -> None:
        config = uvicorn.Config(
            app,
            ws="websockets-sansio",
            ws_per_message_deflate=False,  # it is slow, and images are already compressed
            timeout_graceful_shutdown=GRACE_SECONDS,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
        )
        self._server = _Uvicorn(config, lifecycle, connections, refuse)

    def serve(self, listener: socket.socket) -> None:
        """Until `stop` is called or, on the main thread, until SIGTERM or Ctrl-C."""
        self._server.run([listener])

    def stop(self) -> None:
        """From any thread."""
        self._server.should_exit = True


class _Uvicorn(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        lifecycle: Lifecycle,
        connections: Connections,
        refuse: Callable[[ServiceError], Response],
    ) -> None:
        super().__init__(config)
        self._lifecycle = lifecycle
        self._connections = connections
        self._protocol = partial(
            HttpProtocol, connections, refuse, config=config, server_state=self.server_state
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        assert sockets
        await self._lifecycle.start()
        await super().startup([])
        self._sweeping = asyncio.create_task(self._connections.sweep())
        self._accepting = asyncio.create_task(
            accept_connections(sockets[0], self._protocol, self._connections.batch_size)
        )

    async def on_tick(self, counter: int) -> bool:
        self._lifecycle.check()
        if self._accepting.done():  # only by an error, which must end the server
            self._accepting.result()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own raises the signal again after the shutdown, so it would not exit with 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._lifecycle.drain()
        self._accepting.cancel()
        await self._lifecycle.end_streams()
        await super().shutdown()
        self._sweeping.cancel()
        if not self.force_exit:
            await self._lifecycle.stop()
