import asyncio
import gc
import weakref

import pytest

from keepsight_service.resources import machine
from keepsight_service.resources.memory import MIB, Budget
from keepsight_service.server import garbage


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def restored_collector():
    thresholds = gc.get_threshold()
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


@pytest.mark.parametrize(
    ("claimed", "resident", "collected"), [(0, 0, True), (200, 200, False), (200, 400, True)]
)
def test_old_garbage_waits_only_on_a_busy_server_whose_memory_is_explained(
    monkeypatch, claimed, resident, collected
):
    monkeypatch.setattr(garbage, "CHECK_SECONDS", 0)
    monkeypatch.setattr(machine, "memory_in_use", lambda: 0)
    budget = Budget(1024 * MIB, MIB)
    budget.sessions.claim(claimed * MIB)
    budget.jobs.claim(64 * MIB).release()  # so that it is due to measure the process
    monkeypatch.setattr(machine, "memory_in_use", lambda: resident * MIB)

    async def is_collected():
        garbage.FullCollections(budget)
        cycle = Cycle()
        for _ in range(20):
            gc.collect(1)
        cycle = weakref.ref(cycle)
        for _ in range(20):
            await asyncio.sleep(0.005)
        return cycle() is None

    assert asyncio.run(is_collected()) == collected
