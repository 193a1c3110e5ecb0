"""The one way in which the rest of the server gets memory and worker time."""

import asyncio
from collections.abc import Callable
from typing import Literal, TypeVar

from keepsight_service.resources.memory import Budget, Claim, Share
from keepsight_service.resources.workers import Account, Cost, Workers

T = TypeVar("T")

Use = Literal["sessions", "connections", "messages", "buffers"]


class Resources:
    def __init__(self, budget: Budget, workers: Workers) -> None:
        self._budget = budget
        self._workers = workers

    def admit(self, use: Use, size: int = 0) -> Claim:
        """Claim memory before it is allocated. Raises that use's 503 if there is no room."""
        share: Share = getattr(self._budget, use)
        return share.claim(size)

    def run(
        self, work: Callable[[], T], cost: Cost, account: Account | None = None
    ) -> asyncio.Future[T]:
        """Admit a job's memory, and queue it for a worker thread."""
        return self._workers.run(work, cost, account)

    @property
    def limit(self) -> int:
        """The bytes that clients may use in all."""
        return self._budget.limit

    def could_hold(self, size: int) -> bool:
        """Whether so many bytes would fit if the server had nothing else to do."""
        return self._budget.could_hold(size)
