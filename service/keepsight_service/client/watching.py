"""Watching a session. Its socket is read in the background, so a slow caller never lags."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Generator
from concurrent.futures import wait
from contextlib import suppress
from threading import Thread
from time import monotonic

from keepsight_service.client.backoff import Backoff
from keepsight_service.client.errors import CONNECTION_ERRORS, is_busy, is_temporary
from keepsight_service.client.server import Server
from keepsight_service.client.session import WAIT_S
from keepsight_service.protocol import Code, ErrorMessage, FrameResult, parse_message
from keepsight_service.protocol.errors import error_from
from keepsight_service.protocol.watching import is_news

BEHIND_S = 0.05
"""A caller that leaves a result waiting for this long skips to the newest."""


class _Backlog:
    """The results that the caller has not yet taken, each with the time that it came."""

    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self._waiting: list[tuple[float, FrameResult]] = []

    def put(self, result: FrameResult) -> None:
        self._waiting.append((monotonic(), result))
        self._skip_if_behind()
        self.changed.set()

    def take(self) -> FrameResult | None:
        self._skip_if_behind()
        self.changed.clear()
        return self._waiting.pop(0)[1] if self._waiting else None

    def _skip_if_behind(self) -> None:
        if self._waiting and (since := self._waiting[0][0]) < monotonic() - BEHIND_S:
            self._waiting = [(since, self._waiting[-1][1])]


async def _follow(server: Server, session_id: str, backoff: Backoff, backlog: _Backlog) -> None:
    """Fill the backlog, over as many connections as it takes, until the session ends."""
    last: FrameResult | None = None
    while True:
        try:
            async with await server.connect(session_id, "watch") as socket:
                while True:
                    message = parse_message(await socket.recv(decode=False))
                    if isinstance(message, ErrorMessage):
                        raise error_from(message.code, message.detail)
                    backoff.reset()
                    if isinstance(message, FrameResult) and is_news(message, last):
                        last, message.tag = message, None
                        backlog.put(message)
        except CONNECTION_ERRORS as cause:
            error = server.error_for(cause)
        if last and error.code == Code.SESSION_NOT_FOUND:
            return
        # Before any result, no answer most likely means a wrong URL, which is told at once.
        if not ((is_temporary if last else is_busy)(error.code) and backoff.schedule_retry()):
            raise error
        await asyncio.sleep(backoff.delay())


class AsyncWatch(AsyncIterator[FrameResult]):
    """What `watch` returns. Unlike a generator, it goes on after a cancellation."""

    def __init__(self, server: Server, session_id: str, reconnect_seconds: float) -> None:
        self._arguments = server, session_id, Backoff(reconnect_seconds)
        self._backlog = _Backlog()
        self._following: asyncio.Task[None] | None = None
        self._closed = False

    async def __anext__(self) -> FrameResult:
        backlog = self._backlog
        while not self._closed:
            if not self._following:
                self._following = asyncio.create_task(_follow(*self._arguments, backlog))
                self._following.add_done_callback(lambda _: backlog.changed.set())
                weakref.finalize(self, _cancel, self._following)  # for a caller that just breaks
            if result := backlog.take():
                return result
            if self._following.done():
                self._following.result()  # raises if it failed
                break
            await backlog.changed.wait()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._closed = True
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])


def blocking(results: AsyncWatch) -> Generator[FrameResult, None, None]:
    """A watch for the sync client, with an event loop on a thread of its own."""
    # Windows' default loop would take over this thread's signal handling.
    loop = asyncio.SelectorEventLoop()
    running = loop.create_task(asyncio.Event().wait())  # until it is cancelled

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # which cancels what is left
            runner.run(asyncio.wait([running]))

    async def take() -> FrameResult | None:
        return await anext(results, None)

    Thread(target=run, daemon=True).start()
    try:
        while True:
            taking = asyncio.run_coroutine_threadsafe(take(), loop)
            while not taking.done():
                wait([taking], WAIT_S)
            if not (result := taking.result()):
                return
            yield result
    finally:
        _cancel(running)


def _cancel(task: asyncio.Task[object]) -> None:
    """Safe on any thread, since the garbage collector may call it on any."""
    with suppress(RuntimeError):  # the loop has closed
        task.get_loop().call_soon_threadsafe(task.cancel)
