"""The asyncio client. It has the shape of `sync`, and may be cancelled at any await."""

import asyncio
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Iterator,
)
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import httpx
from websockets.asyncio.client import ClientConnection

from keepsight import KeepsightError
from keepsight.detections import AnyDetections
from keepsight_service.client.backoff import Backoff
from keepsight_service.client.base import BaseClient
from keepsight_service.client.frames import Frame, Image
from keepsight_service.client.reading import AsyncFrameReader
from keepsight_service.client.server import IDLE_PING_TIMEOUT_S, session_path
from keepsight_service.client.session import BaseSession, Wait
from keepsight_service.client.watching import AsyncWatch
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import Changes

_Frames = Iterable[Image | Frame] | AsyncIterable[Image | Frame]


class AsyncClient(BaseClient["Opening"]):
    """A Keepsight server. Tasks may share it; each session is for one task at a time."""

    def watch(self, session_id: str) -> AsyncWatch:
        """As `Client.watch`, for `async for`."""
        return AsyncWatch(self._server, session_id, self._options.reconnect_seconds)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(**self._server.http_arguments())

    def _open(self, method: str, path: str, **arguments: Any) -> "Opening":
        async def start() -> AsyncSession:
            body = await self._request(method, path, **arguments)
            return AsyncSession(self, self._server.session_info(body))

        return Opening(start)

    async def _request(
        self, method: str, path: str, *, retry: bool = True, **arguments: Any
    ) -> bytes:
        backoff = Backoff(self._options.reconnect_seconds if retry else 0)
        while True:
            try:
                response = await self._http.request(method, path, **arguments)
            except httpx.TransportError as error:
                raise self._server.error_for(error) from error
            if (body := self._server.body_unless_busy(response, backoff)) is not None:
                return body
            await asyncio.sleep(backoff.delay())


class AsyncSession(BaseSession):
    """The targets of one video. Its methods do as `Session`'s do, and are awaited."""

    def __init__(self, client: AsyncClient, info: SessionInfo) -> None:
        super().__init__(info, client._server, client._options)
        self._request = client._request
        # A task, or a caller with short timeouts would never get through a handshake.
        self._connection: asyncio.Task[ClientConnection] | None = None

    async def update(
        self,
        frame: Image,
        *,
        seq: int | None = None,
        timestamp: float | None = None,
        set: Changes | None = None,
        detections: AnyDetections | None = None,
    ) -> FrameResult:
        await self._run(self._update(Frame(frame, seq, timestamp, set, detections)))
        return self._conversation.take_last_result()

    def stream(self, frames: _Frames, *, depth: int | None = None) -> "Results":
        iterator = aiter(frames) if isinstance(frames, AsyncIterable) else iter(frames)
        return Results(self, AsyncFrameReader(iterator, depth))

    async def snapshot(self) -> bytes:
        if socket := self._detach():  # resuming shows whether the server has crashed meanwhile
            await socket.close()
        await self._run(self._until(self._conversation.is_settled))
        return await self._request("GET", f"{session_path(self.id)}/snapshot")

    async def close(self) -> None:
        for read in [*self._stalled_reads, *([self._reading[0]] if self._reading else [])]:
            read.cancel()
        self._reading = None
        if socket := self._detach():
            await socket.close()
        with suppress(KeepsightError):
            await self._request("DELETE", session_path(self.id), retry=False, timeout=5)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, steps: Iterator[Wait]) -> None:
        for seconds, read in steps:
            await (asyncio.wait([read], timeout=seconds) if read else self._exchange(seconds))

    async def _exchange(self, seconds: float) -> None:
        conversation = self._conversation
        try:
            if delay := conversation.backoff.delay():
                await asyncio.sleep(min(delay, seconds))
                return
            self._connection = self._connection or asyncio.create_task(self._connect())
            if not self._connection.done():
                await asyncio.wait([self._connection], timeout=seconds)
                return
            socket = self._connection.result()
            for message in conversation.outgoing():
                socket.ping_timeout = None
                async with asyncio.timeout(self._server.timeout):
                    await socket.send(message)  # it queues all of it before it can be cancelled
            with conversation.waiting(seconds) as timeout:
                async with asyncio.timeout(timeout):
                    while conversation.awaits_reply():
                        conversation.receive(await socket.recv(decode=False))
                        if seconds:
                            break
            if not conversation.awaits_reply():
                socket.ping_timeout = IDLE_PING_TIMEOUT_S
        except Exception as error:
            if broken := self._detach():
                broken.transport.abort()
            conversation.connection_failed(error, defer=not seconds)
        except BaseException:  # a cancellation, which leaves the connection whole
            conversation.copy_arrays()
            raise

    async def _connect(self) -> ClientConnection:
        socket = await self._server.connect(self.id, self._conversation.route)
        self._conversation.note_activity()
        return socket

    def _detach(self) -> ClientConnection | None:
        """Let go of the connection. Returns its socket, for closing, if it had opened."""
        connection, self._connection = self._connection, None
        self._conversation.disconnected()
        if not connection or connection.cancel() or connection.cancelled():
            return None
        return None if connection.exception() else connection.result()


class Results(AsyncIterator[FrameResult]):
    """What `stream` returns. Unlike a generator, it goes on after a cancellation or an error."""

    def __init__(self, session: AsyncSession, reader: AsyncFrameReader) -> None:
        self._session = session
        self._reader: AsyncFrameReader | None = reader

    async def __anext__(self) -> FrameResult:
        if self._reader:
            await self._session._run(self._session._stream(self._reader))
            if self._session._conversation.pending:
                return self._session._conversation.take_result()
        self._reader = None
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """End it, and let a read that is under way finish, so that the iterator is free for use."""
        if reader := self._reader:
            self._reader = None
            await self._session._run(self._session._end_stream(reader))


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
