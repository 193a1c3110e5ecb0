"""Sessions that are checkpointed in Redis, so that any replica can continue them."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from keepsight_service.protocol import Code, Envelope, FrameResult, ServiceError
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.registry import EndStream, Entry, Registry, session_not_found
from keepsight_service.sessions.session import Session
from keepsight_service.sessions.snapshot import restore_session, snapshot_session
from keepsight_service.sessions.store import LEASE_SECONDS, Request, Store
from keepsight_service.sessions.workers import Workers

logger = logging.getLogger(__name__)

T = TypeVar("T")

CHECKPOINT_BYTES = 32 * 2**20
"""Frame bytes after which a checkpoint is due early, so that clients can hold what to replay."""

_MOVED = ServiceError(Code.TAKEN_OVER, "this session has moved to another replica")


@dataclass
class _Ownership:
    epoch: int
    saved_seq: int
    confirmed_at: float = field(default_factory=monotonic)
    changed: bool = False
    unsaved_bytes: int = 0


class SharedRegistry(Registry):
    def __init__(
        self,
        workers: Workers,
        store: Store,
        limits: Limits,
        *,
        max_sessions: int,
        idle_seconds: float,
        checkpoint_seconds: float,
    ) -> None:
        super().__init__(workers, max_sessions=max_sessions, idle_seconds=idle_seconds)
        self._store = store
        self._limits = limits
        self._checkpoint_seconds = checkpoint_seconds
        self._owned: WeakKeyDictionary[Entry, _Ownership] = WeakKeyDictionary()
        self._tasks: dict[tuple[str, str], asyncio.Task[Any]] = {}
        self._few_saves = asyncio.Semaphore(4)  # so that frames never queue behind many

    async def start(self) -> None:
        await super().start()
        await self._store.start(self._on_connected, self._on_request)
        self._periodic = asyncio.create_task(self._save_periodically())

    async def stop(self) -> None:
        await super().stop()
        self._periodic.cancel()
        for session_id in self.entries:
            self._on_request("release", session_id)
        while self._tasks:
            await asyncio.wait(self._tasks.values())
        await self._store.stop()

    async def add(self, make: Callable[[], Session]) -> Entry:
        entry = await super().add(make)
        self._owned[entry] = _Ownership(epoch=0, saved_seq=entry.session.seq)
        await self._save(entry)
        return entry

    async def get(self, session_id: str) -> Entry:
        if entry := await self._get_owned(session_id):
            return entry
        return await asyncio.shield(
            self._once("claim", session_id, lambda: self._claim(session_id))
        )

    async def read(self, session_id: str, reader: Callable[[Session], T]) -> T:
        """Looking at a session leaves it, and its stream, on the replica that has it."""
        if await self._get_owned(session_id):
            return await super().read(session_id, reader)
        checkpoint = await self._store.fetch(session_id, "save")
        if checkpoint is None:
            raise session_not_found()
        return await self._workers.run(
            lambda: reader(restore_session(checkpoint.data, self._limits))
        )

    def detach(self, entry: Entry, end_stream: EndStream) -> None:
        super().detach(entry, end_stream)
        self._save_if_changed(entry)

    async def close(self, entry: Entry, why: str) -> None:
        async with entry.lock:
            with suppress(ServiceError):
                epoch = self._owned[entry].epoch
                await self._store.save(entry.id, epoch, entry.session.seq, b"", "release")
            self._drop(entry, session_not_found(why))

    async def _step(
        self, entry: Entry, envelope: Envelope, received: float, dropped: Sequence[int]
    ) -> FrameResult:
        owned = self._owned[entry]
        try:
            result = await super()._step(entry, envelope, received, dropped)
        finally:
            await self._confirm(entry)  # last, as this process may have been frozen in the step
            entry.check_live()
        owned.changed = True
        owned.unsaved_bytes += len(envelope.payload)
        if owned.unsaved_bytes > CHECKPOINT_BYTES:
            self._save_if_changed(entry)
        result.checkpoint = owned.saved_seq
        return result

    async def _get_owned(self, session_id: str) -> Entry | None:
        if entry := self.entries.get(session_id):
            async with entry.lock:
                await self._confirm(entry)
        return self.entries.get(session_id)

    async def _confirm(self, entry: Entry) -> None:
        """Drop the session if another replica has seized it. Without Redis, go on."""
        owned, now = self._owned[entry], monotonic()
        if now - owned.confirmed_at < LEASE_SECONDS or not self._store.connected:
            return
        try:
            if not await self._store.owns(entry.id, owned.epoch):
                self._drop(entry, _MOVED)
            owned.confirmed_at = now
        except ServiceError:
            owned.confirmed_at = monotonic()  # don't make every frame wait for a timeout

    async def _claim(self, session_id: str) -> Entry:
        self.check_room()
        checkpoint = await self._store.fetch(session_id, "release")
        if checkpoint is None:
            raise session_not_found()
        session = await self._workers.run(lambda: restore_session(checkpoint.data, self._limits))
        entry = self.entries[session_id] = Entry(session_id, session)
        # Unconfirmed, since a request to hand it on may have come while it was being restored.
        self._owned[entry] = _Ownership(checkpoint.epoch, session.seq, confirmed_at=-LEASE_SECONDS)
        logger.info("session continued", extra={"session": entry.label, "seq": session.seq})
        return entry

    async def _save(self, entry: Entry) -> None:
        owned = self._owned[entry]
        async with self._few_saves:
            async with entry.lock:
                if entry.ended or not self._store.connected:
                    return
                seq, began = entry.session.seq, monotonic()
                owned.changed, owned.unsaved_bytes = False, 0
                data = await self._workers.run(lambda: snapshot_session(entry.session))
            try:
                saved = await self._store.save(entry.id, owned.epoch, seq, data, None)
            except ServiceError:
                owned.changed = True
                return
        if saved:
            owned.saved_seq, owned.confirmed_at = seq, began
        else:
            async with entry.lock:
                self._drop(entry, _MOVED)

    async def _save_on_request(self, entry: Entry, request: Request) -> None:
        """Unlike a periodic save, it holds frames back until it is done, so that it is current."""
        async with self._few_saves, entry.lock:
            if entry.ended:
                return
            data = await self._workers.run(lambda: snapshot_session(entry.session))
            with suppress(ServiceError):
                epoch = self._owned[entry].epoch
                saved = await self._store.save(entry.id, epoch, entry.session.seq, data, request)
                if request == "release" or not saved:
                    self._drop(entry, _MOVED)

    def _save_if_changed(self, entry: Entry) -> None:
        if self._owned[entry].changed and self._store.connected:
            self._once("checkpoint", entry.id, lambda: self._save(entry))

    async def _save_periodically(self) -> None:
        while True:
            await asyncio.sleep(self._checkpoint_seconds)
            self._save_all_changed()

    def _save_all_changed(self) -> None:
        for entry in self.entries.values():
            self._save_if_changed(entry)

    def _on_connected(self) -> None:
        """Redis may have lost its data, and others may have seized sessions unheard."""
        for owned in self._owned.values():
            owned.changed, owned.confirmed_at = True, -LEASE_SECONDS
        self._save_all_changed()

    def _on_request(self, request: Request, session_id: str) -> None:
        if entry := self.entries.get(session_id):
            self._once(request, session_id, lambda: self._save_on_request(entry, request))

    def _once(
        self, kind: str, session_id: str, job: Callable[[], Coroutine[Any, Any, T]]
    ) -> asyncio.Task[T]:
        """Start a job in the background, unless one of its kind is running for the session."""
        key = kind, session_id
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(job())
            self._tasks[key].add_done_callback(lambda _: self._tasks.pop(key))
        return self._tasks[key]
