"""Jobs that go on while their caller does not wait."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    def start(self, job: Coroutine[Any, Any, object]) -> None:
        self.once(object(), lambda: job)

    def once(self, key: Hashable, job: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        """Start a job, unless one is running under that key."""

        async def run() -> T:
            try:
                return await job()
            finally:
                del self._tasks[key]

        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(run())
        return self._tasks[key]

    async def finish(self) -> None:
        """Wait for them all, and for any that they start."""
        while running := [task for task in self._tasks.values() if not task.done()]:
            await asyncio.wait(running)


async def cancel(task: asyncio.Task[Any]) -> None:
    """Cancel until it ends. redis-py can swallow a cancellation that comes as a command ends."""
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.1)
