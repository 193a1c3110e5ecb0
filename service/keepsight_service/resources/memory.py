"""One budget for all the memory that clients can make the server use.

Memory is claimed before it is allocated. Two rules keep a few clients from taking it all: a large
claim must leave room for small ones, and while room is short an upload or a download must keep up
a least rate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from time import monotonic
from typing import Literal, Self

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.resources import machine

MIB = 2**20
STALL_SECONDS = 0.5
"""The least rate: a transfer has stalled when a 64th of its bytes takes longer than this."""

Use = Literal["sessions", "connections", "messages", "jobs", "buffers"]

_STEPS = 64
_MEASURE_SECONDS = 0.25
_ADVICE = "give the server more memory, or raise KEEPSIGHT_MAX_MEMORY_BYTES"
_BUSY = Code.OVERLOADED, f"this server is short of memory; try again shortly, {_ADVICE}"
_REFUSALS: dict[Use, tuple[Code, str]] = {
    "sessions": (
        Code.SERVER_FULL,
        f"this server has no memory for more targets; close some sessions, {_ADVICE}",
    ),
    "connections": (
        Code.SERVER_FULL,
        f"this server has no memory for more connections; try again later, {_ADVICE}",
    ),
    "messages": (
        Code.OVERLOADED,
        "too many bytes of frames are waiting on this server; send this one again shortly, "
        "give the server more memory, or raise KEEPSIGHT_MAX_QUEUED_BYTES",
    ),
    "jobs": _BUSY,
    "buffers": _BUSY,
}


@dataclass(eq=False)
class Share:
    """One use of the budget, with a ceiling of its own."""

    budget: "Budget"
    use: Use
    ceiling: int = 0
    used: int = 0

    def error(self) -> ServiceError:
        return ServiceError(*_REFUSALS[self.use])


class Claim:
    """Bytes that count against the budget until they are released.

    With `on_stalled` it is a transfer, which is held to the least rate until it is finished.
    """

    def __init__(
        self, share: Share, on_stalled: Callable[[ServiceError], None] | None = None
    ) -> None:
        self.size = 0
        self._share = share
        self._budget = share.budget
        self._on_stalled = on_stalled
        self._moved = 0
        self._progressed_at = 0.0

    def resize(self, size: int) -> None:
        """Raises its use's error if there is no room. Only for the event loop's thread."""
        if not self.try_resize(size):
            self.end_stalled_rivals(size)
            if not self.try_resize(size):
                raise self._share.error()
        if self._on_stalled and size and self not in self._budget.transfers:
            self._budget.transfers.add(self)
            self._progressed_at = monotonic()

    def try_resize(self, size: int) -> bool:
        """False if there is no room. For any thread."""
        return self._record(size, forced=False)

    def try_overdraw(self, size: int) -> bool:
        """As `try_resize`, but its use may also take half of the budget above its ceiling."""
        if self.try_resize(size):
            return True
        budget, share = self._budget, self._share
        allowance = (budget.limit - share.ceiling) // 2
        over_allowance = budget.over_ceiling(share, self.size, size) - allowance
        if max(over_allowance, budget.over_limit(self.size, size)) > 0:
            return False
        self.force(size)
        return True

    def force(self, size: int) -> None:
        """For memory that is already in use, which can only make later claims fail."""
        self._record(size, forced=True)

    def advance(self, count: int) -> None:
        """Note that a transfer has moved so many more bytes."""
        self._moved += count
        if _STEPS * self._moved >= self.size:
            self._moved, self._progressed_at = 0, monotonic()

    def finish(self) -> None:
        """Note that a transfer is complete. Its bytes stay claimed."""
        self._on_stalled = None
        self._budget.transfers.discard(self)

    def release(self) -> None:
        if self._on_stalled:
            self.finish()
        self._record(0, forced=True)

    def shortfall(self, size: int) -> int:
        """The bytes that others must release before it can have that size."""
        return self._budget.shortfall(self._share, self.size, size)

    def end_stalled_rivals(self, size: int) -> None:
        """End the stalled transfers whose memory could help it to have that size."""
        any_use_helps = self._budget.over_ceiling(self._share, self.size, size) <= 0
        stalled_before = monotonic() - STALL_SECONDS
        for rival in self._budget.transfers - {self}:
            helps = any_use_helps or rival._share is self._share
            if helps and rival._progressed_at < stalled_before and (tell := rival._on_stalled):
                rival.release()
                tell(rival._share.error())

    def _record(self, size: int, *, forced: bool) -> bool:
        if size != self.size and not self._budget.record(self._share, self.size, size, forced):
            return False
        self.size = size
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Budget:
    """What a process's `cap` leaves for clients, after the program itself and a reserve."""

    def __init__(self, cap: int, max_queued_bytes: int) -> None:
        self.reserve = min(cap // 8, 256 * MIB)
        """For what is not claimed: idle connections, and the allocator's waste."""
        self.shares = {use: Share(self, use) for use in _REFUSALS}
        self.transfers: set[Claim] = set()
        self._used = 0
        self._cap = cap
        self._max_queued_bytes = max_queued_bytes
        self._lock = Lock()
        self.calibrate()

    def calibrate(self) -> None:
        """Take the memory that the process uses now to be the program's own."""
        machine.return_free_memory()
        self._program = machine.memory_in_use()
        self._unclaimed, self._freed, self._measured_at = 0, 0, monotonic()
        # Much of the program is mapped files, which the kernel drops under a tight cap.
        limit = max(self._cap - self._program - self.reserve, self._cap // 8)
        # The holes in the heap take address space, even once their pages are returned.
        self.limit = limit = min(limit, machine.address_space_left() * 3 // 4)
        shares = self.shares
        # Sessions and connections last long, so they must leave room for their own frames.
        shares["sessions"].ceiling = limit - min(limit // 2, 512 * MIB)
        shares["connections"].ceiling = limit // 6
        shares["messages"].ceiling = min(self._max_queued_bytes, limit // 2)
        shares["jobs"].ceiling = shares["buffers"].ceiling = limit

    def could_hold(self, size: int) -> bool:
        return size + _room_to_leave(size, self.limit) <= self.limit

    def shortfall(self, share: Share, held: int, size: int) -> int:
        """The bytes that others must release before a claim of `held` bytes can have `size`."""
        if self._used + self._unclaimed + 2 * size <= share.ceiling:  # as for most frames
            return 0
        return max(self.over_limit(held, size), self.over_ceiling(share, held, size))

    def over_limit(self, held: int, size: int) -> int:
        """By how many bytes that claim would pass the whole budget."""
        others = self._used + self._unclaimed - held
        return others + size + _room_to_leave(size, self.limit) - self.limit

    def over_ceiling(self, share: Share, held: int, size: int) -> int:
        """By how many it would pass its share's ceiling. If it is alone there, it may fill it."""
        others = share.used - held
        return others + size + (others and _room_to_leave(size, share.ceiling)) - share.ceiling

    def fits_after_jobs(self, size: int) -> bool:
        """Whether a job's memory will be free once the jobs that run now have ended."""
        jobs = self.shares["jobs"]
        with self._lock:
            return self.shortfall(jobs, 0, size) <= jobs.used

    def record(self, share: Share, held: int, size: int, forced: bool) -> bool:
        """Count a claim as `size` bytes in place of `held`. False if there is no room."""
        growth = size - held
        if growth > 0 and (self._unclaimed or self._used + self._freed + growth > self.limit):
            self.reconcile()
        with self._lock:
            if growth < 0:
                self._freed -= growth
            elif not forced and self.shortfall(share, held, size) > 0:
                return False
            self._used += growth
            share.used += growth
        return True

    def reconcile(self) -> None:
        """Return freed memory to the system, and measure what is in use that no claim explains.

        The allocator keeps what is freed, so near the limit the claims alone would understate it.
        """
        if self._freed < self.reserve // 4 and monotonic() < self._measured_at + _MEASURE_SECONDS:
            return
        self._freed, self._measured_at = 0, monotonic()
        machine.return_free_memory()
        used = self._used  # a job may end while the process is measured
        grown = machine.memory_in_use() - self._program
        self._unclaimed = max(grown - max(used, self._used) - self.reserve // 2, 0)


def _room_to_leave(size: int, limit: int) -> int:
    """A claim leaves as much free as it takes, so that small frames fit when large ones do not."""
    return min(size, limit // 8)
