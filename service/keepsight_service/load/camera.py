"""One simulated camera: a stream that is fed on a schedule, whatever the server does."""

import asyncio
import math
from dataclasses import dataclass
from time import perf_counter

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from keepsight.errors import WindowError
from keepsight_service.load.report import Tally
from keepsight_service.protocol import ErrorMessage, FrameResult, Message, parse_message


@dataclass
class Clock:
    """Seconds since the test began. Frames are due until `end`, which Ctrl-C brings forward."""

    began: float
    end: float
    ticked: float = 0
    """When the generator last checked its own timers."""

    def now(self) -> float:
        return perf_counter() - self.began


class Camera:
    """Sends frame `seq` at `phase + (seq - 1) / fps`; at 0 fps, once the previous is answered."""

    def __init__(
        self, socket: ClientConnection, tally: Tally, clock: Clock, fps: float, phase: float
    ) -> None:
        self._socket = socket
        self._tally = tally
        self._clock = clock
        self._fps = fps
        self._phase = phase
        self._sent = 0
        self._last_sent_at = 0.0
        self._settled = 0  # how many frames have been tracked, dropped or refused
        self._whole = False  # whether the next frame must be sent whole

    async def run(self) -> None:
        """Runs until cancelled, or until the stream breaks."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._send_on_schedule() if self._fps else self._send())
                while True:
                    reply = parse_message(await self._socket.recv(decode=False))
                    if self._must_resend(reply):
                        self._tally.resent += 1
                        await self._transmit(self._tally.clip.message(self._sent, whole=True))
                        continue
                    self._record(reply)
                    if not self._fps and self._clock.now() < self._clock.end:
                        await self._send()
        except* ConnectionClosed as closed:
            self._tally.add_error("disconnected", f"a stream broke: {closed.exceptions[0]}")

    def outstanding(self) -> range:
        """The seqs that are due by the end, sent or not, and have had no answer."""
        return range(self._settled + 1, (self._total() if self._fps else self._sent) + 1)

    def lateness_ms(self, seq: int) -> float:
        return 1000 * (self._clock.now() - self._due(seq))

    def _due(self, seq: int) -> float:
        return self._phase + (seq - 1) / self._fps if self._fps else self._last_sent_at

    def _total(self) -> int:
        return math.ceil(round((self._clock.end - self._phase) * self._fps, 6))

    async def _send_on_schedule(self) -> None:
        while True:
            await asyncio.sleep(self._due(self._sent + 1) - self._clock.now())
            if self._sent >= self._total():
                return
            await self._send()

    async def _send(self) -> None:
        self._sent += 1
        message, self._whole = self._tally.clip.message(self._sent, whole=self._whole), False
        self._last_sent_at = self._clock.now()
        await self._transmit(message)

    async def _transmit(self, message: bytes) -> None:
        if self._clock.now() < self._clock.end:
            self._tally.bytes_sent += len(message)
        await self._socket.send(message)

    def _must_resend(self, message: Message) -> bool:
        """A frame whose parts were refused is sent again whole, unless a later one has gone."""
        return _refuses_parts(message) and message.seq == self._sent

    def _record(self, message: Message) -> None:
        if isinstance(message, FrameResult):
            self._tally.add_result(message, self._clock.now(), self.lateness_ms(message.seq))
            self._settled += 1 + len(message.dropped)
        elif _refuses_parts(message):
            self._tally.dropped += 1
            self._settled += 1
            self._whole = True
        elif isinstance(message, ErrorMessage):
            self._tally.add_error(message.code, message.detail)
            if not message.fatal:
                self._tally.refused += 1
                self._settled += 1


def _refuses_parts(message: Message) -> bool:
    return isinstance(message, ErrorMessage) and message.code == WindowError.code
