"""A session's results, on their way to the watchers that are connected to this process."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Protocol

from keepsight_service.protocol import FrameResult, ServiceError, to_bytes
from keepsight_service.protocol.messages import RESULTS_KEPT
from keepsight_service.protocol.watching import is_news

HEAD_START_SECONDS = 0.002
"""Watchers get a result this much later, so that the reply to its own client goes first."""

_MESSAGES_A_SECOND = 10_000  # for all of a session's watchers: about a tenth of the event loop
_MESSAGES_A_ROUND = 256  # a round that would have more sends only the newest result
_WATCHERS_A_TURN = 4  # then other tasks run, so that no frame waits for a whole round


class Watcher(Protocol):
    def send(self, results: Sequence[bytes]) -> None:
        """Takes results as JSON, the oldest first. It must not block."""

    def end(self, reason: ServiceError) -> None: ...


class Feed:
    """Serialises each result once, and hands it to all the watchers, in paced rounds.

    A slot for each watcher's newest result would be simpler. But it skips results that a prompt
    watcher is promised, and with no pacing a hundred watchers halve the speed of a fast stream.
    """

    def __init__(self) -> None:
        self.watchers: set[Watcher] = set()
        self.newest: FrameResult | None = None
        self.updated_at = monotonic()
        self._unsent: deque[FrameResult] = deque(maxlen=RESULTS_KEPT)
        self._last_round: Sequence[bytes] = ()
        self._next_round_at = 0.0
        self._ending: ServiceError | None = None
        self._rounds: asyncio.Task[None] | None = None

    @property
    def seq(self) -> int | None:
        return self.newest.seq if self.newest else None

    def add(self, watcher: Watcher) -> None:
        self.watchers.add(watcher)
        if self._last_round:
            watcher.send(self._last_round)
        if self._ending:
            self._start_rounds()

    def offer(self, *results: FrameResult) -> None:
        for result in results:
            if is_news(result, self.newest):
                self.newest, self.updated_at = result, monotonic()
                self._unsent.append(result)
                self._start_rounds()

    def end(self, reason: ServiceError) -> None:
        """End the watches, once they have had the last result."""
        self._ending = self._ending or reason
        self._start_rounds()

    def _start_rounds(self) -> None:
        self._rounds = self._rounds or asyncio.create_task(self._send_rounds())

    async def _send_rounds(self) -> None:
        while self._unsent:
            await asyncio.sleep(max(self._next_round_at - monotonic(), HEAD_START_SECONDS))
            began = monotonic()
            self._next_round_at = began + await self._send_round() / _MESSAGES_A_SECOND
        self._rounds = None
        if self._ending:
            for watcher in self.watchers:
                watcher.end(self._ending)

    async def _send_round(self) -> int:
        """Returns how many messages it sent."""
        watchers, results = list(self.watchers), list(self._unsent)
        self._unsent.clear()
        if len(results) * len(watchers) > _MESSAGES_A_ROUND:
            results = results[-1:]
        texts = [to_bytes(result) for result in results]
        self._last_round = texts[-1:]
        for count, watcher in enumerate(watchers, 1):
            watcher.send(texts)
            if count % _WATCHERS_A_TURN == 0:
                await asyncio.sleep(0)
        return len(texts) * len(watchers)


def results_from(results: Iterable[FrameResult], seq: int | None) -> list[FrameResult]:
    """The results from `seq` on, as that frame may have been corrected. With None, the last."""
    kept = list(results)
    return kept[-1:] if seq is None else [result for result in kept if result.seq >= seq]
