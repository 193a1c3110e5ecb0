import asyncio
import threading
import time
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

from keepsight_service.protocol import ServiceError
from keepsight_service.resources import MIB, Account, Cost, Resources, machine


def with_workers(scenario, threads=1):
    """Runs `scenario(workers)`, with a budget of 112 MiB."""

    async def run():
        workers = Resources(128 * MIB, MIB, threads)
        try:
            async with asyncio.timeout(20):
                return await scenario(workers)
        finally:
            workers.close()

    with mock.patch.object(machine, "memory_in_use", return_value=0):
        return asyncio.run(run())


async def occupy(workers, cost):
    """Starts a job, which ends when the event returned is set."""
    started, released = threading.Event(), threading.Event()
    workers.run(lambda: (started.set(), released.wait(20)), cost, Account())
    await asyncio.to_thread(started.wait, 20)
    return released


def test_a_short_job_waits_behind_no_longer_one():
    async def scenario(workers):
        holds = [await occupy(workers, Cost(seconds)) for seconds in (2, 0.05)]
        answer = await workers.run(lambda: "tracked", Cost(0.002), Account())
        for hold in holds:
            hold.set()
        return answer

    assert with_workers(scenario) == "tracked"


def test_sessions_get_equal_time_and_not_equal_turns(monkeypatch):
    clock, turns = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(time, "thread_time", lambda: clock.now)

    async def scenario(workers):
        async def session(seconds):
            account = Account()
            while len(turns) < 240:
                await workers.run(partial(spend, seconds), Cost(), account)

        await asyncio.gather(*map(session, [0.001] * 4 + [0.005] * 4))

    def spend(seconds):
        time.sleep(0.002)  # for the session before to ask again
        clock.now += seconds
        turns.append(seconds)

    with_workers(scenario)
    assert turns.count(0.001) > 3 * turns.count(0.005) > 0


def test_a_flood_of_new_sessions_shares_one_sessions_turns():
    async def scenario(workers):
        hold, order = await occupy(workers, Cost()), []
        jobs = [workers.run(partial(order.append, "new"), Cost(0.002)) for _ in range(50)]
        jobs.append(workers.run(partial(order.append, "camera"), Cost(0.002), Account()))
        hold.set()
        await asyncio.gather(*jobs)
        return order

    assert with_workers(scenario).index("camera") <= 1


def test_a_long_job_waits_for_the_memory_of_another_and_a_quick_one_is_refused():
    async def scenario(workers):
        hold = await occupy(workers, Cost(1, 60 * MIB))
        waiting = workers.run(hold.is_set, Cost(1, 60 * MIB))
        with pytest.raises(ServiceError, match="short of memory"):
            await workers.run(hold.is_set, Cost(0.001, 60 * MIB))
        hold.set()
        return await waiting

    assert with_workers(scenario, threads=2) is True
