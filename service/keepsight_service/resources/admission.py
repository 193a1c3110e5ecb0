"""The one way in which the rest of the server gets memory and worker time."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from keepsight_service.protocol import ServiceError
from keepsight_service.resources.memory import Budget, Claim, Use
from keepsight_service.resources.workers import Account, Cost, Workers

T = TypeVar("T")

_TIDY_SECONDS = 10


class Resources:
    def __init__(self, max_memory_bytes: int, max_queued_bytes: int, threads: int) -> None:
        self._budget = Budget(max_memory_bytes, max_queued_bytes)
        self._workers = Workers(threads, self._budget)

    def admit(
        self, use: Use, size: int = 0, on_stalled: Callable[[ServiceError], None] | None = None
    ) -> Claim:
        """Claim memory before it is allocated. Raises that use's 503 if there is no room.

        Give `on_stalled` for bytes on their way from or to a client, and report their progress to
        the claim. If they are too slow while room is short, it is released and that is called.
        """
        claim = Claim(self._budget, use, on_stalled)
        if size:
            claim.resize(size)
        return claim

    def run(
        self, work: Callable[[], T], cost: Cost, account: Account | None = None
    ) -> asyncio.Future[T]:
        """Admit a job's memory, and queue it for a worker thread."""
        return self._workers.run(work, cost, account)

    @property
    def limit(self) -> int:
        """The bytes that clients may use in all."""
        return self._budget.limit

    @property
    def reserve(self) -> int:
        """The bytes set aside for what is never claimed, such as idle connections."""
        return self._budget.reserve

    def ceiling(self, use: Use) -> int:
        return self._budget.ceilings[use]

    def claimed(self) -> dict[Use, int]:
        return dict(self._budget.claimed)

    def could_hold(self, size: int) -> bool:
        """Whether so many bytes would fit if the server had nothing else to do."""
        return self._budget.could_hold(size)

    def calibrate(self) -> None:
        """Call once the program is loaded: what it uses now is taken off the clients' budget."""
        self._budget.calibrate()

    async def tidy(self) -> None:
        """Runs until cancelled, so that memory goes back to the system after a busy spell."""
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            self._budget.reconcile()

    def close(self) -> None:
        """The threads end once they have done the jobs that are queued."""
        self._workers.close()
