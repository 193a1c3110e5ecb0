"""The registry of one replica, which serves a session whichever replica owns it."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from keepsight import KeepsightError
from keepsight_service.protocol import Envelope, FrameResult, ServiceError, SessionInfo
from keepsight_service.replication.background import Background
from keepsight_service.replication.checkpoints import Checkpoint, CheckpointStore, Request
from keepsight_service.replication.ownership import Owner
from keepsight_service.replication.relay import Relay
from keepsight_service.replication.scripts import DROPPED, TAKEN_OVER
from keepsight_service.resources import Cost, Resources
from keepsight_service.sessions import costs
from keepsight_service.sessions.feeds import Feed, results_from
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.live import EndStream, LiveSession
from keepsight_service.sessions.registry import CLOSED, RedisStatus, Registry, session_not_found
from keepsight_service.sessions.session import Session
from keepsight_service.sessions.snapshot import restore_session

logger = logging.getLogger(__name__)


class ReplicatedRegistry(Registry):
    """A frame or a stream takes another replica's session over. Reading or watching leaves it."""

    def __init__(
        self,
        resources: Resources,
        limits: Limits,
        url: str,
        *,
        max_sessions: int,
        idle_seconds: float,
        checkpoint_seconds: float,
    ) -> None:
        super().__init__(resources, limits, max_sessions=max_sessions, idle_seconds=idle_seconds)
        self._store = CheckpointStore(
            url, lambda: self._owner.recover(), self._on_request, lifetime_seconds=idle_seconds
        )
        self._owner: Owner = Owner(self._store, resources, self.live, self._drop)
        self._relay = Relay(self._store, self.live, self.feeds)
        self._checkpoint_seconds = checkpoint_seconds
        self._jobs = Background()

    async def start(self) -> None:
        await self._store.start()
        await super().start()
        self._relay.start()
        self._owner.start(self._checkpoint_seconds)

    async def stop(self) -> int:
        await super().stop()
        await self._relay.stop()
        await self._jobs.finish()
        lost = await self._owner.stop()
        await self._store.connection.stop()
        return lost

    def redis_status(self) -> RedisStatus:
        connection = self._store.connection
        return RedisStatus(connection.up, self._store.saves, connection.failures)

    async def get(self, session_id: str) -> LiveSession:
        if live := await self._get_owned(session_id):
            return live
        return await asyncio.shield(
            self._jobs.once(("take over", session_id), lambda: self._take_over(session_id))
        )

    async def describe(self, session_id: str) -> SessionInfo:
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
        self, live: LiveSession, envelope: Envelope, received: float, dropped: Sequence[int] = ()
    ) -> FrameResult:
        result = await super().step(live, envelope, received, dropped)
        owned = self._owner.of[live]
        if owned.corrected_seq == result.seq:
            # Save it now, or a client could not tell whether its seq's checkpoint is corrected.
            await self._owner.save_correction(live)
        result.checkpoint = owned.checkpoint
        self._relay.forward(live.id, result)
        return result

    def detach(self, live: LiveSession, end_stream: EndStream) -> None:
        super().detach(live, end_stream)
        self._owner.save_if_changed(live)

    async def close(self, session_id: str) -> None:
        """Either no replica will serve the session again, or this raises and it stays open."""
        live = self.live.get(session_id)
        self._check_not_closed(session_id)
        if live and not self._owner.of[live].known_to_redis:
            self._store.remember_closed(session_id)
            found = True
        else:
            found = await self._store.close(session_id, held=live is not None)
        if live := self.live.get(session_id):
            await self._end(live, CLOSED)
        if not found:
            raise session_not_found()

    async def _add(
        self, make: Callable[[], Session], cost: Cost, expected_bytes: int
    ) -> LiveSession:
        live = await super()._add(make, cost, expected_bytes)
        await self._owner.add_new(live)
        return live

    async def _step(
        self, live: LiveSession, envelope: Envelope, received: float, dropped: Sequence[int]
    ) -> FrameResult:
        last_seq = live.session.seq
        try:
            result = await super()._step(live, envelope, received, dropped)
        except asyncio.CancelledError:
            self._owner.note_abandoned(live)
            raise
        finally:
            # Only now, as the session may have moved while this process was frozen in the step.
            await self._owner.confirm(live)
            live.check_open()
        correction = result.seq == last_seq and envelope.header.changes_targets
        self._owner.note_frame(live, len(envelope.payload), correction=correction)
        return result

    async def _start_feed(self, session_id: str, feed: Feed) -> None:
        if await self._get_owned(session_id):
            await super()._start_feed(session_id, feed)
        elif await self._store.watch({session_id: None}) != ["told"]:
            reading = self._jobs.once(("read", session_id), lambda: self._load(session_id, "save"))
            _, session = await asyncio.shield(reading)
            feed.offer(session.results[-1])

    async def _expire(self, live: LiveSession, reason: ServiceError) -> None:
        async with live.lock:
            with suppress(ServiceError):  # Redis will expire the checkpoint by itself
                await self._store.expire(live.id, self._owner.of[live].epoch)
            self._drop(live, reason)

    def _check_not_closed(self, session_id: str) -> None:
        if self._store.is_closed(session_id):
            raise session_not_found()

    async def _get_owned(self, session_id: str) -> LiveSession | None:
        if live := self.live.get(session_id):
            async with live.lock:
                await self._owner.confirm(live)
        self._check_not_closed(session_id)
        return self.live.get(session_id)

    async def _measure(self, session_id: str) -> int:
        if (size := await self._store.measure(session_id)) is None:
            raise session_not_found()
        return size

    async def _fetch(self, session_id: str, request: Request) -> Checkpoint:
        if (checkpoint := await self._store.fetch(session_id, request)) is None:
            raise session_not_found()
        self._check_not_closed(session_id)
        return checkpoint

    async def _load(self, session_id: str, request: Request) -> tuple[int, Session]:
        """A session's epoch and state. Its owner is asked for it only once there is room here."""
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

    async def _take_over(self, session_id: str) -> LiveSession:
        self.check_room()
        epoch, session = await self._load(session_id, "release")
        self._check_not_closed(session_id)
        try:
            live = self._keep(session_id, session)
        except ServiceError:
            await self._store.give_back(session_id, epoch)
            raise
        self._owner.add_taken_over(live, epoch)
        logger.info("session continued", extra={"session": live.label, "seq": session.seq})
        if feed := self.feeds.get(session_id):
            feed.offer(*results_from(session.results, feed.seq))
        self._jobs.start(self._store.announce(TAKEN_OVER, session_id))
        return live

    def _on_request(self, request: str, session_id: str, details: str) -> None:
        self._relay.hear(request, session_id, details)
        live = self.live.get(session_id)
        match request:
            case "close" | "closed":
                self._store.remember_closed(session_id)  # from here on, no frame is answered
                if request == "close":
                    self._jobs.start(self._store.announce(DROPPED, session_id))
                if live:
                    self._jobs.start(self._end(live, CLOSED))
            case "save" | "release" if live:
                self._owner.answer(live, request)
