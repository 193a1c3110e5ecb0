"""Passes work to threads, and their results to the event loop.

To wake a thread takes some 15 µs, and Python's queues and uvloop's `call_soon_threadsafe` hold the
GIL meanwhile. A write to a pipe or a socket does not.
"""

import asyncio
import os
import socket
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from threading import Barrier, Lock
from typing import Any, Generic, TypeVar

Job = TypeVar("Job", bound=tuple[Any, ...])


class WorkQueue(Generic[Job]):
    """The least job first, for so many threads."""

    def __init__(self, threads: int) -> None:
        self._jobs: list[Job] = []
        self._lock = Lock()
        self._sleepers = 0
        self._closed = False
        self._ear, self._bell = ear, _ = os.pipe()
        self._all_ended = Barrier(threads, lambda: os.close(ear))

    def put(self, job: Job) -> None:
        with self._lock:
            heappush(self._jobs, job)
            if not self._sleepers or self._closed:
                return
            self._sleepers -= 1
        os.write(self._bell, b"\0")

    def get(self) -> Job | None:
        """None once it is closed and empty."""
        while True:
            with self._lock:
                if self._jobs:
                    return heappop(self._jobs)
                self._sleepers += 1
            if not os.read(self._ear, 1):
                self._all_ended.wait()
                return None

    def close(self) -> None:
        """From the thread that puts."""
        self._closed = True
        os.close(self._bell)


class Mailbox(asyncio.Protocol):
    """Calls from any thread, which the event loop makes."""

    def __init__(self) -> None:
        self._calls: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._rung = False

    async def open(self) -> None:
        self._bell, ear = socket.socketpair()
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.connect_accepted_socket(lambda: self, ear)

    def post(self, callback: Callable[..., object], *arguments: object) -> None:
        """Once it is closed, nothing is called."""
        self._calls.append((callback, arguments))
        if not self._rung:
            self._rung = True
            try:  # noqa: SIM105
                self._bell.send(b"\0")
            except OSError:
                pass

    def data_received(self, data: bytes) -> None:
        self._rung = False
        while self._calls:
            callback, arguments = self._calls.popleft()
            callback(*arguments)

    def close(self) -> None:
        self._transport.close()
        self._bell.close()
