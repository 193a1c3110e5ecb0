"""The connection to Redis, and the truth about whether it takes checkpoints."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from keepsight import KeepsightError
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.replication.background import cancel

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2.0
_HEARTBEAT_SECONDS = 1.0
_DOUBT_SECONDS = 3.0  # after a refused write, as a small one may fit where a checkpoint does not
_RETRY_SECONDS = 0.5
_HEARTBEAT_KEY = "keepsight:heartbeat"
_BATCH = 200

Call = tuple[str, Sequence[float | str | bytes]]
"""A script's key and its arguments."""


def check_url(url: str) -> None:
    """Raises a ValueError that names what is wrong, and never quotes the password."""
    try:
        options = parse_url(url)
    except ValueError as error:
        if option := re.match(r"Invalid value for '(\w+)'", str(error)):
            raise ValueError(f"the URL's option {option[1]!r} has an invalid value") from None
        raise ValueError("must be a URL such as redis://localhost:6379") from None
    if "decode_responses" in options:
        raise ValueError("the URL's option 'decode_responses' would garble checkpoints")
    try:
        _client(url).connection_pool.make_connection()  # type: ignore[no-untyped-call]
    except Exception as error:
        if option := re.search(r"unexpected keyword argument '(.*?)'", str(error)):
            advice = "; for TLS, start it with rediss://" if option[1].startswith("ssl") else ""
            raise ValueError(f"the URL has an unknown option, {option[1]!r}{advice}") from None
        raise ValueError(f"the URL has an invalid option: {error}") from None


def _client(url: str) -> Redis:
    return Redis.from_pool(
        BlockingConnectionPool.from_url(
            url,
            max_connections=32,
            timeout=_TIMEOUT_SECONDS,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            socket_keepalive=True,
            retry=Retry(NoBackoff(), 0),  # a silent reconnection would hide a restart
        )
    )


def unavailable(why: str) -> ServiceError:
    return ServiceError(Code.STORE_UNAVAILABLE, f"{why}; try again shortly")


class Link:
    """Stays connected in the background. Its calls raise `store_unavailable` if Redis fails them.

    A primary that has been demoted keeps its connections and answers PING. So the heartbeat is a
    write, and when it fails every connection is made anew, to wherever the URL now leads.
    """

    def __init__(
        self,
        url: str,
        channels: Sequence[str],
        on_connected: Callable[[], None],
        on_message: Callable[[str], None],
    ) -> None:
        self.connected = False
        self.failures = 0
        self._url = url
        self._channels = channels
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
        """Waits briefly for a second opinion: a process that was frozen finds its timeouts due."""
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
                logger.warning("Redis failed a command", extra={"error": str(failure)})
                raise unavailable("this needs Redis, which has failed a command")
            replies += batch
        return replies

    async def publish(self, messages: Iterable[tuple[str, str]]) -> None:
        """Each to its channel, if it can. Whoever waits for one has a deadline, or asks again."""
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
                async with _client(self._url) as self._redis:
                    try:
                        await self._listen()
                    finally:
                        was_connected, self.connected = self.connected, False
                        if was_connected:
                            self._retried.clear()
            except Exception as error:
                first = not self._attempt.done()
                if first and _is_mistake(error):
                    self._attempt.set_exception(KeepsightError(f"cannot use Redis: {error}"))
                    return
                if first or was_connected:
                    logger.error(
                        "Redis is down: live sessions go on, without checkpoints",
                        extra={"error": str(error)},
                    )
                if first:
                    self._attempt.set_result(None)
                if not was_connected:
                    self._retried.set()
            await asyncio.sleep(0 if was_connected else 0.1)

    async def _listen(self) -> None:
        self._doubted_until = 0.0
        await self._beat()
        beat_at = monotonic() + _HEARTBEAT_SECONDS
        async with self._redis.pubsub() as pubsub:
            await pubsub.subscribe(*self._channels)
            while True:
                match await pubsub.get_message(timeout=max(beat_at - monotonic(), 0)):
                    case {"type": "subscribe", "data": count} if count == len(self._channels):
                        logger.info("Redis is connected")
                        self.connected = True
                        self._retried.set()
                        self._on_connected()
                        if not self._attempt.done():
                            self._attempt.set_result(None)
                    case {"type": "message", "data": data}:
                        self._on_message(data.decode())
                if monotonic() >= beat_at:
                    await self._beat()
                    beat_at = monotonic() + _HEARTBEAT_SECONDS

    async def _beat(self) -> None:
        try:
            await self._redis.set(_HEARTBEAT_KEY, 1, ex=10)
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
