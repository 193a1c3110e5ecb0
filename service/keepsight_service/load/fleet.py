"""The sessions of a load test."""

import asyncio
from contextlib import suppress
from typing import cast

from websockets.asyncio.client import ClientConnection

from keepsight import KeepsightError
from keepsight_service.client import AsyncClient, AsyncSession
from keepsight_service.client.errors import CONNECTION_ERRORS
from keepsight_service.load.clip import Clip
from keepsight_service.load.plan import Plan
from keepsight_service.load.report import Tally
from keepsight_service.protocol import ErrorMessage, FrameResult, SessionInfo, parse_message
from keepsight_service.protocol.errors import error_from

_CLOSING_S = 10


class Fleet(AsyncClient):
    """Sessions, each with a plain WebSocket.

    A client would hide what the test measures, as it waits for results and retries failures.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.server, plan.api_key, reconnect_seconds=0)
        self._plan = plan
        self._sessions: list[AsyncSession] = []
        self.sockets: list[ClientConnection] = []

    async def add(self, clip: Clip) -> SessionInfo:
        plan = self._plan
        session = await self.open(
            clip.frames[0],
            clip.boxes,
            detections=clip.detections.get(0),
            tracker=plan.tracker,
            preset=plan.preset,
            seed=plan.seed,
            params=plan.params,
        )
        self._sessions.append(session)
        route = f"stream?mode={plan.mode}"
        try:
            # A ping would wait behind the backlog of an overloaded stream, and time out.
            self.sockets.append(await self._server.connect(session.id, route, ping_interval=None))
        except CONNECTION_ERRORS as error:
            raise self._server.error_for(error) from error
        return session.info

    async def ask(self, message: bytes) -> FrameResult:
        """Send a frame on the first stream, and wait for its result."""
        try:
            async with asyncio.timeout(self._server.timeout):
                await self.sockets[0].send(message)
                reply = parse_message(await self.sockets[0].recv())
        except CONNECTION_ERRORS as error:
            raise self._server.error_for(error) from error
        if isinstance(reply, ErrorMessage):
            raise error_from(reply.code, reply.detail)
        return cast(FrameResult, reply)

    async def try_adding(self, tally: Tally) -> None:
        try:
            await self.add(tally.clip)
        except KeepsightError as error:
            tally.add_error(error.code, str(error))

    async def close(self) -> None:
        for socket in self.sockets:
            socket.transport.abort()  # a closing handshake, too, would wait behind the backlog
        with suppress(TimeoutError):  # a server that has stalled lets its sessions expire
            async with asyncio.timeout(_CLOSING_S):
                for session in self._sessions:
                    await session.close()
        await super().close()
