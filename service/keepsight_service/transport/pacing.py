"""Keeps each turn of the event loop short while many clients send as fast as they can.

The loop reads every socket that has data before it starts its next turn, and a request takes
several turns. Without pacing, `python -m benchmarks memory-cap` has refusals wait for seconds.
"""

import asyncio
from collections import deque
from typing import Protocol

from keepsight_service.resources import MIB

_LARGE_READ_BYTES = 32 * 1024  # smaller ones, such as a health check's, are never delayed
_TURN_BYTES = 2 * MIB
_RESUMED_A_TURN = 4


class Reader(Protocol):
    def pause_reading(self, reason: str) -> None: ...

    def resume_reading(self, reason: str) -> None: ...


class Pacer:
    """Once a turn has read its share of bytes, large senders queue for later turns."""

    def __init__(self) -> None:
        self._turn_bytes = 0
        self._queue: deque[Reader] = deque()

    def note_read(self, reader: Reader, size: int) -> None:
        if size < _LARGE_READ_BYTES:
            return
        if not (self._turn_bytes or self._queue):
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._turn_bytes += size
        if self._turn_bytes > _TURN_BYTES:
            reader.pause_reading("paced")
            self._queue.append(reader)

    def _end_turn(self) -> None:
        self._turn_bytes = 0
        for _ in range(min(_RESUMED_A_TURN, len(self._queue))):
            self._queue.popleft().resume_reading("paced")
        if self._queue:
            asyncio.get_running_loop().call_soon(self._end_turn)
