"""The frames of a stream, as its mode picks them."""

import asyncio
from collections import deque
from time import perf_counter
from typing import NamedTuple

from starlette.websockets import WebSocketDisconnect

from keepsight import KeepsightError
from keepsight_service.protocol import Envelope, Header, unpack
from keepsight_service.protocol.envelope import MAX_SEQ, NO_HEADER
from keepsight_service.resources import Claim
from keepsight_service.transport.interface import MessageSocket

_MAX_WAITING = 8
_MAX_SKIPPED = 4096
_NOTHING = Envelope(NO_HEADER, memoryview(b""))


class Arrival(NamedTuple):
    envelope: Envelope
    memory: Claim
    at: float
    refusal: KeepsightError | None = None


class Inbox:
    """`mode=every`: no more than one frame is read ahead, which slows the sender.

    A frame counts against the server's memory until it is `done`.
    """

    def __init__(self, protocol: MessageSocket) -> None:
        self._protocol = protocol

    async def next(self) -> Arrival:
        """Raises WebSocketDisconnect at the end of the stream."""
        refusal: KeepsightError | None
        data, memory, refusal = await self._protocol.next_message()
        at, envelope = perf_counter(), _NOTHING
        try:
            envelope = unpack(data)
        except KeepsightError as error:
            refusal = refusal or error.with_traceback(None)
        if refusal:
            memory.release()
            envelope = _NOTHING._replace(header=envelope.header)
        return Arrival(envelope, memory, at, refusal)

    def number(self, envelope: Envelope, last_seq: int) -> tuple[Envelope, list[int]]:
        """The frame with its place in the video, and the seqs skipped since the last result."""
        return envelope, []

    def done(self, arrival: Arrival, *, tracked: bool) -> None:
        arrival.memory.release()

    def close(self) -> None:
        """Release the frames that will never be taken."""


class LatestInbox(Inbox):
    """`mode=latest`: a newer frame displaces one that waits.

    A task reads frames as fast as they come, or the newest would wait unseen in TCP's buffers.
    """

    def __init__(self, protocol: MessageSocket) -> None:
        super().__init__(protocol)
        # Each frame that waits, with the seqs of those it displaced (None where they gave none).
        self._waiting: deque[tuple[Arrival, list[int | None]]] = deque()
        self._skipped: list[int | None] = []
        self._arrived = asyncio.Event()
        self._taken = asyncio.Event()
        self._reader = asyncio.create_task(self._read())

    async def next(self) -> Arrival:
        while not self._waiting:
            if self._reader.done():
                raise WebSocketDisconnect
            self._arrived.clear()
            await self._arrived.wait()
        arrival, displaced = self._waiting.popleft()
        self._skipped = self._skipped[-_MAX_SKIPPED:] + displaced
        self._taken.set()
        return arrival

    def number(self, envelope: Envelope, last_seq: int) -> tuple[Envelope, list[int]]:
        dropped = []
        for seq in self._skipped:
            last_seq = min(last_seq + 1, MAX_SEQ) if seq is None else seq
            dropped.append(last_seq)
        if dropped and envelope.header.seq is None:
            header = envelope.header.model_copy(update={"seq": last_seq + 1})
            envelope = envelope._replace(header=header)
        return envelope, dropped

    def done(self, arrival: Arrival, *, tracked: bool) -> None:
        super().done(arrival, tracked=tracked)
        if tracked:
            self._skipped = []

    def close(self) -> None:
        self._reader.cancel()
        while self._waiting:
            self.done(self._waiting.pop()[0], tracked=False)

    async def _read(self) -> None:
        try:
            while True:
                self._put(await super().next())
                self._arrived.set()
                while self._is_full():
                    self._taken.clear()
                    await self._taken.wait()
        except WebSocketDisconnect:
            self._arrived.set()

    def _put(self, arrival: Arrival) -> None:
        displaced: list[int | None] = []
        if self._waiting and _displaces(arrival, self._waiting[-1][0]):
            older, displaced = self._waiting.pop()
            displaced.append(older.envelope.header.seq)
            self.done(older, tracked=False)
        self._waiting.append((arrival, displaced))

    def _is_full(self) -> bool:
        if not self._waiting:
            return False
        return len(self._waiting) >= _MAX_WAITING or len(self._waiting[-1][1]) >= _MAX_SKIPPED


def _displaces(newer: Arrival, older: Arrival) -> bool:
    """Corrections and detections are never skipped, and every refusal is answered."""
    if newer.refusal or older.refusal or older.envelope.header.changes_targets:
        return False
    return _in_order(older.envelope.header, newer.envelope.header)


def _in_order(first: Header, second: Header) -> bool:
    return first.seq is None or second.seq is None or first.seq < second.seq
