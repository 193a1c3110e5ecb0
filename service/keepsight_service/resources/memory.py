"""One budget for all the memory that clients can make the server use.

Memory is claimed before it is allocated. Two rules keep a few clients from taking it all: a large
claim must leave room for small ones, and while room is short an upload or a download must keep up
a least rate.
"""

from collections.abc import Callable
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


def refusal(use: Use) -> ServiceError:
    """The 503 for a claim of that use which has no room."""
    return ServiceError(*_REFUSALS[use])


class Claim:
    """Bytes that count against the budget until they are released.

    With `on_stalled` it is a transfer, which is held to the least rate until it is finished.
    """

    def __init__(
        self, budget: "Budget", use: Use, on_stalled: Callable[[ServiceError], None] | None = None
    ) -> None:
        self.use = use
        self.size = 0
        self.on_stalled = on_stalled
        self._budget = budget
        self._moved = 0

    def resize(self, size: int, *, overdraw: bool = False) -> None:
        """Raises its use's error if there is no room. Only for the event loop's thread.

        With `overdraw`, its use may also take half of the budget that lies above its ceiling.
        """
        budget = self._budget
        if not budget.record(self, size, overdraw=overdraw):
            budget.end_stalled_transfers(self, size)
            if not budget.record(self, size, overdraw=overdraw):
                raise refusal(self.use)
        if self.on_stalled and size:
            budget.transfers.setdefault(self, monotonic())

    def try_resize(self, size: int) -> bool:
        """False if there is no room. It ends no stalled transfer, so any thread may call it."""
        return self._budget.record(self, size)

    def force(self, size: int) -> None:
        """For memory that is already in use, which can only make later claims fail."""
        self._budget.record(self, size, force=True)

    def advance(self, count: int) -> None:
        """Note that a transfer has moved so many more bytes."""
        self._moved += count
        if _STEPS * self._moved >= self.size and self in self._budget.transfers:
            self._moved, self._budget.transfers[self] = 0, monotonic()

    def finish(self) -> None:
        """Note that a transfer is complete. Its bytes stay claimed."""
        self.on_stalled = None
        self._budget.transfers.pop(self, None)

    def release(self) -> None:
        if self.on_stalled:
            self.finish()
        self._budget.record(self, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Budget:
    """What a process's `cap` leaves for clients, after the program itself and a reserve."""

    def __init__(self, cap: int, max_queued_bytes: int) -> None:
        self.reserve = min(cap // 8, 256 * MIB)
        """For what is not claimed: idle connections, and the allocator's waste."""
        self.claimed = dict.fromkeys(_REFUSALS, 0)
        self.transfers: dict[Claim, float] = {}
        """Each with the time when it last made progress."""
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
        self.ceilings: dict[Use, int] = {
            # Sessions and connections last long, so they must leave room for their own frames.
            "sessions": limit - min(limit // 2, 512 * MIB),
            "connections": limit // 6,
            "messages": min(self._max_queued_bytes, limit // 2),
            "jobs": limit,
            "buffers": limit,
        }

    def could_hold(self, size: int) -> bool:
        return size + _room_to_leave(size, self.limit) <= self.limit

    def is_roomy(self, use: Use, size: int) -> bool:
        """A quick test that a claim would fit with room to spare, as most frames do."""
        return self._used + self._unclaimed + 2 * size <= self.ceilings[use]

    def fits_after_jobs(self, job: Claim, size: int) -> bool:
        """Whether a job will have room once the jobs that run now have ended."""
        with self._lock:
            return self._over_limit(job, size) <= self.claimed["jobs"]

    def record(
        self, claim: Claim, size: int, *, overdraw: bool = False, force: bool = False
    ) -> bool:
        """Give a claim a new size. False if there is no room."""
        if not (growth := size - claim.size):
            return True
        if growth > 0 and (self._unclaimed or self._used + self._freed + growth > self.limit):
            self.reconcile()
        with self._lock:
            if growth < 0:
                self._freed -= growth
            elif not (force or self.is_roomy(claim.use, size) or self._fits(claim, size, overdraw)):
                return False
            self._used += growth
            self.claimed[claim.use] += growth
        claim.size = size
        return True

    def end_stalled_transfers(self, claim: Claim, size: int) -> None:
        """End those whose memory could help a claim that has no room for that size."""
        if self._fits(claim, size, overdraw=False):
            return
        any_use_helps = self._over_ceiling(claim, size) <= 0
        stalled_before = monotonic() - STALL_SECONDS
        for rival in [each for each, at in self.transfers.items() if at < stalled_before]:
            helps = rival is not claim and (any_use_helps or rival.use == claim.use)
            if helps and (tell := rival.on_stalled):
                rival.release()
                tell(refusal(rival.use))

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

    def _fits(self, claim: Claim, size: int, overdraw: bool) -> bool:
        overdraft = (self.limit - self.ceilings[claim.use]) // 2 if overdraw else 0
        return self._over_limit(claim, size) <= 0 and self._over_ceiling(claim, size) <= overdraft

    def _over_limit(self, claim: Claim, size: int) -> int:
        """By how many bytes a claim of that size would pass the whole budget."""
        others = self._used + self._unclaimed - claim.size
        return others + size + _room_to_leave(size, self.limit) - self.limit

    def _over_ceiling(self, claim: Claim, size: int) -> int:
        """By how many it would pass its use's ceiling. If it is alone there, it may fill it."""
        others, ceiling = self.claimed[claim.use] - claim.size, self.ceilings[claim.use]
        return others + size + (others and _room_to_leave(size, ceiling)) - ceiling


def _room_to_leave(size: int, limit: int) -> int:
    """A claim leaves as much free as it takes, so that small frames fit when large ones do not."""
    return min(size, limit // 8)
