"""The client's side of a session, without I/O: what to send, and what each reply means.

A frame waits in `_unsent`, then in `_in_flight`, and once answered its message stays in `_replay`
until the server has checkpointed it. Every message names the frame it must come `after`, so when
one is refused the server refuses all those sent behind it too, and they can be sent again.
"""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
from websockets.exceptions import ConnectionClosed

from keepsight import KeepsightError, Size
from keepsight.errors import ParameterError, WindowError
from keepsight_service.client.frames import (
    Frame,
    Image,
    checked_image,
    encode,
    part_to_send,
    size_of,
)
from keepsight_service.client.options import Options
from keepsight_service.client.replay import Replay
from keepsight_service.protocol import (
    Code,
    ErrorMessage,
    FrameResult,
    Resumed,
    ServiceError,
    SessionInfo,
    parse_message,
)
from keepsight_service.protocol.errors import (
    check_message_size,
    close_code,
    error_from,
    http_status,
)
from keepsight_service.protocol.messages import RESULTS_KEPT

_DEFAULT_DEPTH = 4


@dataclass
class _Pending:
    frame: Frame
    whole: bool
    # Set when it is sent:
    after: int = -1
    seq: int = -1
    size: Size | None = None
    message: bytes = b""


class Conversation:
    def __init__(self, info: SessionInfo, options: Options) -> None:
        self.seq = info.seq
        self.bytes_sent = 0
        self._options = options
        self._max_message_bytes = info.max_message_bytes
        self._window = info.window
        self._size: Size | None = Size(info.width, info.height)
        self._unsent: deque[_Pending] = deque()
        self._in_flight: deque[_Pending] = deque()
        self._outcomes: deque[FrameResult | KeepsightError] = deque()
        self._depth = 1
        self._replay = Replay(options.replay_bytes)
        self._to_replay: deque[bytes] = deque()
        self._replies_to_skip = 0
        self._resumed = False
        self._failing_since: float | None = None

    @property
    def pending(self) -> int:
        """How many frames have an outcome still to be taken."""
        return len(self._unsent) + len(self._in_flight) + len(self._outcomes)

    def has_outcome(self) -> bool:
        return bool(self._outcomes)

    def has_all_outcomes(self) -> bool:
        return not (self._unsent or self._in_flight)

    def has_sent_all(self) -> bool:
        return not self._unsent

    def awaits_reply(self) -> bool:
        return bool(self._in_flight or self._replies_to_skip or not self._resumed)

    def is_settled(self) -> bool:
        """Whether the server has tracked every frame submitted."""
        return not (self.awaits_reply() or self._unsent or self._to_replay)

    def has_room(self) -> bool:
        """Whether a stream may read another frame before it yields a result."""
        return not self._outcomes and self.pending < self._depth

    def submit(self, frame: Frame | Image, depth: int | None) -> None:
        """Queue a frame. An array is copied if its owner will run again before it is answered.

        On loopback that copy costs more than the round trip that it would hide, so there arrays
        go one by one unless `depth` says otherwise.
        """
        if depth is not None and not 1 <= depth <= RESULTS_KEPT:
            raise ParameterError(f"depth must be from 1 to {RESULTS_KEPT}, not {depth}")
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        image = frame.image
        one_by_one = isinstance(image, np.ndarray) and self._options.local
        self._depth = depth or (1 if one_by_one else _DEFAULT_DEPTH)
        if isinstance(image, np.ndarray) and (self._depth > 1 or self.pending):
            frame = replace(frame, image=image.copy())
        elif isinstance(image, bytearray | memoryview):
            frame = replace(frame, image=bytes(image))
        self._unsent.append(_Pending(frame, whole=not self._options.windows or bool(frame.set)))

    def take_result(self) -> FrameResult:
        if isinstance(outcome := self._outcomes.popleft(), KeepsightError):
            raise outcome
        return outcome

    def take_last_result(self) -> FrameResult:
        while len(self._outcomes) > 1:
            self._outcomes.popleft()
        return self.take_result()

    def outgoing(self) -> Iterator[bytes]:
        """The messages to send now."""
        while self._resumed and (message := self._next_message()):
            self.bytes_sent += len(message)
            yield message

    def receive(self, text: str | bytes) -> None:
        """Raises ConnectionError if the server is busy, or a KeepsightError if it is done."""
        match parse_message(text):
            case ErrorMessage() as error if http_status(error.code) == 503:
                raise ConnectionError(error.detail)
            case ErrorMessage(fatal=True) as error:
                raise error_from(error.code, error.detail)
            case Resumed() as resumed:
                self._resume(resumed)
            case _ if self._replies_to_skip:
                self._replies_to_skip -= 1
            case FrameResult() as result:
                self._accept(self._in_flight.popleft(), result)
            case ErrorMessage() as error:
                self._refuse(error)

    def disconnected(self) -> None:
        self._rewind()
        self._resumed, self._replies_to_skip = False, 0
        self._to_replay.clear()

    def abandon(self) -> None:
        """Forget the frames not yet answered, as their caller has been given an exception."""
        self._unsent.clear()
        self._in_flight.clear()
        self._failing_since = None

    def retry_delay(self, cause: Exception) -> float:
        """Seconds to wait before connecting again. Raises when it is time to give up."""
        closing = cause.rcvd if isinstance(cause, ConnectionClosed) else None
        if closing and closing.code == close_code(Code.TAKEN_OVER):
            raise ServiceError(Code.TAKEN_OVER, "a newer stream has this session")
        self._failing_since = self._failing_since or monotonic()
        failing_for = monotonic() - self._failing_since
        if failing_for >= self._options.reconnect_seconds:
            raise self._options.unreachable(cause) from cause
        return min(failing_for + 0.01, 2.0) * random.uniform(0.5, 1)  # doubles, with jitter

    def _next_message(self) -> bytes | None:
        if self._to_replay:
            if self._replies_to_skip >= _DEFAULT_DEPTH:
                return None
            self._replies_to_skip += 1
            return self._to_replay.popleft()
        before = self._in_flight[-1] if self._in_flight else None
        if not self._unsent or len(self._in_flight) == RESULTS_KEPT:
            return None
        if before and before.seq <= before.after:
            return None  # behind a repeated or stale seq, `after` would guard nothing
        try:
            self._encode(self._unsent[0], before)
        except KeepsightError as error:
            if before:
                return None  # its turn to fail comes after the results before it
            self._unsent.popleft()
            self._outcomes.append(error)
            return None
        self._in_flight.append(self._unsent.popleft())
        return self._in_flight[-1].message

    def _encode(self, item: _Pending, before: _Pending | None) -> None:
        frame, encoding = item.frame, self._options.encoding
        image = checked_image(frame.image)
        after, size_before = (before.seq, before.size) if before else (self.seq, self._size)
        seq, size = after + 1 if frame.seq is None else frame.seq, size_of(image)
        part = None
        if size and size == size_before == self._size and seq == after + 1 and not item.whole:
            part = part_to_send(self._window, size, len(self._in_flight), encoding)
        message = encode(
            image, encoding, part, seq=seq, after=after, timestamp=frame.timestamp, set=frame.set
        )
        check_message_size(len(message), self._max_message_bytes)
        item.after, item.seq, item.size, item.message = after, seq, size, message

    def _accept(self, item: _Pending, result: FrameResult) -> None:
        if result.seq > self.seq:
            self.seq, self._window, self._size = result.seq, result.window, item.size
            self._replay.add(item.after, item.seq, item.message, result.checkpoint)
        self._outcomes.append(result)
        self._failing_since = None

    def _refuse(self, error: ErrorMessage) -> None:
        self._replies_to_skip = len(self._in_flight) - 1
        self._rewind()
        if error.code == WindowError.code and not self._unsent[0].whole:
            self._unsent[0].whole = True
        else:
            self._unsent.popleft()
            self._outcomes.append(error_from(error.code, error.detail))

    def _rewind(self) -> None:
        self._unsent.extendleft(reversed(self._in_flight))
        self._in_flight.clear()

    def _resume(self, resumed: Resumed) -> None:
        self._resumed = True
        for result in resumed.missed:
            if self._unsent and (self._unsent[0].after, self._unsent[0].seq) == (
                self.seq,
                result.seq,
            ):
                self._accept(self._unsent.popleft(), result)
        if resumed.seq == self.seq:
            if not self._unsent:
                self._failing_since = None
        elif messages := self._replay.since(resumed.seq):
            self._to_replay.extend(messages)
        else:
            lost = self.seq - resumed.seq
            self.seq, self._size = resumed.seq, None
            self._replay = Replay(self._options.replay_bytes)
            if lost > 0:
                raise ServiceError(
                    Code.REPLAY_UNAVAILABLE,
                    f"the session is back at frame {self.seq}, and the frames since then are no "
                    "longer held; send them again, or go on from here",
                )
