"""Watching a session. Its socket is read in the background, so a slow caller never lags."""

import asyncio
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import suppress
from threading import Event, Lock, Thread
from time import monotonic
from urllib.parse import quote

from websockets.exceptions import WebSocketException

from keepsight_service.client.connecting import connect_async
from keepsight_service.client.liveness import Liveness
from keepsight_service.client.options import IDLE_PING_TIMEOUT_S, Options
from keepsight_service.protocol import Code, ErrorMessage, FrameResult, parse_message
from keepsight_service.protocol.errors import error_from, http_status
from keepsight_service.protocol.watching import is_news

BEHIND_S = 0.05
"""A caller that leaves a result waiting for this long skips to the newest."""


class _Reader:
    """Follows a session over as many connections as it takes. Any thread may `take`."""

    def __init__(self, options: Options, session_id: str, wake: Callable[[], None]) -> None:
        self.ended = False
        self._options = options
        self._session_id = session_id
        self._wake = wake
        self._liveness = Liveness(options)
        self._newest: FrameResult | None = None
        self._failure: Exception | None = None
        self._waiting: deque[tuple[float, FrameResult]] = deque()
        self._lock = Lock()

    def can_take(self) -> bool:
        return self.ended or bool(self._waiting)

    def take(self) -> FrameResult | None:
        """None at the end, unless the end was a failure."""
        with self._lock:
            self._skip_if_behind()
            if self._waiting:
                return self._waiting.popleft()[1]
        if self._failure:
            raise self._failure
        return None

    async def run(self) -> None:
        try:
            await self._follow()
        except Exception as error:
            self._failure = error
        finally:
            self.ended = True
            self._wake()

    async def _follow(self) -> None:
        while True:
            try:
                return await self._read_connection()
            except (OSError, WebSocketException) as error:
                if not self._newest:  # as when a session is opened, a wrong URL is told at once
                    raise self._options.unreachable(error) from error
                await asyncio.sleep(self._liveness.retry_delay(error))

    async def _read_connection(self) -> None:
        """Returns if the session ends. Raises ConnectionError for what is worth another try."""
        options = self._options
        base, name = options.url.removeprefix("http"), quote(self._session_id, safe="")
        arguments = options.stream_arguments(name, 0) | {
            "uri": f"ws{base}/v1/sessions/{name}/watch",
            "ping_timeout": IDLE_PING_TIMEOUT_S,
        }
        async with await connect_async(arguments) as socket:
            while True:
                match parse_message(await socket.recv(decode=False)):
                    case FrameResult() as result:
                        self._keep(result)
                    case ErrorMessage(code=Code.SESSION_NOT_FOUND) if self._newest:
                        return
                    case ErrorMessage() as error if self._newest and http_status(error.code) == 503:
                        raise ConnectionError(error.detail)
                    case ErrorMessage() as error:
                        raise error_from(error.code, error.detail)

    def _keep(self, result: FrameResult) -> None:
        self._liveness.reset_retries()
        if is_news(result, self._newest):
            self._newest, result.tag = result, None
            with self._lock:
                self._waiting.append((monotonic(), result))
                self._skip_if_behind()
            self._wake()

    def _skip_if_behind(self) -> None:
        waiting = self._waiting
        if waiting and (since := waiting[0][0]) < monotonic() - BEHIND_S:
            self._waiting = deque([(since, waiting[-1][1])])


def watch(options: Options, session_id: str) -> Generator[FrameResult, None, None]:
    woken, loop = Event(), asyncio.new_event_loop()
    reader = _Reader(options, session_id, woken.set)
    reading = loop.create_task(reader.run())

    def read() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([reading]))

    Thread(target=read, daemon=True).start()
    try:
        while True:
            while not reader.can_take():
                woken.wait()
                woken.clear()
            if not (result := reader.take()):
                return
            yield result
    finally:
        _cancel(reading)


class AsyncWatch(AsyncIterator[FrameResult]):
    """What `watch` returns. Unlike a generator, it goes on after a cancellation."""

    def __init__(self, options: Options, session_id: str) -> None:
        self._woken = asyncio.Event()
        self._reader = _Reader(options, session_id, self._woken.set)
        self._reading: asyncio.Task[None] | None = None
        self._closed = False

    async def __anext__(self) -> FrameResult:
        if not (self._reading or self._closed):
            self._reading = asyncio.create_task(self._reader.run())
            weakref.finalize(self, _cancel, self._reading)  # as after a `break`
        while not (self._closed or self._reader.can_take()):
            await self._woken.wait()
            self._woken.clear()
        if not self._closed and (result := self._reader.take()):
            return result
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._closed = True
        self._woken.set()
        if self._reading:
            self._reading.cancel()
            await asyncio.wait([self._reading])


def _cancel(task: asyncio.Task[None]) -> None:
    """From any thread, as garbage is collected on any."""
    with suppress(RuntimeError):  # the loop has closed
        task.get_loop().call_soon_threadsafe(task.cancel)
