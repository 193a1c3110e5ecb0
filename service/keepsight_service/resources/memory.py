"""One budget for all the memory that clients can make the server use.

Memory is claimed before it is allocated. Two rules keep a few clients from taking it all: a large
claim must leave room for small ones, and a transfer that stalls gives way to any other claim.
"""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from time import monotonic
from typing import Self

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.resources import machine

MIB = 2**20
STALL_SECONDS = 0.5
"""A transfer has stalled when it takes longer than this over a 64th of its bytes."""

_ADVICE = "give the server more memory, or raise KEEPSIGHT_MAX_MEMORY_BYTES"


@dataclass(eq=False)
class Share:
    """One use of the budget, with a ceiling of its own."""

    budget: "Budget"
    code: Code
    refusal: str
    ceiling: int = 0
    used: int = 0

    def claim(self, size: int = 0) -> "Claim":
        claim = Claim(self)
        claim.resize(size)
        return claim

    def error(self) -> ServiceError:
        return ServiceError(self.code, self.refusal)


class Claim:
    """Bytes that count against the budget until they are released."""

    def __init__(self, share: Share) -> None:
        self.share = share
        self.size = 0

    def resize(self, size: int) -> None:
        """Raises its share's error if there is no room. For the event loop, as it may evict."""
        if not self.try_resize(size):
            self.share.budget.evict_for(self, size)
            if not self.try_resize(size):
                raise self.share.error()

    def try_resize(self, size: int) -> bool:
        return size == self.size or self.share.budget.record(self, size, forced=False)

    def force(self, size: int) -> None:
        """For memory that is already in use, which can only make later claims fail."""
        if size != self.size:
            self.share.budget.record(self, size, forced=True)

    def release(self) -> None:
        if self.size:
            self.share.budget.record(self, 0, forced=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Transfer(Claim):
    """A claim for bytes on their way from or to a client. Until `finish`, it may be evicted."""

    def __init__(self, share: Share, on_evicted: Callable[[], None]) -> None:
        super().__init__(share)
        self._moved = 0
        self.progressed_at = monotonic()
        share.budget.transfers[self] = on_evicted

    def resize(self, size: int) -> None:
        if not self.size:  # until now it was the server that kept it waiting
            self.progressed_at = monotonic()
        super().resize(size)

    def advance(self, count: int) -> None:
        self._moved += count
        if 64 * self._moved >= self.size:
            self._moved, self.progressed_at = 0, monotonic()

    def finish(self) -> None:
        self.share.budget.transfers.pop(self, None)

    def release(self) -> None:
        self.finish()
        super().release()


class Budget:
    """What a process's `cap` leaves after the program itself and a reserve."""

    def __init__(self, cap: int, max_queued_bytes: int) -> None:
        self.cap = cap
        self.reserve = min(cap // 8, 256 * MIB)
        """For what is not claimed: connections with no request, and the allocator's waste."""
        self.used = 0
        self.transfers: dict[Transfer, Callable[[], None]] = {}
        self._max_queued_bytes = max_queued_bytes
        self._lock = Lock()

        busy = f"this server is short of memory; try again shortly, {_ADVICE}"
        self.sessions = Share(
            self,
            Code.SERVER_FULL,
            f"this server has no memory for more targets; close some sessions, {_ADVICE}",
        )
        self.connections = Share(
            self,
            Code.SERVER_FULL,
            f"this server has no memory for more connections; try again later, {_ADVICE}",
        )
        self.messages = Share(
            self,
            Code.OVERLOADED,
            "too many bytes of frames are waiting on this server; send this one again shortly, "
            "give the server more memory, or raise KEEPSIGHT_MAX_QUEUED_BYTES",
        )
        self.jobs = Share(self, Code.OVERLOADED, busy)
        self.buffers = Share(self, Code.OVERLOADED, busy)
        self.calibrate()

    def calibrate(self) -> None:
        """Take the process as it is now for the program itself."""
        machine.return_free_memory()
        self._program = machine.memory_in_use()
        self.unclaimed, self._freed, self._measured_at = 0, 0, monotonic()
        # Much of the program is mapped files, which the kernel drops under a tight cap.
        self.limit = limit = max(self.cap - self._program - self.reserve, self.cap // 8)
        # Whatever lasts must leave room for the frames of the sessions that are open.
        self.sessions.ceiling = limit - min(limit // 2, 512 * MIB)
        self.connections.ceiling = limit // 6
        self.messages.ceiling = min(self._max_queued_bytes, limit // 2)
        self.jobs.ceiling = self.buffers.ceiling = limit

    def could_hold(self, size: int) -> bool:
        """Whether it would fit if the server had nothing else to do."""
        return size + _room_to_leave(size, self.limit) <= self.limit

    def shortfall(self, claim: Claim, size: int) -> int:
        """The bytes that others must release before a claim can have that size."""
        if self.used + self.unclaimed + 2 * size <= claim.share.ceiling:  # as for most frames
            return 0
        return max(self._over_ceiling(claim, size), self._over_limit(claim, size))

    def fits_after_jobs(self, claim: Claim, size: int) -> bool:
        with self._lock:
            return self.shortfall(claim, size) <= self.jobs.used

    def record(self, claim: Claim, size: int, *, forced: bool) -> bool:
        growth = size - claim.size
        if growth > 0 and (self.unclaimed or self.used + self._freed + growth > self.limit):
            self.reconcile()
        with self._lock:
            if growth < 0:
                self._freed -= growth
            elif not forced and self.shortfall(claim, size) > 0:
                return False
            self.used += growth
            claim.share.used += growth
            claim.size = size
        return True

    def evict_for(self, claim: Claim, size: int) -> None:
        """End transfers that have stalled or are over twice the size, if that makes room."""
        stalled_before = monotonic() - STALL_SECONDS
        any_share = self._over_ceiling(claim, size) <= 0
        candidates = [
            transfer
            for transfer in self.transfers
            if (transfer.progressed_at < stalled_before or transfer.size > 2 * size)
            and (any_share or transfer.share is claim.share)
            and transfer is not claim
            and transfer.size
        ]
        held = sum(transfer.size for transfer in candidates)
        empties_share = not any_share and held == claim.share.used - claim.size
        if held < self.shortfall(claim, size) and not empties_share:
            return
        # A much smaller one goes last: it frees little, and may be a camera on a poor link.
        candidates.sort(
            key=lambda each: (
                each.progressed_at < stalled_before and 2 * each.size > size,
                each.size,
            )
        )
        while candidates and self.shortfall(claim, size) > 0:
            transfer = candidates.pop()
            on_evicted = self.transfers.pop(transfer)
            transfer.force(0)
            on_evicted()

    def reconcile(self) -> None:
        """Make what was freed really go, and count what nobody claimed. Vital near the limit."""
        if self._freed < self.reserve // 4 and monotonic() < self._measured_at + 0.25:
            return
        self._freed, self._measured_at = 0, monotonic()
        machine.return_free_memory()
        used = self.used  # a job may end while the process is measured
        grown = machine.memory_in_use() - self._program
        self.unclaimed = max(grown - max(used, self.used) - self.reserve // 2, 0)

    def _over_ceiling(self, claim: Claim, size: int) -> int:
        share = claim.share
        others = share.used - claim.size
        return others + size + (others and _room_to_leave(size, share.ceiling)) - share.ceiling

    def _over_limit(self, claim: Claim, size: int) -> int:
        others = self.used + self.unclaimed - claim.size
        return others + size + _room_to_leave(size, self.limit) - self.limit


def _room_to_leave(size: int, limit: int) -> int:
    return min(size, limit // 8)
