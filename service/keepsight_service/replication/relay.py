"""Results on their way through Redis, from a session's owner to the replicas of its watchers.

A replica with watchers asks the owner every second, and whenever the owner changes. The owner
answers with what they lack, and goes on sending until it has not been asked for a while. So a
session that nobody watches costs nothing, and a lost message is made good by the next request.
"""

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from time import monotonic
from typing import cast

from keepsight_service.protocol import FrameResult, ServiceError, parse_message, to_json
from keepsight_service.replication.background import Background, cancel
from keepsight_service.replication.checkpoints import CheckpointStore
from keepsight_service.replication.scripts import CHANNEL, TAKEN_OVER
from keepsight_service.sessions.feeds import HEAD_START_SECONDS, Feed, results_from
from keepsight_service.sessions.live import LiveSession
from keepsight_service.sessions.registry import session_not_found

ASK_SECONDS = 1.0

_SENDING_ASKS = 3  # an owner stops sending once it has missed so many asks
_FAILED_ASKS = 5  # then the watches end, as another replica may be able to serve them
_LAST_RESULTS_SECONDS = 0.1  # the owner's last results may arrive after the news of the end
_MAX_UNSENT = 1024


class Relay:
    def __init__(
        self, store: CheckpointStore, live: Mapping[str, LiveSession], feeds: Mapping[str, Feed]
    ) -> None:
        self._store = store
        self._live = live
        self._feeds = feeds
        # For each session, the replicas that get its results, and until when.
        self._listeners: dict[str, dict[str, float]] = {}
        self._unsent: deque[tuple[str, FrameResult, list[str]]] = deque(maxlen=_MAX_UNSENT)
        self._jobs = Background()

    def start(self) -> None:
        self._asking = asyncio.create_task(self._keep_asking())

    async def stop(self) -> None:
        await cancel(self._asking)
        await self._jobs.finish()

    def forward(self, session_id: str, result: FrameResult) -> None:
        if replicas := self._listeners.get(session_id):
            self._send(session_id, [result], replicas)

    def hear(self, kind: str, session_id: str, details: str) -> None:
        if kind == "watch":
            replica, _, seq = details.partition(" ")
            if live := self._live.get(session_id):
                self._jobs.start(self._add_listener(live, replica, int(seq) if seq else None))
        elif feed := self._feeds.get(session_id):
            if kind == "result":
                feed.offer(cast(FrameResult, parse_message(details)))
            elif kind == TAKEN_OVER:
                self._jobs.start(self._ask_new_owner(session_id, feed))
            elif kind == "closed":
                loop = asyncio.get_running_loop()
                loop.call_later(_LAST_RESULTS_SECONDS, feed.end, session_not_found())

    async def _add_listener(self, live: LiveSession, replica: str, seq: int | None) -> None:
        async with live.lock:
            until = monotonic() + _SENDING_ASKS * ASK_SECONDS
            self._listeners.setdefault(live.id, {})[replica] = until
            self._send(live.id, results_from(live.session.results, seq), [replica])

    def _send(self, session_id: str, results: list[FrameResult], replicas: Iterable[str]) -> None:
        self._unsent.extend([(session_id, result, list(replicas)) for result in results])
        self._jobs.once("publish", self._publish)

    async def _publish(self) -> None:
        while self._unsent:
            await asyncio.sleep(HEAD_START_SECONDS)
            messages = []
            while self._unsent:
                session_id, result, replicas = self._unsent.popleft()
                message = f"result {session_id} {to_json(result)}"
                messages += [(CHANNEL + replica, message) for replica in replicas]
            await self._store.connection.publish(messages)

    async def _keep_asking(self) -> None:
        failures = 0
        while True:
            await asyncio.sleep(ASK_SECONDS)
            self._drop_silent_listeners()
            remote = {name: feed for name, feed in self._feeds.items() if name not in self._live}
            try:
                await self._ask(remote)
                failures = 0
            except ServiceError as error:
                failures += 1
                if failures >= _FAILED_ASKS:
                    self._end(remote, error.with_traceback(None))

    async def _ask_new_owner(self, session_id: str, feed: Feed) -> None:
        with suppress(ServiceError):
            await self._ask({session_id: feed})

    async def _ask(self, feeds: Mapping[str, Feed]) -> None:
        replies = await self._store.watch({name: feed.seq for name, feed in feeds.items()})
        # A session that Redis has lost, by a restart, a flush or eviction, may live on with its
        # owner. It has surely expired only once it has had no result for a whole lifetime.
        expired_before = monotonic() - self._store.lifetime_seconds
        gone = {
            name: feed
            for (name, feed), reply in zip(feeds.items(), replies, strict=True)
            if reply == "closed" or (reply == "unknown" and feed.updated_at < expired_before)
        }
        self._end(gone, session_not_found())

    def _end(self, feeds: Mapping[str, Feed], reason: ServiceError) -> None:
        for name, feed in feeds.items():
            if name not in self._live:  # it may have come here meanwhile
                feed.end(reason)

    def _drop_silent_listeners(self) -> None:
        now = monotonic()
        self._listeners = {
            session_id: current
            for session_id, listeners in self._listeners.items()
            if (current := {replica: until for replica, until in listeners.items() if until > now})
        }
