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
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, Self

import httpx
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import WebSocketException

from keepsight import Detections, KeepsightError
from keepsight_service.client.base import BaseClient, BaseSession
from keepsight_service.client.connecting import connect_async
from keepsight_service.client.frames import Frame, Image
from keepsight_service.client.options import IDLE_PING_TIMEOUT_S, Boxes
from keepsight_service.client.sources import LAST_READ_S, QUICK_READ_S, AsyncSource
from keepsight_service.client.watching import AsyncWatch
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import Changes

_Frames = Iterable[Image | Frame] | AsyncIterable[Image | Frame]


class AsyncClient(BaseClient):
    """A Keepsight server. Tasks may share it; each session is for one task at a time."""

    def open(
        self,
        frame: Image,
        box: Boxes | None = None,
        *,
        detections: Detections | None = None,
        tracker: str = "fssl-ct",
        preset: str = "robust",
        seed: int = 0,
        params: Mapping[str, Any] | None = None,
    ) -> "Opening":
        """Start tracking one box, a list of them, a mapping from id to box, or what is detected."""
        opening = self._options.opening(frame, box, detections, tracker, preset, seed, params)
        return self._session("POST", "/v1/sessions", **opening)

    def restore(self, snapshot: bytes) -> "Opening":
        """Continue, as a new session, from a `AsyncSession.snapshot` of any server."""
        return self._session("POST", "/v1/sessions/restore", content=snapshot)

    def attach(self, session_id: str) -> "Opening":
        """Continue a session that is open on the server."""
        return self._session("GET", f"/v1/sessions/{session_id}")

    def watch(self, session_id: str) -> AsyncWatch:
        """A session's last result and those that follow, until it ends. It stays with its owner.

        A caller that falls behind gets the newest.
        """
        return AsyncWatch(self._options, session_id)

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
        self._connecting: asyncio.Task[ClientConnection] | None = None
        self._reading: AsyncSource | None = None
        self._given_up: list[asyncio.Future[Any]] = []

    async def update(
        self,
        frame: Image,
        *,
        seq: int | None = None,
        timestamp: float | None = None,
        set: Changes | None = None,
        detections: Detections | None = None,
    ) -> FrameResult:
        """Track one frame. `set` maps ids to boxes, or None, to correct, add or remove targets."""
        if self._reading and seq != self.seq:
            self._reading.salvage()
        await self._exchange_until(self._talk.can_queue)
        self._talk.submit(Frame(frame, seq, timestamp, set, detections), depth=1)
        await self._exchange_until(self._talk.has_all_outcomes)
        return self._talk.take_last_result()

    def stream(self, frames: _Frames, *, depth: int | None = None) -> "Results":
        """Track each frame, with up to `depth` on their way at once, and yield results in order.

        If it ends early, the frames it had read ahead come first in the next `stream`. If it is
        cancelled, the same iterator can go on.
        """
        return Results(self, AsyncSource(frames, self._talk, depth))

    async def snapshot(self) -> bytes:
        """The session after every frame given to it, for `AsyncClient.restore`."""
        await self._disconnect()  # resuming shows whether the server has crashed meanwhile
        await self._exchange_until(self._talk.is_settled)
        return await self._request("GET", f"/v1/sessions/{self.id}/snapshot")

    async def close(self) -> None:
        """End the session. If the server can't be told, it expires there."""
        for read in (*self._given_up, self._reading.read if self._reading else None):
            if read:
                read.cancel()
        self._reading = None
        await self._disconnect()
        with suppress(KeepsightError):
            await self._request("DELETE", f"/v1/sessions/{self.id}", timeout=5)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _next_result(self, source: AsyncSource) -> FrameResult | None:
        earlier, talk = self._reading, self._talk
        if earlier and earlier is not source and earlier.read and not source.inherit(earlier):
            await asyncio.wait([earlier.read], timeout=LAST_READ_S)
            earlier.give_up()
            self._given_up += [earlier.read] if earlier.read else []
        try:
            while not talk.has_outcome():
                if talk.has_room() and not source.ended:
                    await self._read_frame(source)
                elif talk.pending:
                    await self._exchange_until(talk.has_outcome)
                else:
                    return None
        finally:
            self._reading = source if source.read else None
        return talk.take_result()

    async def _read_frame(self, source: AsyncSource) -> None:
        """Read a frame and send it, unless a result comes first."""
        read, talk = source.reading(), self._talk
        if not read.done():
            await asyncio.wait([read], timeout=QUICK_READ_S if talk.pending else None)
        if not read.done():
            async with _until_done(read):
                await self._exchange_until(talk.has_outcome)
        if read.done():
            source.deliver()
            await self._exchange_until(talk.has_sent_all)

    async def _exchange_until(self, done: Callable[[], bool]) -> None:
        """It may be cancelled at any await, and keeps its connection and its frames."""
        try:
            while not done():
                socket = self._socket or await self._connected()
                try:
                    await self._exchange(socket, done)
                except (OSError, WebSocketException) as error:
                    self._abort()
                    self._connect_after(self._talk.liveness.retry_delay(error))
        except Exception:
            self._abort()
            self._talk.abandon()
            raise
        except BaseException:
            self._talk.copy_arrays()
            raise

    async def _exchange(self, socket: ClientConnection, done: Callable[[], bool]) -> None:
        talk = self._talk
        for message in talk.outgoing():
            socket.ping_timeout = None
            async with asyncio.timeout(self._options.timeout):
                await socket.send(message)  # it has queued all of it before it first waits
        if not done() and talk.awaits_reply():
            async with asyncio.timeout(talk.liveness.patience()):
                talk.receive(await socket.recv(decode=False))
        elif talk.has_room():
            with suppress(TimeoutError):  # or results would lag by the whole depth
                async with asyncio.timeout(0):
                    while talk.awaits_reply():
                        talk.receive(await socket.recv(decode=False))
        if not talk.awaits_reply():
            socket.ping_timeout = IDLE_PING_TIMEOUT_S

    async def _connected(self) -> ClientConnection:
        """Connecting is a task, or a caller with short timeouts would never get through it."""
        connecting = self._connecting or self._connect_after(0)
        await asyncio.wait([connecting])
        self._connecting = None
        self._socket = connecting.result()
        self._talk.liveness.note_activity()
        return self._socket

    def _connect_after(self, delay: float) -> asyncio.Task[ClientConnection]:
        async def keep_trying(delay: float) -> ClientConnection:
            while True:
                await asyncio.sleep(delay)
                try:
                    return await connect_async(self._options.stream_arguments(self.id, self.seq))
                except (OSError, WebSocketException) as error:
                    delay = self._talk.liveness.retry_delay(error)

        self._connecting = asyncio.create_task(keep_trying(delay))
        return self._connecting

    def _abort(self) -> None:
        if socket := self._detach():
            socket.transport.abort()

    async def _disconnect(self) -> None:
        if socket := self._detach():
            await socket.close()

    def _detach(self) -> ClientConnection | None:
        socket, connecting = self._socket, self._connecting
        self._socket = self._connecting = None
        self._talk.disconnected()
        if connecting and not (connecting.cancel() or connecting.cancelled()):
            return None if connecting.exception() else connecting.result()
        return socket


class Results(AsyncIterator[FrameResult]):
    """What `stream` returns. Unlike a generator, it goes on after a cancellation or an error."""

    def __init__(self, session: AsyncSession, source: AsyncSource) -> None:
        self._session = session
        self._source: AsyncSource | None = source

    async def __anext__(self) -> FrameResult:
        if self._source and (result := await self._session._next_result(self._source)):
            return result
        self._source = None
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """End it, and let a read that is under way finish, so that its source is free for use."""
        source, self._source = self._source, None
        if source and source.read:
            await asyncio.wait([source.read], timeout=LAST_READ_S)
            source.salvage()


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


@asynccontextmanager
async def _until_done(future: asyncio.Future[Any]) -> AsyncIterator[None]:
    """Cancels its block when `future` is done."""
    inside = True
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as block:

            def interrupt(_: object) -> None:
                if inside:  # it may have been scheduled just before the block ended
                    block.reschedule(0)

            future.add_done_callback(interrupt)
            try:
                yield
            finally:
                inside = False
                future.remove_done_callback(interrupt)
