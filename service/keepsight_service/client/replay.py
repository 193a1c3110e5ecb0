"""The messages that a server has answered but would forget if it crashed."""

from collections import deque
from typing import NamedTuple


class _Sent(NamedTuple):
    after: int
    seq: int
    message: bytes


class Replay:
    """Holds at most `max_bytes`, which it passes only while the server cannot checkpoint."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._sent: deque[_Sent] = deque()

    def add(self, after: int, seq: int, message: bytes, checkpoint: int | None) -> None:
        if checkpoint is None:
            return  # without Redis a crash takes the whole session
        self._sent.append(_Sent(after, seq, message))
        self._bytes += len(message)
        while self._sent and (self._sent[0].seq <= checkpoint or self._bytes > self._max_bytes):
            self._bytes -= len(self._sent.popleft().message)

    def since(self, seq: int) -> list[bytes]:
        """Every message after frame `seq`, or none if some are no longer held."""
        later = [sent for sent in self._sent if sent.seq > seq]
        return [sent.message for sent in later] if later and later[0].after == seq else []
