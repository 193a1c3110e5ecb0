"""The sessions that live in this process."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import NamedTuple

from keepsight import Box
from keepsight.media.images.decoding import PixelLimitError
from keepsight_service.protocol import (
    Code,
    Envelope,
    FrameResult,
    Resumed,
    ServiceError,
    SessionInfo,
)
from keepsight_service.resources import MIB, Cost, Resources
from keepsight_service.sessions import costs
from keepsight_service.sessions.config import TrackerConfig
from keepsight_service.sessions.feeds import Feed, Watcher
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.live import EndStream, LiveSession
from keepsight_service.sessions.session import Session
from keepsight_service.sessions.snapshot import restore_session

logger = logging.getLogger(__name__)


class RedisStatus(NamedTuple):
    up: bool
    """Whether a checkpoint would be stored now."""
    checkpoints: int
    errors: int


def session_not_found(why: str = "it was closed, expired, or never existed") -> ServiceError:
    return ServiceError(Code.SESSION_NOT_FOUND, f"no such session: {why}; open a new one")


CLOSED = session_not_found("it was closed")
_ABANDONED = ServiceError(Code.SHUTTING_DOWN, "this server stopped in the middle of a frame")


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
        self.live: dict[str, LiveSession] = {}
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

    def redis_status(self) -> RedisStatus | None:
        return None

    async def open(
        self, envelope: Envelope, boxes: Sequence[Box], config: TrackerConfig, received: float
    ) -> LiveSession:
        header, limits = envelope.header, self._limits
        targets = costs.opening_targets(header, len(boxes), limits)
        cost = costs.opening_cost(envelope, targets, config, limits)
        self._check_frame_fits(envelope, cost)
        return await self._add(
            lambda: Session.open(
                envelope.payload, boxes, config, header=header, limits=limits, received=received
            ),
            cost,
            costs.opening_bytes(header, targets),
        )

    async def restore(self, data: bytes | memoryview) -> LiveSession:
        cost = costs.restoring_cost(len(data))
        return await self._add(lambda: restore_session(data, self._limits), cost, len(data))

    async def get(self, session_id: str) -> LiveSession:
        if live := self.live.get(session_id):
            return live
        raise session_not_found()

    async def describe(self, session_id: str) -> SessionInfo:
        live = await self.get(session_id)
        async with live.lock:
            live.check_open()
            return live.session.describe(session_id)

    async def snapshot(self, session_id: str) -> bytes:
        live = await self.get(session_id)
        async with live.lock:
            live.check_open()
            return await live.snapshot(self._resources)

    async def step(
        self, live: LiveSession, envelope: Envelope, received: float, dropped: Sequence[int] = ()
    ) -> FrameResult:
        async with live.lock:
            live.check_open()
            live.last_frame_at = monotonic()
            result = await self._step(live, envelope, received, dropped)
            if feed := self.feeds.get(live.id):
                feed.offer(result)
            return result

    async def attach(self, live: LiveSession, end_stream: EndStream, resume: int) -> Resumed:
        """Make a stream the session's only one. An older one ends, as its client may be gone."""
        async with live.lock:
            live.check_open()
            if live.end_stream:
                live.end_stream(ServiceError(Code.TAKEN_OVER, "a newer stream has this session"))
            live.end_stream = end_stream
            return live.session.resumed(resume)

    def detach(self, live: LiveSession, end_stream: EndStream) -> None:
        if live.end_stream == end_stream:
            live.end_stream = None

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
        for live in list(self.live.values()):
            async with live.lock:
                if live.end_stream:
                    live.end_stream(reason)
        for feed in self.feeds.values():
            feed.end(reason)

    async def close(self, session_id: str) -> None:
        await self._end(await self.get(session_id), CLOSED)

    def check_room(self, targets: int = 0) -> None:
        """Raises `server_full` if a session could not open now."""
        targets = min(targets, self._limits.max_targets)
        self._resources.admit("sessions", costs.bytes_for(targets)).release()
        if len(self.live) >= self._max_sessions:
            raise ServiceError(
                Code.SERVER_FULL,
                f"this server is at its limit of {self._max_sessions} sessions; "
                "close some, try again later, or raise KEEPSIGHT_MAX_SESSIONS",
            )

    async def _add(
        self, make: Callable[[], Session], cost: Cost, expected_bytes: int
    ) -> LiveSession:
        self.check_room()
        with self._resources.admit("sessions", expected_bytes):
            session = await self._resources.run(make, cost)
        live = self._keep(secrets.token_hex(16), session)
        logger.info(
            "session opened",
            extra={
                "session": live.label,
                "tracker": session.config.tracker,
                "targets": len(session.tracker.scene.tracks),
            },
        )
        return live

    def _keep(self, session_id: str, session: Session) -> LiveSession:
        self.check_room()
        memory = self._resources.admit("sessions", costs.session_bytes(session))
        live = LiveSession(session_id, session, memory, costs.first_frame_seconds(session))
        self.live[session_id] = live
        return live

    async def _step(
        self, live: LiveSession, envelope: Envelope, received: float, dropped: Sequence[int]
    ) -> FrameResult:
        session, header, last_seq = live.session, envelope.header, live.session.seq
        cost = costs.step_cost(envelope, session, live.frame_seconds)
        self._check_frame_fits(envelope, cost)
        try:
            room = live.claim_growth(header) if header.starts_targets else None
            result = await self._resources.run(
                lambda: session.step(
                    envelope.payload, header, received=received, dropped=dropped, max_targets=room
                ),
                cost,
                live.account,
            )
        except asyncio.CancelledError:
            self._drop(live, _ABANDONED)  # its worker goes on, so nothing may read it again
            raise
        finally:
            if not live.ended and (dropped or live.memory.size != costs.tracker_bytes(session)):
                live.memory.force(costs.session_bytes(session))
        average = (live.frame_seconds + live.account.last_seconds) / 2
        # A retry or a correction tracks nothing, so it is no sign that frames have become quicker.
        live.frame_seconds = average if result.seq > last_seq else max(average, live.frame_seconds)
        return result

    def _check_frame_fits(self, envelope: Envelope, cost: Cost) -> None:
        """Refuses a frame that even an idle server could not decode, with no hint to retry."""
        if not self._resources.could_hold(needed := len(envelope.payload) + cost.memory):
            raise PixelLimitError(
                f"the frame takes {needed // MIB:,} MiB to decode, too much of this server's "
                f"{self._resources.limit // MIB:,} MiB; scale it down, "
                "or give the server more memory"
            )

    async def _start_feed(self, session_id: str, feed: Feed) -> None:
        if not (live := self.live.get(session_id)):
            raise session_not_found()
        async with live.lock:
            feed.offer(live.session.results[-1])

    async def _end(self, live: LiveSession, reason: ServiceError) -> None:
        async with live.lock:
            self._drop(live, reason)

    def _drop(self, live: LiveSession, reason: ServiceError) -> None:
        """Let go of a session, and end its stream. The caller holds its lock."""
        if live.ended:
            return
        live.ended = reason
        del self.live[live.id]
        live.memory.release()
        if live.end_stream:
            live.end_stream(reason)
        # Its watchers stay if it has only moved to another replica.
        if reason.code != Code.TAKEN_OVER and (feed := self.feeds.get(live.id)):
            feed.end(reason)
        logger.info(
            "session ended",
            extra={"session": live.label, "seq": live.session.seq, "reason": reason.detail},
        )

    async def _expire_idle(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle_seconds / 4, 5))
            await self._close_idle()

    async def _close_idle(self) -> None:
        reason = session_not_found(f"it expired after {self._idle_seconds:g} s with no frame")
        for live in list(self.live.values()):
            if monotonic() - live.last_frame_at > self._idle_seconds:
                await self._expire(live, reason)

    async def _expire(self, live: LiveSession, reason: ServiceError) -> None:
        await self._end(live, reason)
