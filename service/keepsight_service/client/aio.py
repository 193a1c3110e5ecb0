"""The asyncio client: `sync`, with awaits."""

import asyncio
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Mapping,
)
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from keepsight import KeepsightError
from keepsight_service.client.base import BaseClient, BaseSession
from keepsight_service.client.frames import Frame, Image
from keepsight_service.client.options import Boxes
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import Changes

_Frames = Iterable[Image | Frame] | AsyncIterable[Image | Frame]


class AsyncClient(BaseClient):
    """A Keepsight server. Tasks may share it; each session is for one task at a time."""

    def open(
        self,
        frame: Image,
        box: Boxes,
        *,
        tracker: str = "fssl-ct",
        preset: str = "robust",
        seed: int = 0,
        params: Mapping[str, Any] | None = None,
    ) -> "Opening":
        """Start tracking one box, a list of them, or a mapping from id to box."""
        opening = self._options.opening(frame, box, tracker, preset, seed, params)
        return self._session("POST", "/v1/sessions", **opening)

    def restore(self, snapshot: bytes) -> "Opening":
        """Continue, as a new session, from a `AsyncSession.snapshot` of any server."""
        return self._session("POST", "/v1/sessions/restore", content=snapshot)

    def attach(self, session_id: str) -> "Opening":
        """Continue a session that is open on the server."""
        return self._session("GET", f"/v1/sessions/{session_id}")

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(**self._options.http_arguments())

    async def _request(self, method: str, path: str, **arguments: Any) -> bytes:
        try:
            return self._options.body(await self._http.request(method, path, **arguments))
        except httpx.TransportError as error:
            raise self._options.unreachable(error) from error

    def _session(self, method: str, path: str, **arguments: Any) -> "Opening":
        async def start() -> AsyncSession:
            body = await self._request(method, path, **arguments)
            return AsyncSession(self, self._options.session_info(body))

        return Opening(start)


class AsyncSession(BaseSession):
    """The targets of one video. It reconnects, and replays what a crash lost, by itself."""

    def __init__(self, client: AsyncClient, info: SessionInfo) -> None:
        super().__init__(info, client._options)
        self._request = client._request
        self._socket: ClientConnection | None = None

    async def update(
        self,
        frame: Image,
        *,
        seq: int | None = None,
        timestamp: float | None = None,
        set: Changes | None = None,
    ) -> FrameResult:
        """Track one frame. `set` maps ids to boxes, or None, to correct, add or remove targets."""
        self._talk.submit(Frame(frame, seq, timestamp, set), depth=1)
        await self._exchange_until(self._talk.has_all_outcomes)
        return self._talk.take_last_result()

    async def stream(
        self, frames: _Frames, *, depth: int | None = None
    ) -> AsyncIterator[FrameResult]:
        """Track each frame, with up to `depth` on their way at once, and yield results in order.

        If it ends early, the frames it had read ahead come first in the next `stream`.
        """
        async for frame in _each(frames):
            self._talk.submit(frame, depth)
            await self._exchange_until(self._talk.has_sent_all)
            while not self._talk.has_room():
                yield await self._next_result()
        while self._talk.pending:
            yield await self._next_result()

    async def snapshot(self) -> bytes:
        """The session after every frame given to it, for `AsyncClient.restore`."""
        await self._disconnect()  # resuming shows whether the server has crashed meanwhile
        await self._exchange_until(self._talk.is_settled)
        return await self._request("GET", f"/v1/sessions/{self.id}/snapshot")

    async def close(self) -> None:
        """End the session. If the server can't be told, it expires there."""
        await self._disconnect()
        with suppress(KeepsightError):
            await self._request("DELETE", f"/v1/sessions/{self.id}", timeout=5)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _next_result(self) -> FrameResult:
        await self._exchange_until(self._talk.has_outcome)
        return self._talk.take_result()

    async def _exchange_until(self, done: Callable[[], bool]) -> None:
        try:
            while not done():
                try:
                    await self._exchange(done)
                except (OSError, WebSocketException) as error:
                    await self._disconnect()
                    await asyncio.sleep(self._talk.retry_delay(error))
        except BaseException:
            self._talk.abandon()
            await self._disconnect()
            raise

    async def _exchange(self, done: Callable[[], bool]) -> None:
        if self._socket is None:
            arguments = self._options.stream_arguments(self.id, self.seq)
            self._socket = await connect(**arguments)
        for message in self._talk.outgoing():
            await self._socket.send(message)
        if not done() and self._talk.awaits_reply():
            async with asyncio.timeout(self._options.timeout):
                self._talk.receive(await self._socket.recv(decode=False))
        elif self._talk.has_room():
            with suppress(TimeoutError):  # take what has come, or a slow source would delay it
                async with asyncio.timeout(0):
                    while self._talk.awaits_reply():
                        self._talk.receive(await self._socket.recv(decode=False))

    async def _disconnect(self) -> None:
        socket, self._socket = self._socket, None
        self._talk.disconnected()
        if socket:
            await socket.close()


class Opening:
    """A session to be: `await` it, or use it in `async with`, which also closes it."""

    def __init__(self, start: Callable[[], Awaitable[AsyncSession]]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, AsyncSession]:
        return self._start().__await__()

    async def __aenter__(self) -> AsyncSession:
        self._session = await self
        return self._session

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()


async def _each(frames: _Frames) -> AsyncIterator[Image | Frame]:
    if isinstance(frames, AsyncIterable):
        async for frame in frames:
            yield frame
    else:
        for frame in frames:
            yield frame
