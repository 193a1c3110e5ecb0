"""The threads that decode and track, so that the event loop never does.

A job cannot be interrupted, so a long one must not take the thread that a short one needs. Jobs
go to one of three lanes by their expected time. Each lane has threads of its own, and serves first
the session that has had the least of them (start-time fair queuing).
"""

import asyncio
import math
import os
import sys
import time
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Lock, Thread
from typing import Any, NamedTuple, TypeVar

from keepsight_service.resources.handover import Mailbox, WorkQueue
from keepsight_service.resources.memory import Budget, Claim

T = TypeVar("T")

QUICK_SECONDS = 0.015
_LANE_SECONDS = (QUICK_SECONDS, 0.12)  # the longest job of each lane but the last
# Enough for cameras to get most of a core that they share. With more, another program could keep
# a thread that holds the GIL off its core for long.
_NICENESS = (0, 3, 6)


class Cost(NamedTuple):
    """What a job is expected to take: CPU time, and memory while it runs."""

    seconds: float = 0
    memory: int = 0


class Account:
    """The time that one session has had."""

    def __init__(self) -> None:
        self.clocks = [0.0] * len(_NICENESS)
        self.last_seconds = 0.0


class _Job(NamedTuple):
    start: float
    order: int
    work: Callable[[], Any]
    cost: Cost
    memory: Claim
    account: Account
    future: asyncio.Future[Any]


class Workers:
    """`run_in_executor` has no order but arrival, and takes two futures for every frame."""

    def __init__(self, threads: int, budget: Budget) -> None:
        self._budget = budget
        self._mailbox = mailbox = Mailbox()
        self._lanes = [_Lane(number, threads, budget, mailbox) for number in range(len(_NICENESS))]
        self._newcomers = Account()

    async def start(self) -> None:
        await self._mailbox.open()

    def run(
        self, work: Callable[[], T], cost: Cost, account: Account | None = None
    ) -> asyncio.Future[T]:
        """Raises `overloaded` if its memory would not be free even after the jobs that run now.

        Jobs that belong to no session yet share one account.
        """
        budget = self._budget
        claim = Claim(budget.jobs)
        if budget.shortfall(claim, cost.memory) > 0:
            budget.evict_for(claim, cost.memory)
            if not budget.fits_after_jobs(claim, cost.memory):
                raise budget.jobs.error()
        lane = self._lanes[bisect(_LANE_SECONDS, cost.seconds)]
        return lane.submit(work, cost, claim, account or self._newcomers)

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()
        self._mailbox.close()


class _Lane:
    def __init__(self, number: int, threads: int, budget: Budget, mailbox: Mailbox) -> None:
        self._number = number
        self._mailbox = mailbox
        self._budget = budget
        self._clock = 0.0
        self._order = count()
        self._jobs: WorkQueue[_Job] = WorkQueue(threads)
        self._first_for_memory = Lock()
        for _ in range(threads):
            Thread(target=self._work, daemon=True).start()

    def submit(
        self, work: Callable[[], T], cost: Cost, memory: Claim, account: Account
    ) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        start = max(self._clock, account.clocks[self._number])
        account.clocks[self._number] = start + cost.seconds
        self._jobs.put(_Job(start, next(self._order), work, cost, memory, account, future))
        return future

    def close(self) -> None:
        self._jobs.close()

    def _work(self) -> None:
        if sys.platform == "linux":  # elsewhere it would slow the whole process
            with suppress(OSError):
                os.nice(_NICENESS[self._number])
        used = time.thread_time()
        while job := self._jobs.get():
            used = self._perform(job, used)
            del job  # or an idle thread would keep its frame

    def _perform(self, job: _Job, used_before: float) -> float:
        """Takes and returns this thread's CPU time, which costs a system call to read."""
        self._clock = max(self._clock, job.start)
        value = failure = None
        try:
            if self._number:
                self._wait_for_memory(job.memory, job.cost.memory)
            elif not job.memory.try_resize(job.cost.memory):  # a quick job has no time to wait
                raise self._budget.jobs.error()
            value = job.work()
        except Exception as error:
            failure = error
        job.memory.release()
        used = time.thread_time()
        self._mailbox.post(self._settle, job, value, failure, used - used_before)
        del failure, job  # a traceback holds this call, and a cycle would keep the frame
        return used

    def _wait_for_memory(self, claim: Claim, size: int) -> None:
        with self._first_for_memory:
            while not claim.try_resize(size):
                if not self._budget.fits_after_jobs(claim, size):
                    raise self._budget.jobs.error()
                time.sleep(0.005)

    def _settle(self, job: _Job, value: object, failure: Exception | None, seconds: float) -> None:
        job.account.clocks[self._number] += seconds - job.cost.seconds
        job.account.last_seconds = seconds
        if job.future.cancelled():
            return
        if failure:
            job.future.set_exception(failure)
        else:
            job.future.set_result(value)


def available_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores this process may run on, or its container's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        with suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                return min(cores or 1, math.ceil(quota / period))
    return cores or 1
