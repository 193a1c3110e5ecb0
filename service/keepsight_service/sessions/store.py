"""Checkpoints in Redis, and which replica owns each session.

A session is a hash of `data` (its snapshot), `seq`, `owner`, `epoch`, and a count of the
`saves` that other replicas asked for. Every claim raises the epoch, and a write with an older one
is refused: that fences a stale owner out.

Each replica listens on a channel of its own, where the others ask it to hand a session over.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable
from time import monotonic
from typing import Any, Literal, NamedTuple, cast

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.commands.core import AsyncScript
from redis.exceptions import RedisError

from keepsight_service.protocol import Code, ServiceError

logger = logging.getLogger(__name__)

LEASE_SECONDS = 2.0
"""How long an owner answers without asking Redis again. Others wait longer before they seize."""

_PATIENCE_SECONDS = LEASE_SECONDS + 0.5
_TIMEOUT_SECONDS = 2.0
_RECOVERY_SECONDS = 1.0  # after an outage, for owners to reconnect and save their sessions again
_KEY = "keepsight:session:"
_CHANNEL = "keepsight:replica:"

Request = Literal["release", "save"]

# ARGV: replica, epoch; then to write: next owner, seq, data, lifetime in ms, and 1 if another
# replica asked for this save. Returns 0 if fenced out.
_WRITE = """
local held = redis.call('HMGET', KEYS[1], 'epoch', 'owner', 'seq')
local epoch, mine = tonumber(held[1]) or -1, tonumber(ARGV[2])
if epoch > mine or (epoch == mine and held[2] ~= ARGV[1]) then return 0 end
if #ARGV == 2 or (epoch == mine and tonumber(held[3]) > tonumber(ARGV[4])) then return 1 end
redis.call('HSET', KEYS[1], 'epoch', ARGV[2], 'owner', ARGV[3], 'seq', ARGV[4], 'data', ARGV[5])
redis.call('HINCRBY', KEYS[1], 'saves', ARGV[7])
redis.call('PEXPIRE', KEYS[1], ARGV[6])
return 1
"""

# ARGV: replica, request, session id, channel prefix, the epoch not to wait for, the saves seen.
# Returns nothing if there is no session, {epoch, saves} to say "wait", or {epoch, saves, data}.
_FETCH = """
if redis.call('HSTRLEN', KEYS[1], 'data') == 0 then return {} end
local held = redis.call('HMGET', KEYS[1], 'epoch', 'owner', 'saves')
local epoch, owner, saves = tonumber(held[1]), held[2], tonumber(held[3])
local fresh = ARGV[2] == 'save' and ARGV[6] ~= '' and saves ~= tonumber(ARGV[6])
if owner ~= '' and owner ~= ARGV[1] and epoch ~= tonumber(ARGV[5]) and not fresh then
  if redis.call('PUBLISH', ARGV[4] .. owner, ARGV[2] .. ' ' .. ARGV[3]) > 0 then
    return {epoch, saves}
  end
end
if ARGV[2] == 'release' then
  epoch = epoch + 1
  redis.call('HSET', KEYS[1], 'epoch', epoch, 'owner', ARGV[1])
end
return {epoch, saves, redis.call('HGET', KEYS[1], 'data')}
"""


class Checkpoint(NamedTuple):
    epoch: int
    data: bytes


class Store:
    """Its calls raise a `store_unavailable` ServiceError when Redis fails them."""

    def __init__(self, url: str, *, lifetime_seconds: float) -> None:
        self.connected = False
        self.saves = 0
        self.failures = 0
        self._recovered_at = 0.0
        self._replica = secrets.token_hex(8)
        self._lifetime_ms = round(lifetime_seconds * 1000)
        self._redis = Redis.from_pool(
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
        self._write = self._redis.register_script(_WRITE)
        self._fetch = self._redis.register_script(_FETCH)

    async def start(
        self, on_connected: Callable[[], None], on_request: Callable[[Request, str], None]
    ) -> None:
        """Stay connected in the background. Returns after the first attempt, good or bad."""
        attempted = asyncio.Event()
        self._listener = asyncio.create_task(self._listen(attempted, on_connected, on_request))
        await attempted.wait()

    async def stop(self) -> None:
        self._listener.cancel()
        await asyncio.wait([self._listener])
        await self._redis.aclose()

    async def owns(self, session_id: str, epoch: int) -> bool:
        return bool(await self._call(self._write, session_id, epoch))

    async def save(
        self, session_id: str, epoch: int, seq: int, data: bytes, request: Request | None
    ) -> bool:
        """False if the session has another owner now. Empty `data` marks it as closed."""
        owner, asked = "" if request == "release" else self._replica, int(request == "save")
        saved = await self._call(
            self._write, session_id, epoch, owner, seq, data, self._lifetime_ms, asked
        )
        self.saves += saved
        return bool(saved)

    async def fetch(self, session_id: str, request: Request) -> Checkpoint | None:
        """A session's state, once its owner has saved it, is dead, or has outstayed its lease.

        With "release" this replica becomes the owner. With "save" the owner stays.
        """
        await asyncio.sleep(self._recovered_at - monotonic())
        waited_for, saves, deadline = -1, "", 0.0
        while True:
            overdue = waited_for if monotonic() > deadline else -1
            match await self._call(
                self._fetch, session_id, request, session_id, _CHANNEL, overdue, saves
            ):
                case [epoch, _, data]:
                    return Checkpoint(epoch, data)
                case [epoch, saves] if epoch != waited_for:
                    waited_for, deadline = epoch, monotonic() + _PATIENCE_SECONDS
                case []:
                    return None
            await asyncio.sleep(0.005)

    async def _call(self, script: AsyncScript, session_id: str, *args: float | str | bytes) -> Any:
        if self.connected:
            try:
                return await script([_KEY + session_id], [self._replica, *args])
            except (RedisError, OSError) as error:
                self.failures += 1
                logger.warning("Redis failed a command", extra={"error": str(error)})
        raise ServiceError(
            Code.STORE_UNAVAILABLE,
            "the session is not on this replica, and Redis cannot be reached; try again shortly",
        )

    async def _listen(
        self,
        attempted: asyncio.Event,
        on_connected: Callable[[], None],
        on_request: Callable[[Request, str], None],
    ) -> None:
        while True:
            try:
                async with self._redis.pubsub() as channel:
                    await channel.subscribe(_CHANNEL + self._replica)
                    while True:
                        message = await channel.get_message(timeout=1.0)
                        if message is None:
                            await self._redis.ping()
                        elif message["type"] == "subscribe":
                            logger.info("Redis is connected")
                            if attempted.is_set():
                                self._recovered_at = monotonic() + _RECOVERY_SECONDS
                            self.connected = True
                            on_connected()
                            attempted.set()
                        else:
                            request, _, session_id = message["data"].decode().partition(" ")
                            on_request(cast(Request, request), session_id)
            except (RedisError, OSError) as error:
                if self.connected or not attempted.is_set():
                    logger.error(
                        "Redis is down: live sessions go on, without checkpoints",
                        extra={"error": str(error)},
                    )
                self.connected = False
                attempted.set()
                await asyncio.sleep(0.1)
