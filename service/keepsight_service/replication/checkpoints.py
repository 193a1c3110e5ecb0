"""Checkpoints in Redis, and which replica owns each session. `scripts` has the layout."""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, Literal, NamedTuple

from keepsight_service.replication import scripts
from keepsight_service.replication.connection import RedisConnection, unavailable

LEASE_SECONDS = 2.0
"""How long an owner answers without asking Redis again."""
PATIENCE_SECONDS = LEASE_SECONDS + 0.5
"""How long others wait for an owner that is alive but does not answer."""

# After an outage, Redis is out of date until the owners have reconnected and said what they own.
_RECOVERY_SECONDS = 1.0  # enough for most of them
_LATE_RECOVERY_SECONDS = 5.0  # enough even if a command and a reconnection time out first
_CLOSED_KEPT = 20_000

Request = Literal["release", "save"]
"""What a replica asks of a session's owner: to save it and let it go, or only to save it."""
Delivery = Literal["told", "unheard", "unknown", "closed"]
"""Whether a request reached a session's owner, or else what Redis knows of the session."""


class Checkpoint(NamedTuple):
    epoch: int
    data: bytes


class OwnerStatus(NamedTuple):
    """What Redis says to a replica that takes itself for a session's owner."""

    state: Literal["owned", "full", "moved", "closed"]
    """With "full" it is the owner, but its snapshot was not stored."""
    seq: int | None
    """The frame of the checkpoint that Redis has."""


class CheckpointStore:
    """Its calls raise a `store_unavailable` ServiceError when Redis fails them.

    Redis may come back from a restart empty, or as it was some seconds before. So every replica
    also remembers which sessions were closed, and tells Redis again.
    """

    def __init__(
        self,
        url: str,
        on_connected: Callable[[], None],
        on_request: Callable[[str, str, str], None],
        *,
        lifetime_seconds: float,
    ) -> None:
        """`on_request` gets a message from a replica: its kind, a session's id, and the rest."""
        self._on_connected, self._on_request = on_connected, on_request
        self.saves = 0
        self._replica = secrets.token_hex(8)
        self.lifetime_seconds = lifetime_seconds
        self._lifetime_ms = max(round(lifetime_seconds * 1000), 1)
        self._started = False
        self._reconnected_at = float("-inf")
        self._closed_at: OrderedDict[str, float] = OrderedDict()
        self._awaiting_owner: dict[str, asyncio.Event] = {}
        self.connection = RedisConnection(url, self._replica, self._connected, self._heard)

    async def start(self) -> None:
        await self.connection.start()
        self._started = True

    def is_closed(self, session_id: str) -> bool:
        return session_id in self._closed_at

    async def confirm(self, epochs: dict[str, int]) -> list[OwnerStatus]:
        """Ask whether this replica still owns these sessions. If Redis forgot one, it is told."""
        calls = [
            (name, (epoch, self._replica, self._lifetime_ms)) for name, epoch in epochs.items()
        ]
        return [_owner_status(*reply) for reply in await self._call_each(scripts.WRITE, calls)]

    async def give_back(self, session_id: str, epoch: int) -> None:
        """Let go of a session, and leave its checkpoint as it is."""
        await self._call(scripts.WRITE, session_id, epoch, "", self._lifetime_ms)

    async def save(
        self, session_id: str, epoch: int, seq: int, data: bytes, request: Request | None
    ) -> OwnerStatus:
        owner, asked = "" if request == "release" else self._replica, int(request == "save")
        arguments = epoch, owner, self._lifetime_ms, seq, data, asked
        status = _owner_status(*await self._call(scripts.WRITE, session_id, *arguments))
        self.saves += status.state == "owned"
        if status.state == "full":
            self.connection.note_refusal()
        return status

    async def measure(self, session_id: str) -> int | None:
        """The bytes of a session's last checkpoint, or None if there is no such session."""
        await self._recovery()
        while (size := await self._call(scripts.MEASURE, session_id)) == b"unknown":
            if self.is_closed(session_id) or not self._reconnected_within(_LATE_RECOVERY_SECONDS):
                break
            await asyncio.sleep(0.1)  # its owner may yet come back
        return size if isinstance(size, int) and not self.is_closed(session_id) else None

    async def fetch(self, session_id: str, request: Request) -> Checkpoint | None:
        """A session's state, once its owner has saved it, is dead, or has outstayed its lease.

        With "release" this replica becomes the owner. With "save" the owner stays.
        """
        waited_for, seen, deadline = -1, [-1, -1], 0.0
        while True:
            overdue = waited_for if monotonic() > deadline else -1
            match await self._call(scripts.FETCH, session_id, request, overdue, *seen):
                case [b"found", epoch, data]:
                    return Checkpoint(epoch, data)
                case [b"wait", epoch, *seen] if epoch != waited_for:
                    waited_for, deadline = epoch, monotonic() + PATIENCE_SECONDS
                case [b"unsaved"]:
                    raise unavailable(
                        "the session is on another replica, which cannot save it in Redis"
                    )
                case [b"missing"]:
                    return None
            await asyncio.sleep(0.005)

    async def close(self, session_id: str, *, held: bool) -> bool:
        """Close a session, whoever owns it. Returns once the owner knows; False if there was none.

        `held` says that this replica has the session, which Redis may not know of.
        """
        if not held and await self.measure(session_id) is None:
            return False
        dropped = self._awaiting_owner.setdefault(session_id, asyncio.Event())
        try:
            why = "held" if held else "asked"
            outcome = await self._call(scripts.CLOSE, session_id, self._lifetime_ms, why)
            if held or outcome != b"missing":
                self.remember_closed(session_id)
            if outcome in (b"told", b"unheard"):
                # An owner that does not answer asks Redis before it serves another frame: when its
                # lease runs out, or as soon as it has reconnected.
                patience = PATIENCE_SECONDS if outcome == b"told" else _RECOVERY_SECONDS
                with suppress(TimeoutError):
                    await asyncio.wait_for(dropped.wait(), patience)
            return bool(outcome != b"missing")
        finally:
            self._awaiting_owner.pop(session_id, None)

    async def expire(self, session_id: str, epoch: int) -> None:
        """Close a session, unless it has gone on to another replica."""
        await self._call(scripts.CLOSE, session_id, self._lifetime_ms, epoch)

    async def watch(self, seqs: Mapping[str, int | None]) -> list[Delivery]:
        """Ask the owners of these sessions for their results, each from a seq on."""
        if seqs and not self.connection.subscribed:
            raise unavailable("this needs Redis, which is full or cannot be reached")
        await self._recovery()
        calls = [(name, ["" if seq is None else seq]) for name, seq in seqs.items()]
        replies = await self._call_each(scripts.WATCH, calls)
        return [
            "closed" if self.is_closed(name) else reply.decode()
            for name, reply in zip(seqs, replies, strict=True)
        ]

    async def announce(self, news: str, session_id: str) -> None:
        await self.connection.publish([(scripts.EVERY_REPLICA, f"{news} {session_id}")])

    def remember_closed(self, session_id: str) -> None:
        self._closed_at[session_id] = monotonic()
        self._closed_at.move_to_end(session_id)
        # By then any checkpoint that Redis could bring back has expired.
        forgotten_before = monotonic() - self.lifetime_seconds - PATIENCE_SECONDS
        while (
            len(self._closed_at) > _CLOSED_KEPT
            or next(iter(self._closed_at.values())) < forgotten_before
        ):
            self._closed_at.popitem(last=False)

    async def close_again(self) -> None:
        """Mark the sessions that this replica knows to be closed, in case Redis has forgotten."""
        calls = [(name, (self._lifetime_ms, "again")) for name in reversed(self._closed_at)]
        await self._call_each(scripts.CLOSE, calls)

    def _reconnected_within(self, seconds: float) -> bool:
        return monotonic() < self._reconnected_at + seconds

    async def _recovery(self) -> None:
        if self._reconnected_within(_RECOVERY_SECONDS):
            await asyncio.sleep(self._reconnected_at + _RECOVERY_SECONDS - monotonic())

    async def _call(self, script: str, session_id: str, *arguments: float | str | bytes) -> Any:
        return (await self._call_each(script, [(session_id, arguments)]))[0]

    async def _call_each(
        self, script: str, calls: Sequence[tuple[str, Sequence[float | str | bytes]]]
    ) -> list[Any]:
        return await self.connection.call(
            script, [(scripts.KEY + name, (self._replica, name, *rest)) for name, rest in calls]
        )

    def _connected(self) -> None:
        if self._started:
            self._reconnected_at = monotonic()
        self._on_connected()

    def _heard(self, message: str) -> None:
        kind, _, rest = message.partition(" ")
        session_id, _, details = rest.partition(" ")
        if kind != scripts.DROPPED:
            self._on_request(kind, session_id, details)
        elif dropped := self._awaiting_owner.get(session_id):
            dropped.set()


def _owner_status(state: bytes, seq: int) -> OwnerStatus:
    return OwnerStatus(state.decode(), None if seq < 0 else seq)  # type: ignore[arg-type]
