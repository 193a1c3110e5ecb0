"""The connection to Redis, and whether Redis takes checkpoints at present."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from redis import exceptions
from redis.asyncio import Redis

from keepsight import KeepsightError
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.replication import scripts
from keepsight_service.replication.background import cancel
from keepsight_service.replication.urls import describe_failure, make_client

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1.0
# How long Redis counts as full after it refuses a write. The heartbeat alone would not tell, as
# it may fit where a checkpoint does not.
_DOUBT_SECONDS = 3.0
_RETRY_SECONDS = 0.5
_BATCH = 200

Call = tuple[str, Sequence[float | str | bytes]]
"""A script's key and its arguments."""


def unavailable(why: str) -> ServiceError:
    return ServiceError(Code.STORE_UNAVAILABLE, f"{why}; try again shortly")


class RedisConnection:
    """Stays connected in the background. Its calls raise `store_unavailable` if Redis fails them.

    A primary that has been demoted keeps its connections and answers PING. So the heartbeat is a
    write, and when it fails every connection is made anew, to wherever the URL now leads.
    """

    def __init__(
        self,
        url: str,
        replica: str,
        on_connected: Callable[[], None],
        on_message: Callable[[str], None],
    ) -> None:
        self.connected = False
        self.subscribed = False
        """Whether it hears other replicas. A full Redis 8 runs scripts, but refuses SUBSCRIBE."""
        self.failures = 0
        self._url = url
        self._replica = replica
        self._on_connected = on_connected
        self._on_message = on_message
        self._doubted_until = 0.0
        self._was_refusing = False
        self._retried = asyncio.Event()

    @property
    def up(self) -> bool:
        """Whether a checkpoint would be stored now."""
        return self.connected and monotonic() >= self._doubted_until

    async def is_reachable(self) -> bool:
        """Just after a disconnection, this waits briefly for the first attempt to reconnect.

        A process that was frozen wakes to expired timeouts, though Redis has been there all along.
        """
        if not self._retried.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._retried.wait(), _RETRY_SECONDS)
            self._retried.set()
        return self.connected

    async def start(self) -> None:
        """Returns after the first attempt. Raises a KeepsightError if no later one could work."""
        self._attempt: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._keeper = asyncio.create_task(self._stay_connected())
        await self._attempt

    async def stop(self) -> None:
        await cancel(self._keeper)

    async def call(self, script: str, calls: Sequence[Call]) -> list[Any]:
        """What a script returns for each call."""
        replies = []
        for start in range(0, len(calls), _BATCH):
            pipeline = self._connected_client().pipeline(transaction=False)
            for key, arguments in calls[start : start + _BATCH]:
                pipeline.execute_command("EVAL", script, 1, key, *arguments)
            try:
                batch = await pipeline.execute(raise_on_error=False)
            except Exception as error:
                batch = [error]
            if failure := next((each for each in batch if isinstance(each, Exception)), None):
                self.note_refusal()
                logger.warning("Redis failed a command", extra={"error": describe_failure(failure)})
                raise unavailable("this needs Redis, which has failed a command")
            replies += batch
        return replies

    async def publish(self, messages: Iterable[tuple[str, str]]) -> None:
        """Send each (channel, message). A loss is harmless: receivers time out or ask again."""
        with suppress(Exception):
            pipeline = self._connected_client().pipeline(transaction=False)
            for channel, message in messages:
                pipeline.publish(channel, message)
            await pipeline.execute()

    def note_refusal(self) -> None:
        self.failures += 1
        self._doubted_until = monotonic() + _DOUBT_SECONDS

    def _connected_client(self) -> Redis:
        if not self.connected:
            raise unavailable("this needs Redis, which cannot be reached or is read-only")
        return self._redis

    async def _stay_connected(self) -> None:
        while True:
            was_connected = False
            try:
                async with make_client(self._url) as self._redis:
                    try:
                        await self._listen()
                    finally:
                        was_connected = self.connected
                        self.connected = self.subscribed = False
                        if was_connected:
                            self._retried.clear()
            except Exception as error:
                first, why = not self._attempt.done(), describe_failure(error)
                if first and _is_mistake(error):
                    self._attempt.set_exception(KeepsightError(f"cannot use Redis: {why}"))
                    return
                if first or was_connected:
                    logger.error(
                        "Redis is down: live sessions go on, without checkpoints",
                        extra={"error": why},
                    )
                if first:
                    self._attempt.set_result(None)
                if not was_connected:
                    self._retried.set()
            await asyncio.sleep(0 if was_connected else 0.1)

    async def _listen(self) -> None:
        self._doubted_until = 0.0
        await self._beat()
        while True:
            with suppress(exceptions.OutOfMemoryError):
                await self._subscribe()
            # Other replicas take one that is not subscribed for dead, unless it says otherwise.
            key = scripts.UNSUBSCRIBED_KEY + self._replica
            await self._redis.execute_command("EVAL", scripts.MARK_UNSUBSCRIBED, 1, key)  # type: ignore[no-untyped-call]
            self._doubted_until = monotonic() + _DOUBT_SECONDS
            if not self.connected:
                self._become_connected()
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await self._beat()

    async def _subscribe(self) -> None:
        """Passes on messages and keeps up the heartbeat, until Redis fails."""
        channels = scripts.CHANNEL + self._replica, scripts.EVERY_REPLICA
        beat_at = monotonic() + _HEARTBEAT_SECONDS
        async with self._redis.pubsub() as pubsub:
            await pubsub.subscribe(*channels)
            while True:
                match await pubsub.get_message(timeout=max(beat_at - monotonic(), 0)):
                    case {"type": "subscribe", "data": count} if count == len(channels):
                        await self._redis.delete(scripts.UNSUBSCRIBED_KEY + self._replica)
                        self.subscribed = True
                        self._become_connected()
                    case {"type": "message", "data": data}:
                        self._on_message(data.decode())
                if monotonic() >= beat_at:
                    await self._beat()
                    beat_at = monotonic() + _HEARTBEAT_SECONDS

    def _become_connected(self) -> None:
        logger.info("Redis is connected")
        self.connected = True
        self._retried.set()
        self._on_connected()
        if not self._attempt.done():
            self._attempt.set_result(None)

    async def _beat(self) -> None:
        try:
            await self._redis.set(scripts.HEARTBEAT_KEY, 1, ex=10)
        except exceptions.OutOfMemoryError:
            self._doubted_until = monotonic() + _DOUBT_SECONDS
        refusing = monotonic() < self._doubted_until
        if refusing and not self._was_refusing:
            logger.error("Redis is full or failing: live sessions go on, without checkpoints")
        elif self._was_refusing and not refusing:
            logger.info("Redis takes checkpoints again")
        self._was_refusing = refusing


def _is_mistake(error: Exception) -> bool:
    """Whether the URL is at fault, and not the state that Redis or the network is in."""
    if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
        return True
    if isinstance(error, exceptions.RedisError):
        return "DB index" in str(error) or "without any password configured" in str(error)
    return not isinstance(error, OSError)
