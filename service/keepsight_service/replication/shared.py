"""Sessions that are checkpointed in Redis, so that any replica can continue them."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from weakref import WeakKeyDictionary

from keepsight import KeepsightError
from keepsight_service.protocol import Code, Envelope, FrameResult, ServiceError, SessionInfo
from keepsight_service.replication.background import Background
from keepsight_service.replication.relay import Relay
from keepsight_service.replication.store import (
    LEASE_SECONDS,
    PATIENCE_SECONDS,
    Checkpoint,
    Request,
    Standing,
    Store,
)
from keepsight_service.resources.admission import Resources
from keepsight_service.resources.workers import QUICK_SECONDS, Cost
from keepsight_service.sessions import costs
from keepsight_service.sessions.feeds import Feed, results_from
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.registry import (
    CLOSED,
    EndStream,
    Entry,
    Registry,
    session_not_found,
)
from keepsight_service.sessions.session import Session
from keepsight_service.sessions.snapshot import restore_session

logger = logging.getLogger(__name__)

CHECKPOINT_BYTES = 32 * 2**20
"""Frame bytes after which a checkpoint is due early, so that clients can hold what to replay."""

_MOVED = ServiceError(Code.TAKEN_OVER, "this session has moved to another replica")
_NEVER = float("-inf")


@dataclass
class _Ownership:
    epoch: int
    saved_seq: int | None
    """Of the checkpoint that Redis last said it has."""
    changed: bool
    known_to_redis: bool
    confirmed_at: float = _NEVER
    contested_until: float = _NEVER
    """Another replica has asked for the session, and may seize it up to this time."""
    corrected_seq: int | None = None
    """A frame that was corrected after it may have been saved."""
    unsaved_bytes: int = 0
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def checkpoint(self) -> int | None:
        return None if self.saved_seq == self.corrected_seq else self.saved_seq


class SharedRegistry(Registry):
    def __init__(
        self,
        resources: Resources,
        limits: Limits,
        store: Store,
        *,
        max_sessions: int,
        idle_seconds: float,
        checkpoint_seconds: float,
    ) -> None:
        super().__init__(resources, limits, max_sessions=max_sessions, idle_seconds=idle_seconds)
        self._store = store
        self._relay = Relay(store, self.entries, self.feeds)
        self._checkpoint_seconds = checkpoint_seconds
        self._owned: WeakKeyDictionary[Entry, _Ownership] = WeakKeyDictionary()
        self._jobs = Background()
        # So that frames never queue behind many saves, nor a light session's behind heavy ones.
        self._few_light_saves = asyncio.Semaphore(4)
        self._few_heavy_saves = asyncio.Semaphore(4)

    async def start(self) -> None:
        await self._store.start(self._on_connected, self._on_request)
        await super().start()
        self._relay.start()
        self._periodic = asyncio.create_task(self._save_periodically())

    async def stop(self) -> int:
        await super().stop()
        self._periodic.cancel()
        await self._relay.stop()
        await self._jobs.finish()
        while count := len(self.entries):  # each that goes leaves memory for another's snapshot
            await asyncio.gather(*(self._save(entry, "release") for entry in self.entries.values()))
            if len(self.entries) == count:
                break
        # Without Redis, nothing says that even an unchanged session's checkpoint is still there.
        connected = self._store.link.connected
        await self._store.link.stop()
        left = [self._owned[entry] for entry in self.entries.values()]
        return sum(not connected or owned.changed or owned.checkpoint is None for owned in left)

    async def get(self, session_id: str) -> Entry:
        if entry := await self._get_owned(session_id):
            return entry
        return await asyncio.shield(
            self._jobs.once(("claim", session_id), lambda: self._claim(session_id))
        )

    async def describe(self, session_id: str) -> SessionInfo:
        """Looking at a session leaves it, and its stream, on the replica that has it."""
        if await self._get_owned(session_id):
            return await super().describe(session_id)
        _, session = await self._load(session_id, "save")
        return session.describe(session_id)

    async def snapshot(self, session_id: str) -> bytes:
        if await self._get_owned(session_id):
            return await super().snapshot(session_id)
        with self._resources.admit("buffers", 2 * await self._measure(session_id)):
            return (await self._fetch(session_id, "save")).data

    async def step(
        self, entry: Entry, envelope: Envelope, received: float, dropped: Sequence[int] = ()
    ) -> FrameResult:
        result = await super().step(entry, envelope, received, dropped)
        owned = self._owned[entry]
        if owned.corrected_seq == result.seq:
            # A client that resumes cannot tell the checkpoint before a correction from one after.
            await asyncio.shield(
                self._jobs.once(("correction", entry.id), lambda: self._save(entry))
            )
        result.checkpoint = owned.checkpoint
        self._relay.forward(entry.id, result)
        return result

    def detach(self, entry: Entry, end_stream: EndStream) -> None:
        super().detach(entry, end_stream)
        self._save_if_changed(entry)

    async def close(self, session_id: str) -> None:
        """Either no replica will serve the session again, or this raises and it stays open."""
        entry = self.entries.get(session_id)
        if self._store.is_closed(session_id):
            raise session_not_found()
        if entry and not self._owned[entry].known_to_redis:
            self._store.remember_closed(session_id)
            found = True
        else:
            found = await self._store.close(session_id, held=entry is not None)
        if entry := self.entries.get(session_id):
            await self._end(entry, CLOSED)
        if not found:
            raise session_not_found()

    async def _add(self, make: Callable[[], Session], cost: Cost, expected_bytes: int) -> Entry:
        entry = await super()._add(make, cost, expected_bytes)
        self._owned[entry] = _Ownership(epoch=0, saved_seq=None, changed=True, known_to_redis=False)
        await self._save(entry)
        if not self._owned[entry].known_to_redis:  # there was no memory for its snapshot
            async with entry.lock:
                await self._confirm(entry)
        return entry

    async def _step(
        self, entry: Entry, envelope: Envelope, received: float, dropped: Sequence[int]
    ) -> FrameResult:
        owned, last_seq = self._owned[entry], entry.session.seq
        try:
            result = await super()._step(entry, envelope, received, dropped)
        finally:
            await self._confirm(entry)  # last, as this process may have been frozen in the step
            entry.check_live()
        owned.changed = True
        if result.seq == last_seq and envelope.header.changes_targets:
            owned.corrected_seq = last_seq
        owned.unsaved_bytes += len(envelope.payload)
        if owned.unsaved_bytes > CHECKPOINT_BYTES:
            self._save_if_changed(entry)
        return result

    async def _start_feed(self, session_id: str, feed: Feed) -> None:
        """Watching a session leaves it, and its stream, on the replica that has it."""
        if await self._get_owned(session_id):
            await super()._start_feed(session_id, feed)
        elif await self._store.watch({session_id: None}) != ["told"]:
            reading = self._jobs.once(("read", session_id), lambda: self._load(session_id, "save"))
            _, session = await asyncio.shield(reading)
            feed.offer(session.results[-1])

    async def _expire(self, entry: Entry, reason: ServiceError) -> None:
        async with entry.lock:
            with suppress(ServiceError):  # its checkpoint expires too
                await self._store.expire(entry.id, self._owned[entry].epoch)
            self._drop(entry, reason)

    async def _get_owned(self, session_id: str) -> Entry | None:
        if entry := self.entries.get(session_id):
            async with entry.lock:
                await self._confirm(entry)
        if self._store.is_closed(session_id):
            raise session_not_found()
        return self.entries.get(session_id)

    async def _confirm(self, entry: Entry) -> None:
        """Drop the session if it has been seized or closed. Without Redis, go on."""
        owned, now = self._owned[entry], monotonic()
        in_doubt = now - owned.confirmed_at >= LEASE_SECONDS or now < owned.contested_until
        while in_doubt and not entry.ended and await self._store.link.is_reachable():
            asked_at, owned.known_to_redis = monotonic(), True
            try:
                (standing,) = await self._store.confirm({entry.id: owned.epoch})
                if reason := self._heed(entry, standing, asked_at):
                    self._drop(entry, reason)
            except ServiceError:  # don't make every frame wait for a timeout
                owned.confirmed_at, owned.contested_until = monotonic(), _NEVER
            in_doubt = monotonic() - asked_at >= PATIENCE_SECONDS  # this process was frozen
        if self._store.is_closed(entry.id):
            self._drop(entry, CLOSED)

    def _heed(self, entry: Entry, standing: Standing, asked_at: float) -> ServiceError | None:
        """Note what Redis has said. Returns why the session must be dropped, if it must."""
        if standing.verdict == "closed":
            self._store.remember_closed(entry.id)
            return CLOSED
        if standing.verdict == "moved":
            return _MOVED
        owned = self._owned[entry]
        owned.saved_seq, owned.confirmed_at = standing.seq, asked_at
        return None

    async def _measure(self, session_id: str) -> int:
        size = await self._store.measure(session_id)
        if size is None or self._store.is_closed(session_id):
            raise session_not_found()
        return size

    async def _fetch(self, session_id: str, request: Request) -> Checkpoint:
        checkpoint = await self._store.fetch(session_id, request)
        if checkpoint is None or self._store.is_closed(session_id):
            raise session_not_found()
        return checkpoint

    async def _load(self, session_id: str, request: Request) -> tuple[int, Session]:
        """A session from Redis, with its epoch. Room is found before its owner is disturbed."""
        size = await self._measure(session_id)
        kept = size if request == "release" else 0
        with self._resources.admit("sessions", kept), self._resources.admit("buffers", 2 * size):
            epoch, data = await self._fetch(session_id, request)
            try:
                cost = costs.restoring_cost(len(data))
                return epoch, await self._resources.run(
                    lambda: restore_session(data, self._limits), cost
                )
            except KeepsightError:
                if request == "release":
                    await self._store.give_back(session_id, epoch)
                raise

    async def _claim(self, session_id: str) -> Entry:
        self.check_room()
        epoch, session = await self._load(session_id, "release")
        if self._store.is_closed(session_id):
            raise session_not_found()
        try:
            entry = self._keep(session_id, session)
        except ServiceError:
            await self._store.give_back(session_id, epoch)
            raise
        # Unconfirmed, since a request to hand it on may have come while it was being restored.
        self._owned[entry] = _Ownership(epoch, session.seq, changed=False, known_to_redis=True)
        logger.info("session continued", extra={"session": entry.label, "seq": session.seq})
        if feed := self.feeds.get(session_id):
            feed.offer(*results_from(session.results, feed.seq))
        self._jobs.once(
            ("claimed", session_id), lambda: self._store.announce("claimed", session_id)
        )
        return entry

    async def _save(self, entry: Entry, request: Request | None = None) -> None:
        """Two kinds hold frames back until they are done: one that a replica asked for, to be
        current, and the first, as clients keep no frames for replay until they hear of it.
        """
        owned = self._owned[entry]
        seconds = max(entry.frame_seconds, costs.snapshot_cost(entry.session).seconds)
        turn = self._few_heavy_saves if seconds > QUICK_SECONDS else self._few_light_saves
        async with owned.writing, turn:
            async with entry.lock:
                if entry.ended or not self._store.link.connected:
                    return
                try:
                    data = await self._snapshot(entry)
                except ServiceError:
                    logger.warning("no memory for a checkpoint", extra={"session": entry.label})
                    return
                write = self._write(entry, entry.session.seq, data, request, owned.changed)
                owned.changed, owned.unsaved_bytes = False, 0
                if request or owned.saved_seq is None:
                    if reason := await write:
                        self._drop(entry, reason)
                    return
            if reason := await write:
                await self._end(entry, reason)

    async def _write(
        self, entry: Entry, seq: int, data: bytes, request: Request | None, changed: bool
    ) -> ServiceError | None:
        """Returns why the session must be dropped, if it must."""
        if self._store.is_closed(entry.id):
            return CLOSED
        owned, began = self._owned[entry], monotonic()
        owned.known_to_redis = True
        with self._resources.admit("buffers") as in_transit:
            in_transit.force(2 * len(data))
            try:
                standing = await self._store.save(entry.id, owned.epoch, seq, data, request)
            except ServiceError:
                owned.changed |= changed
                return None
        if standing.verdict == "full":
            owned.changed |= changed
        elif standing.verdict == "owned":
            if request == "release":
                return _MOVED
            if not owned.changed:
                owned.corrected_seq = None
        return self._heed(entry, standing, began)

    def _save_if_changed(self, entry: Entry) -> None:
        if self._owned[entry].changed and self._store.link.connected:
            self._jobs.once(("checkpoint", entry.id), lambda: self._save(entry))

    async def _save_periodically(self) -> None:
        while True:
            await asyncio.sleep(self._checkpoint_seconds)
            self._save_all_changed()

    def _save_all_changed(self) -> None:
        for entry in self.entries.values():
            self._save_if_changed(entry)

    def _on_connected(self) -> None:
        for owned in self._owned.values():
            owned.confirmed_at = _NEVER
        self._jobs.once(("recovery", monotonic()), self._recover)

    async def _recover(self) -> None:
        """Redis may have lost its data, and others may have seized or closed sessions unheard."""
        entries, began = list(self.entries.values()), monotonic()
        for entry in entries:
            owned = self._owned[entry]
            owned.changed = owned.known_to_redis = True
        with suppress(ServiceError):
            epochs = {entry.id: self._owned[entry].epoch for entry in entries}
            for entry, standing in zip(entries, await self._store.confirm(epochs), strict=True):
                self._heed(entry, standing, began)
                self._save_if_changed(entry)  # which drops it, if it is no longer ours
            await self._store.close_again()

    def _on_request(self, request: str, session_id: str, details: str) -> None:
        self._relay.hear(request, session_id, details)
        entry = self.entries.get(session_id)
        if request in ("close", "closed"):
            self._store.remember_closed(session_id)  # from here on, no frame of it is answered
            if request == "close":
                self._jobs.once(
                    (request, session_id), lambda: self._store.announce("dropped", session_id)
                )
            if entry:
                self._jobs.once(("end", session_id), lambda: self._end(entry, CLOSED))
        elif entry and request == "save":
            self._jobs.once((request, session_id), lambda: self._save(entry, "save"))
        elif entry and request == "release":
            self._owned[entry].contested_until = monotonic() + PATIENCE_SECONDS
            self._jobs.once((request, session_id), lambda: self._save(entry, "release"))
