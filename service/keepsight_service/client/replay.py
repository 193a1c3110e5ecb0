"""The messages that a server has answered but would forget if it crashed."""

from collections import deque
from typing import NamedTuple


class Position(NamedTuple):
    """Where a session is. A correction changes its tag, and not its seq."""

    seq: int
    tag: str | None


class _Sent(NamedTuple):
    after: Position
    message: bytes


class Replay:
    """The messages since the last checkpoint. Past `max_bytes`, the oldest are dropped."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._sent: deque[_Sent] = deque()
        self._checkpoint: int | None = None

    def add(self, after: Position, message: bytes, checkpoint: int | None) -> None:
        if checkpoint is not None:
            self._checkpoint = checkpoint
        if self._checkpoint is None:
            return  # with nothing saved, a crash takes the whole session
        self._sent.append(_Sent(after, message))
        self._bytes += len(message)
        while self._sent and (
            self._sent[0].after.seq < self._checkpoint or self._bytes > self._max_bytes
        ):
            self._bytes -= len(self._sent.popleft().message)

    def clear(self) -> None:
        self._sent.clear()
        self._bytes = 0

    def since(self, position: Position) -> list[bytes]:
        """Every message after `position`, or none if some are no longer held."""
        for index, sent in enumerate(self._sent):
            if sent.after == position:
                return [each.message for each in self._sent][index:]
        return []
