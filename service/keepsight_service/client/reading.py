"""Reading a stream's next frame in the background, so that a slow camera holds no result back."""

import asyncio
import contextvars
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any

from keepsight.errors import ParameterError
from keepsight_service.protocol.messages import RESULTS_KEPT
from keepsight_service.worker import Worker

END = object()
"""What a read gives when there are no more frames."""

Read = Future[Any] | asyncio.Future[Any]

_IN_MEMORY: tuple[type, ...] = type(iter([])), type(iter(()))


class FrameReader:
    """The frames of one call of `stream`."""

    def __init__(self, frames: Any, depth: int | None) -> None:
        if depth is not None and not 1 <= depth <= RESULTS_KEPT:
            raise ParameterError(f"depth must be from 1 to {RESULTS_KEPT}, not {depth}")
        self.frames, self.depth, self.ended = frames, depth, False
        self._context = contextvars.copy_context()
        self._worker: Worker | None = None

    def read(self, ahead: bool) -> Read:
        """Start a read. From the first that is `ahead` of a result, all run on one new thread."""
        if ahead and not self._worker and not isinstance(self.frames, _IN_MEMORY):
            self._worker = Worker()
        if self._worker:
            return self._worker.submit(next, self.frames, END)
        read: Future[Any] = Future()
        read.set_result(next(self.frames, END))
        return read


class AsyncFrameReader(FrameReader):
    def read(self, ahead: bool) -> Read:
        """An async iterator is read in a task, as a cancellation inside a generator ends it."""
        if isinstance(self.frames, AsyncIterator):
            return asyncio.create_task(_next(self.frames), context=self._context)
        read = super().read(ahead)
        return read if read.done() else asyncio.wrap_future(read)


async def _next(frames: AsyncIterator[Any]) -> Any:
    return await anext(frames, END)
