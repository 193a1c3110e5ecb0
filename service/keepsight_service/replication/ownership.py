"""The sessions that this replica owns: checkpointing them, and checking that it still owns them."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from weakref import WeakKeyDictionary

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.replication.background import Background
from keepsight_service.replication.checkpoints import (
    LEASE_SECONDS,
    PATIENCE_SECONDS,
    CheckpointStore,
    OwnerStatus,
    Request,
)
from keepsight_service.resources import MIB, QUICK_SECONDS, Resources
from keepsight_service.sessions import costs
from keepsight_service.sessions.live import LiveSession
from keepsight_service.sessions.registry import CLOSED

logger = logging.getLogger(__name__)

CHECKPOINT_BYTES = 32 * MIB
"""Frame bytes after which a checkpoint is made early, as clients hold those frames for replay."""

_MOVED = ServiceError(Code.TAKEN_OVER, "this session has moved to another replica")
_NEVER = float("-inf")


@dataclass
class Ownership:
    """This replica's record of one session that it owns."""

    epoch: int = 0
    """The count of takeovers when it came here. Redis refuses writes with an older one."""
    saved_seq: int | None = None
    """The frame of the checkpoint that Redis last said it has."""
    changed: bool = True
    known_to_redis: bool = False
    confirmed_at: float = _NEVER
    """When Redis last said that this replica owns it, which starts a lease."""
    contested_until: float = _NEVER
    """Another replica has asked for the session, and may take it unasked up to this time."""
    corrected_seq: int | None = None
    """A frame that was corrected after it may have been saved."""
    unsaved_bytes: int = 0
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def checkpoint(self) -> int | None:
        """The frame from which a client could replay, unless it was corrected after its save."""
        return None if self.saved_seq == self.corrected_seq else self.saved_seq


class Owner:
    """This replica as the owner of sessions. `of` has its record of each.

    It calls `drop`, with the session's lock held, for one that has moved or been closed.
    """

    def __init__(
        self,
        store: CheckpointStore,
        resources: Resources,
        live: Mapping[str, LiveSession],
        drop: Callable[[LiveSession, ServiceError], None],
    ) -> None:
        self.of: WeakKeyDictionary[LiveSession, Ownership] = WeakKeyDictionary()
        self._store = store
        self._resources = resources
        self._live = live
        self._drop = drop
        self._jobs = Background()
        self._abandoned: list[Ownership] = []
        # Few saves run at once, so that frames never queue behind many. Heavy sessions have their
        # own turns, so that they do not delay the checkpoints of light ones.
        self._light_saves = asyncio.Semaphore(4)
        self._heavy_saves = asyncio.Semaphore(4)

    def start(self, checkpoint_seconds: float) -> None:
        self._periodic = asyncio.create_task(self._save_periodically(checkpoint_seconds))

    async def stop(self) -> int:
        """Save and release every session. Returns how many Redis may not have in full."""
        self._periodic.cancel()
        await self._jobs.finish()
        while count := len(self._live):  # each that goes frees memory for another's snapshot
            await asyncio.gather(*(self._save(live, "release") for live in self._live.values()))
            if len(self._live) == count:
                break
        # Without Redis, even an unchanged session's checkpoint may be gone.
        connected = self._store.connection.connected
        left = [self.of[live] for live in self._live.values()] + self._abandoned
        return sum(not connected or owned.changed or owned.checkpoint is None for owned in left)

    async def add_new(self, live: LiveSession) -> None:
        self.of[live] = Ownership()
        await self._save(live)
        if not self.of[live].known_to_redis:  # there was no memory for its snapshot
            async with live.lock:
                await self.confirm(live)

    def add_taken_over(self, live: LiveSession, epoch: int) -> None:
        """It starts unconfirmed: another replica may have asked for it while it was restored."""
        self.of[live] = Ownership(epoch, live.session.seq, changed=False, known_to_redis=True)

    def note_frame(self, live: LiveSession, size: int, *, correction: bool) -> None:
        owned = self.of[live]
        owned.changed = True
        if correction:
            owned.corrected_seq = live.session.seq
        owned.unsaved_bytes += size
        if owned.unsaved_bytes > CHECKPOINT_BYTES:
            self.save_if_changed(live)

    def note_abandoned(self, live: LiveSession) -> None:
        """A shutdown has cut its frame short, so it cannot be saved again."""
        self._abandoned.append(self.of[live])

    def save_if_changed(self, live: LiveSession) -> None:
        if self.of[live].changed and self._store.connection.connected:
            self._jobs.once(("checkpoint", live.id), lambda: self._save(live))

    async def save_correction(self, live: LiveSession) -> None:
        await asyncio.shield(self._jobs.once(("correction", live.id), lambda: self._save(live)))

    def answer(self, live: LiveSession, request: Request) -> None:
        """Do what another replica has asked."""
        if request == "release":
            self.of[live].contested_until = monotonic() + PATIENCE_SECONDS
        self._jobs.once((request, live.id), lambda: self._save(live, request))

    async def confirm(self, live: LiveSession) -> None:
        """Drop a session that was taken over or closed elsewhere. The caller holds its lock.

        Redis is asked only if the lease has run out or is contested. Without Redis, it goes on.
        """
        owned, now = self.of[live], monotonic()
        in_doubt = now - owned.confirmed_at >= LEASE_SECONDS or now < owned.contested_until
        while in_doubt and not live.ended and await self._store.connection.is_reachable():
            asked_at, owned.known_to_redis = monotonic(), True
            try:
                (status,) = await self._store.confirm({live.id: owned.epoch})
                if reason := self._note_status(live, status, asked_at):
                    self._drop(live, reason)
            except ServiceError:  # don't make every frame wait for a timeout
                owned.confirmed_at, owned.contested_until = monotonic(), _NEVER
            in_doubt = monotonic() - asked_at >= PATIENCE_SECONDS  # this process was frozen
        if self._store.is_closed(live.id):
            self._drop(live, CLOSED)

    def recover(self) -> None:
        """After an outage, Redis may have lost its data, and sessions may have moved or closed."""
        for owned in self.of.values():
            owned.confirmed_at = _NEVER
        self._jobs.start(self._confirm_and_save_all())

    async def _confirm_and_save_all(self) -> None:
        sessions, began = list(self._live.values()), monotonic()
        for live in sessions:
            self.of[live].changed = self.of[live].known_to_redis = True
        with suppress(ServiceError):
            epochs = {live.id: self.of[live].epoch for live in sessions}
            for live, status in zip(sessions, await self._store.confirm(epochs), strict=True):
                self._note_status(live, status, began)
                self.save_if_changed(live)  # which drops it, if it is no longer ours
            await self._store.close_again()

    async def _save_periodically(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            self._save_all_changed()

    def _save_all_changed(self) -> None:
        """Not inlined in the endless loop, where `live` would keep an ended session in memory."""
        for live in self._live.values():
            self.save_if_changed(live)

    async def _save(self, live: LiveSession, request: Request | None = None) -> None:
        """Make a checkpoint. The session's frames go on while it is sent, with two exceptions.

        They wait if another replica asked for it, as that needs the current state. They also wait
        for the first, as clients keep frames for replay only once they have heard of a checkpoint.
        """
        owned = self.of[live]
        seconds = max(live.frame_seconds, costs.snapshot_cost(live.memory.size).seconds)
        turn = self._heavy_saves if seconds > QUICK_SECONDS else self._light_saves
        async with owned.writing, turn:
            async with live.lock:
                if live.ended or not self._store.connection.connected:
                    return
                try:
                    data = await live.snapshot(self._resources)
                except ServiceError:
                    logger.warning("no memory for a checkpoint", extra={"session": live.label})
                    return
                write = self._write(live, live.session.seq, data, request, owned.changed)
                owned.changed, owned.unsaved_bytes = False, 0
                if request or owned.saved_seq is None:
                    if reason := await write:
                        self._drop(live, reason)
                    return
            if reason := await write:
                async with live.lock:
                    self._drop(live, reason)

    async def _write(
        self, live: LiveSession, seq: int, data: bytes, request: Request | None, changed: bool
    ) -> ServiceError | None:
        """Returns why the session must be dropped, if it must."""
        if self._store.is_closed(live.id):
            return CLOSED
        owned, began = self.of[live], monotonic()
        owned.known_to_redis = True
        with self._resources.admit("buffers") as in_transit:
            in_transit.force(2 * len(data))
            try:
                status = await self._store.save(live.id, owned.epoch, seq, data, request)
            except ServiceError:
                owned.changed |= changed
                return None
        if status.state == "full":
            owned.changed |= changed
        elif status.state == "owned":
            if request == "release":
                return _MOVED
            if not owned.changed:
                owned.corrected_seq = None
        return self._note_status(live, status, began)

    def _note_status(
        self, live: LiveSession, status: OwnerStatus, asked_at: float
    ) -> ServiceError | None:
        """Returns why the session must be dropped, if it must."""
        if status.state == "closed":
            self._store.remember_closed(live.id)
            return CLOSED
        if status.state == "moved":
            return _MOVED
        owned = self.of[live]
        owned.saved_seq, owned.confirmed_at = status.seq, asked_at
        return None
