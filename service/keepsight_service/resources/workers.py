"""The threads that decode and track, so that the event loop never does.

A job cannot be interrupted, so a long one must not take the thread that a short one needs. Jobs
go to one of three lanes by their expected time. Each lane has threads of its own, and serves first
the session that has had the least of their time (start-time fair queuing).
"""

import asyncio
import os
import sys
import time
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from heapq import heappop, heappush
from itertools import count
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, NamedTuple, TypeVar

from keepsight_service.resources.memory import Budget, Claim, refusal

T = TypeVar("T")

QUICK_SECONDS = 0.015
_LANE_SECONDS = (QUICK_SECONDS, 0.12)  # the longest job of each lane but the last
# Slower lanes have a lower priority, so that cameras get most of a core that they share. Any lower,
# and another program could keep a thread off its core for long, while that thread holds the GIL.
_NICENESS = (0, 3, 6)
_MEMORY_POLL_SECONDS = 0.005


class Cost(NamedTuple):
    """What a job is expected to take: CPU time, and memory while it runs."""

    seconds: float = 0
    memory: int = 0


class Account:
    """The CPU time that one session has had in each lane, and that its last job took."""

    def __init__(self) -> None:
        self.clocks = [0.0] * len(_NICENESS)
        self.last_seconds = 0.0


class _Job(NamedTuple):
    start: float
    """Its account's clock when it was queued. The earliest runs first."""
    order: int
    """Breaks ties, in the order of arrival."""
    work: Callable[[], Any]
    cost: Cost
    memory: Claim
    account: Account
    future: asyncio.Future[Any]


class Workers:
    """Used in place of `run_in_executor`, which can only run jobs in their order of arrival."""

    def __init__(self, threads: int, budget: Budget) -> None:
        self._budget = budget
        self._lanes = [_Lane(number, threads, budget) for number in range(len(_NICENESS))]
        self._newcomers = Account()

    def run(
        self, work: Callable[[], T], cost: Cost, account: Account | None = None
    ) -> asyncio.Future[T]:
        """Raises `overloaded` if its memory would not be free even after the jobs that run now.

        Jobs that belong to no session yet share one account.
        """
        budget, claim = self._budget, Claim(self._budget, "jobs")
        if not budget.is_roomy("jobs", cost.memory):
            budget.end_stalled_transfers(claim, cost.memory)
            if not budget.fits_after_jobs(claim, cost.memory):
                raise refusal("jobs")
        lane = self._lanes[bisect(_LANE_SECONDS, cost.seconds)]
        return lane.submit(work, cost, claim, account or self._newcomers)

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()


class _Lane:
    def __init__(self, number: int, threads: int, budget: Budget) -> None:
        self._number = number
        self._threads = threads
        self._budget = budget
        self._clock = 0.0
        self._order = count()
        # These two do the work of a PriorityQueue, whose locking in Python slows every frame.
        self._heap: list[_Job] = []
        self._wakeups: SimpleQueue[bool] = SimpleQueue()  # True for each job; False ends a thread
        self._first_for_memory = Lock()
        for _ in range(threads):
            Thread(target=self._work, daemon=True).start()

    def submit(
        self, work: Callable[[], T], cost: Cost, memory: Claim, account: Account
    ) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        start = max(self._clock, account.clocks[self._number])
        account.clocks[self._number] = start + cost.seconds
        heappush(self._heap, _Job(start, next(self._order), work, cost, memory, account, future))
        self._wakeups.put(True)
        return future

    def close(self) -> None:
        for _ in range(self._threads):
            self._wakeups.put(False)

    def _work(self) -> None:
        if sys.platform == "linux":  # elsewhere it would slow the whole process
            with suppress(OSError):
                os.nice(_NICENESS[self._number])
        used = time.thread_time()
        while self._wakeups.get():
            used = self._perform(heappop(self._heap), used)

    def _perform(self, job: _Job, used_before: float) -> float:
        """Run a job. Takes and returns this thread's CPU time, so as to read it once a job."""
        self._clock = max(self._clock, job.start)
        value = failure = None
        try:
            self._claim_memory(job)
            value = job.work()
        except Exception as error:
            failure = error
        job.memory.release()
        used = time.thread_time()
        try:  # noqa: SIM105  # `suppress` would add three calls to every frame
            job.future.get_loop().call_soon_threadsafe(
                self._settle, job, value, failure, used - used_before
            )
        except RuntimeError:  # the server has stopped, and its loop is closed
            pass
        del failure, job  # a traceback holds this call, and that cycle would keep the frame
        return used

    def _claim_memory(self, job: _Job) -> None:
        """A slow job may wait for running jobs to free their memory. A quick one is refused."""
        claim, size = job.memory, job.cost.memory
        with self._first_for_memory:
            while not claim.try_resize(size):
                if not (self._number and self._budget.fits_after_jobs(claim, size)):
                    raise refusal("jobs")
                time.sleep(_MEMORY_POLL_SECONDS)

    def _settle(self, job: _Job, value: object, failure: Exception | None, seconds: float) -> None:
        job.account.clocks[self._number] += seconds - job.cost.seconds
        job.account.last_seconds = seconds
        if job.future.cancelled():
            return
        if failure:
            job.future.set_exception(failure)
        else:
            job.future.set_result(value)
