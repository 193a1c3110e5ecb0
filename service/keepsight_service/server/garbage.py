"""When Python looks through all its objects for cycles, which stops every thread meanwhile."""

import asyncio
import gc
from time import perf_counter

from keepsight_service.resources.memory import MIB, Budget

CHECK_SECONDS = 1.0

_NEVER = 2**30
_QUICK_BYTES = 32 * MIB  # with no more claimed, there are few objects to look through
_REST = 20  # times as long as a collection took


class FullCollections:
    """Python makes one whenever the objects have grown by a quarter. So they come in a flood of
    clients, when they take 0.1 s or more and find next to nothing. Here they wait until they are
    quick, or until the process has memory that no claim explains.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        young, middle, self._due_after = gc.get_threshold()
        gc.set_threshold(young, middle, _NEVER)
        gc.freeze()  # numba's and FastAPI's objects, which would add 0.2 s to each
        self._check()

    def _check(self) -> None:
        began = perf_counter()
        if gc.get_count()[2] > self._due_after and self._is_worthwhile():
            gc.collect()
        rest = max(_REST * (perf_counter() - began), CHECK_SECONDS)
        asyncio.get_running_loop().call_later(rest, self._check)

    def _is_worthwhile(self) -> bool:
        if self._budget.used <= _QUICK_BYTES:
            return True
        self._budget.reconcile()
        return self._budget.unclaimed > 0
