"""The sessions that live in this process."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic

from keepsight import Box
from keepsight_service.protocol import (
    Code,
    Envelope,
    FrameResult,
    Resumed,
    ServiceError,
    SessionInfo,
)
from keepsight_service.resources.admission import Resources
from keepsight_service.resources.memory import Claim
from keepsight_service.resources.workers import Account, Cost
from keepsight_service.sessions import costs
from keepsight_service.sessions.feeds import Feed, Watcher
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.session import Session, TrackerConfig
from keepsight_service.sessions.snapshot import restore_session, snapshot_session

logger = logging.getLogger(__name__)

EndStream = Callable[[ServiceError], None]


@dataclass(eq=False)
class Entry:
    """A live session. Whoever uses it, or ends it or its stream, holds `lock`."""

    id: str
    session: Session
    memory: Claim
    account: Account = field(default_factory=Account)
    reading: costs.ReadingCosts = field(default_factory=costs.ReadingCosts)
    frame_seconds: float = 0
    """A moving average of the CPU time that its frames take."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_frame_at: float = field(default_factory=monotonic)
    end_stream: EndStream | None = None
    ended: ServiceError | None = None

    @property
    def label(self) -> str:
        """For logs. The whole id would let their reader use the session."""
        return self.id[:8]

    def check_live(self) -> None:
        if self.ended:
            raise ServiceError(self.ended.code, self.ended.detail)


def session_not_found(why: str = "it was closed, expired, or never existed") -> ServiceError:
    return ServiceError(Code.SESSION_NOT_FOUND, f"no such session: {why}; open a new one")


CLOSED = session_not_found("it was closed")


class Registry:
    """Keeps sessions in memory, gives each one frame at a time, and expires the idle ones."""

    def __init__(
        self,
        resources: Resources,
        limits: Limits,
        *,
        max_sessions: int,
        idle_seconds: float,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.feeds: dict[str, Feed] = {}
        self._resources = resources
        self._limits = limits
        self._max_sessions = max_sessions
        self._idle_seconds = idle_seconds

    async def start(self) -> None:
        self._expiry = asyncio.create_task(self._expire_idle())

    async def stop(self) -> int:
        """Returns how many sessions should have outlived this process, and may not."""
        self._expiry.cancel()
        return 0

    async def open(
        self, envelope: Envelope, boxes: Sequence[Box], config: TrackerConfig, received: float
    ) -> Entry:
        header, limits = envelope.header, self._limits
        targets = costs.opening_targets(header, len(boxes), limits)
        cost = costs.opening_cost(envelope, targets, config, limits)
        costs.check_frame_fits(envelope, cost, self._resources)
        return await self._add(
            lambda: Session.open(
                envelope.payload, boxes, config, header=header, limits=limits, received=received
            ),
            cost,
            costs.opening_bytes(header, targets),
        )

    async def restore(self, data: bytes | memoryview) -> Entry:
        cost = costs.restoring_cost(len(data))
        return await self._add(lambda: restore_session(data, self._limits), cost, len(data))

    async def get(self, session_id: str) -> Entry:
        if entry := self.entries.get(session_id):
            return entry
        raise session_not_found()

    async def describe(self, session_id: str) -> SessionInfo:
        entry = await self.get(session_id)
        async with entry.lock:
            entry.check_live()
            return entry.session.describe(session_id)

    async def snapshot(self, session_id: str) -> bytes:
        entry = await self.get(session_id)
        async with entry.lock:
            entry.check_live()
            return await self._snapshot(entry)

    async def step(
        self, entry: Entry, envelope: Envelope, received: float, dropped: Sequence[int] = ()
    ) -> FrameResult:
        async with entry.lock:
            entry.check_live()
            entry.last_frame_at = monotonic()
            result = await self._step(entry, envelope, received, dropped)
            if feed := self.feeds.get(entry.id):
                feed.offer(result)
            return result

    async def attach(self, entry: Entry, end_stream: EndStream, resume: int) -> Resumed:
        """Make a stream the session's only one. The one before may be half dead, so it yields."""
        async with entry.lock:
            entry.check_live()
            if entry.end_stream:
                entry.end_stream(ServiceError(Code.TAKEN_OVER, "a newer stream has this session"))
            entry.end_stream = end_stream
            return entry.session.resumed(resume)

    def detach(self, entry: Entry, end_stream: EndStream) -> None:
        if entry.end_stream == end_stream:
            entry.end_stream = None

    @asynccontextmanager
    async def watch(self, session_id: str, watcher: Watcher) -> AsyncIterator[None]:
        """Within the block, a watcher gets the session's last result and those that follow."""
        feed = self.feeds.setdefault(session_id, Feed())
        feed.add(watcher)
        try:
            if not feed.newest:
                await self._start_feed(session_id, feed)
            yield
        finally:
            feed.watchers.remove(watcher)
            if not feed.watchers:
                del self.feeds[session_id]

    async def end_streams(self, reason: ServiceError) -> None:
        """End every stream, each after the frame it is on, and then every watch."""
        for entry in list(self.entries.values()):
            async with entry.lock:
                if entry.end_stream:
                    entry.end_stream(reason)
        for feed in self.feeds.values():
            feed.end(reason)

    async def close(self, session_id: str) -> None:
        await self._end(await self.get(session_id), CLOSED)

    def check_room(self, targets: int = 0) -> None:
        """Raises `server_full` if a session could not open now."""
        targets = min(targets, self._limits.max_targets)
        self._resources.admit("sessions", costs.bytes_for(targets)).release()
        if len(self.entries) >= self._max_sessions:
            raise ServiceError(
                Code.SERVER_FULL,
                f"this server is at its limit of {self._max_sessions} sessions; "
                "close some, try again later, or raise KEEPSIGHT_MAX_SESSIONS",
            )

    async def _add(self, make: Callable[[], Session], cost: Cost, expected_bytes: int) -> Entry:
        self.check_room()
        with self._resources.admit("sessions", expected_bytes):
            session = await self._resources.run(make, cost)
        entry = self._keep(secrets.token_hex(16), session)
        logger.info(
            "session opened",
            extra={
                "session": entry.label,
                "tracker": session.config.tracker,
                "targets": len(session.trackers),
            },
        )
        return entry

    def _keep(self, session_id: str, session: Session) -> Entry:
        self.check_room()
        memory = self._resources.admit("sessions", costs.session_bytes(session))
        entry = self.entries[session_id] = Entry(session_id, session, memory)
        return entry

    async def _step(
        self, entry: Entry, envelope: Envelope, received: float, dropped: Sequence[int]
    ) -> FrameResult:
        session, header = entry.session, envelope.header
        cost = costs.step_cost(envelope, session, entry.reading, entry.frame_seconds)
        costs.check_frame_fits(envelope, cost, self._resources)
        if header.changes_targets:
            growth = costs.tracker_bytes_after(session, header) - costs.tracker_bytes(session)
            entry.memory.resize(entry.memory.size + max(growth, 0))
        try:
            return await self._resources.run(
                lambda: session.step(envelope.payload, header, received=received, dropped=dropped),
                cost,
                entry.account,
            )
        finally:
            entry.frame_seconds = (entry.frame_seconds + entry.account.last_seconds) / 2
            if dropped or entry.memory.size != costs.tracker_bytes(session):
                entry.memory.force(costs.session_bytes(session))

    async def _start_feed(self, session_id: str, feed: Feed) -> None:
        if not (entry := self.entries.get(session_id)):
            raise session_not_found()
        async with entry.lock:
            feed.offer(entry.session.results[-1])

    async def _snapshot(self, entry: Entry) -> bytes:
        cost = costs.snapshot_cost(entry.session)
        return await self._resources.run(
            lambda: snapshot_session(entry.session), cost, entry.account
        )

    async def _end(self, entry: Entry, reason: ServiceError) -> None:
        async with entry.lock:
            self._drop(entry, reason)

    def _drop(self, entry: Entry, reason: ServiceError) -> None:
        if entry.ended:
            return
        entry.ended = reason
        del self.entries[entry.id]
        entry.memory.release()
        if entry.end_stream:
            entry.end_stream(reason)
        if reason.code != Code.TAKEN_OVER and (feed := self.feeds.get(entry.id)):
            feed.end(reason)
        logger.info(
            "session ended",
            extra={"session": entry.label, "seq": entry.session.seq, "reason": reason.detail},
        )

    async def _expire_idle(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle_seconds / 4, 5))
            await self._close_idle()

    async def _close_idle(self) -> None:
        reason = session_not_found(f"it expired after {self._idle_seconds:g} s with no frame")
        for entry in list(self.entries.values()):
            if monotonic() - entry.last_frame_at > self._idle_seconds:
                await self._expire(entry, reason)

    async def _expire(self, entry: Entry, reason: ServiceError) -> None:
        await self._end(entry, reason)
