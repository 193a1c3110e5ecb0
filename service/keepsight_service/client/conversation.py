"""The client's side of a session, without I/O: what to send, and what each reply means.

A frame waits in `_unsent`, then in `_in_flight`, and then its result or error waits in `_outcomes`.
Its message stays in `_replay` until the server has checkpointed it.

Every message has a tag of its own, and names the one that it must follow. So when one is refused,
or another client's frame gets in first, the server refuses all those sent behind it too, and they
can be sent again in order.
"""

import itertools
import logging
import secrets
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy as shallow_copy
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import NamedTuple

import numpy as np

from keepsight import Detections, KeepsightError, ScaledWindow, Size
from keepsight.association.settings import split_settings
from keepsight.detections import as_detections
from keepsight.errors import DetectionsError, WindowError
from keepsight_service.client.backoff import Backoff
from keepsight_service.client.detector import BackgroundDetector
from keepsight_service.client.errors import CONNECTION_ERRORS, frame_refusal, is_busy, is_temporary
from keepsight_service.client.frames import (
    Encoding,
    Frame,
    Image,
    checked_image,
    encode,
    encode_parts,
    size_of,
)
from keepsight_service.client.parts import WindowHistory, WindowRequest, is_detecting, plan_parts
from keepsight_service.client.replay import Position, Replay
from keepsight_service.client.server import Server
from keepsight_service.protocol import (
    Code,
    ErrorMessage,
    FrameResult,
    Resumed,
    ServiceError,
    SessionInfo,
    parse_message,
)
from keepsight_service.protocol.errors import check_message_size, error_from
from keepsight_service.protocol.messages import RESULTS_KEPT

logger = logging.getLogger(__name__)

DEFAULT_DEPTH = 4
"""How many frames a stream keeps on their way."""


class Options(NamedTuple):
    encoding: Encoding
    windows: bool
    reconnect_seconds: float
    replay_bytes: int


@dataclass(repr=False)
class _Pending:
    """A frame that has no outcome yet."""

    frame: Frame
    tag: str
    whole: bool
    """Whether it must go whole, and not as parts."""
    ahead: int
    """How many earlier frames may still be unanswered when it is sent."""
    borrowed: bool
    """Whether its image is still the caller's own array."""
    late_detections: Detections | None
    """What the background detector found in an earlier frame."""
    parts_refused: bool = False
    # Set when it is sent:
    after: Position = field(init=False)
    seq: int = field(init=False)
    size: Size | None = field(init=False)
    message: bytes = b""


class Conversation:
    def __init__(self, info: SessionInfo, server: Server, options: Options) -> None:
        self.bytes_sent = 0
        self.backoff = Backoff(options.reconnect_seconds)
        self._last_failure: Exception | None = None
        self.detector = BackgroundDetector(split_settings(info.params)[0].max_lateness)
        self._server, self._options, self._exact = server, options, options.encoding != "jpeg"
        self._max_message_bytes = info.max_message_bytes
        self._position = Position(info.seq, None)
        self._last_is_foreign = False  # whether another client sent the session's last frame
        self._windows = WindowHistory(info, self._exact)
        self._tag_prefix, self._tag_numbers = secrets.token_urlsafe(6), itertools.count()
        self._abandoned_tags: set[str] = set()  # of frames given up, which may yet have arrived
        self._unsent: deque[_Pending] = deque()
        self._in_flight: deque[_Pending] = deque()
        self._outcomes: deque[FrameResult | KeepsightError] = deque()
        self._depth = 1
        self._replay = Replay(options.replay_bytes)
        # The state of the connection:
        self._resumed = False  # whether the server has said where the session is
        self._active_at = 0.0
        self._to_replay: deque[bytes] = deque()
        self._replays_in_flight = 0  # the first so many of `_to_replay`
        self._refusals_to_skip = 0  # of the messages that were sent behind a refused one

    # The caller's side: frames in, and results out.

    @property
    def seq(self) -> int:
        return self._position.seq

    @property
    def pending(self) -> int:
        """How many frames have an outcome still to be taken."""
        return len(self._unsent) + len(self._in_flight) + len(self._outcomes)

    @property
    def failure(self) -> Exception | None:
        """Why frames are being sent again, if they are."""
        return self._last_failure if self.backoff.is_failing() else None

    def has_all_outcomes(self) -> bool:
        return not (self._unsent or self._in_flight)

    def can_take(self) -> bool:
        """Whether `take_result` has nothing to wait for."""
        return bool(self._outcomes) or self.has_all_outcomes()

    def is_settled(self) -> bool:
        """Whether the server has tracked every frame submitted."""
        return not (self.awaits_reply() or self._unsent or self._to_replay)

    def has_room(self) -> bool:
        """Whether a stream may read another frame before it yields a result."""
        return not self._outcomes and self.pending < self._depth

    def can_queue(self) -> bool:
        """The server keeps only so many results for a client that reconnects."""
        return len(self._unsent) + len(self._in_flight) < RESULTS_KEPT

    def submit(self, frame: Frame | Image, copy: bool, depth: int | None = None) -> None:
        """Queue a frame. With `copy`, the caller may reuse its array before the answer."""
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        if isinstance(frame.set, Mapping):  # the caller may refill it for the next frame
            frame = replace(frame, set={name: shallow_copy(box) for name, box in frame.set.items()})
        if frame.detections is not None:
            with suppress(DetectionsError):  # it is raised again in the frame's turn
                frame = replace(frame, detections=as_detections(frame.detections))
        borrowed = isinstance(frame.image, np.ndarray)
        if isinstance(frame.image, bytearray | memoryview):
            frame = replace(frame, image=bytes(frame.image))
        elif borrowed and copy:
            frame, borrowed = replace(frame, image=np.array(frame.image)), False
        tag = f"{self._tag_prefix}{next(self._tag_numbers)}"
        late = self.detector.collect(self.seq) if frame.detections is None else None
        whole = not self._options.windows or bool(frame.set)
        self._depth = depth or self.pending + 1
        self._unsent.append(_Pending(frame, tag, whole, self._depth - 1, borrowed, late))

    def copy_arrays(self) -> None:
        """For a caller that gets control back early, and may then reuse its array."""
        for item in (*self._in_flight, *self._unsent):
            if item.borrowed:
                item.frame = replace(item.frame, image=np.array(item.frame.image))
                item.borrowed = False

    def take_result(self) -> FrameResult:
        if not self._outcomes:
            raise KeepsightError("there is no result to receive; send a frame first")
        if isinstance(outcome := self._outcomes.popleft(), KeepsightError):
            raise outcome
        return outcome

    def take_last_result(self) -> FrameResult:
        while len(self._outcomes) > 1:
            if isinstance(outcome := self._outcomes.popleft(), KeepsightError):
                logger.warning("a frame that was queued before an update was refused: %s", outcome)
        return self.take_result()

    # The connection's side: messages out, and replies in.

    @property
    def route(self) -> str:
        """What to connect to, under the session's path."""
        return f"stream?resume={self.seq}"

    def note_activity(self) -> None:
        self._active_at = monotonic()

    def outgoing(self) -> Iterator[bytes]:
        """The messages to send now."""
        while self._resumed and (message := self._next_message()):
            self.bytes_sent += len(message)
            self.note_activity()
            yield message
            self.note_activity()  # on a slow link, sending it took time

    def awaits_reply(self) -> bool:
        expected = self._in_flight or self._replays_in_flight or self._refusals_to_skip
        return bool(expected) or not self._resumed

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[float]:
        """Gives the timeout for a reply. Its TimeoutError escapes only if the reply is overdue.

        That clock runs across calls, so a caller's short timeouts can't hide a dead server.
        """
        try:
            yield max(min(seconds, self._active_at + self._server.timeout - monotonic()), 0)
        except TimeoutError:
            if monotonic() >= self._active_at + self._server.timeout:
                raise

    def receive(self, text: str | bytes) -> None:
        """Raises if the connection is of no more use, with an error for `connection_failed`."""
        self.note_activity()
        match parse_message(text):
            case ErrorMessage(fatal=True) as error:
                raise error_from(error.code, error.detail)
            case Resumed() as resumed:
                self._resume(resumed)
            case _ if self._refusals_to_skip:
                self._refusals_to_skip -= 1
            case ErrorMessage() as error:
                self._refuse(error)
            case FrameResult() if self._replays_in_flight:
                self._replays_in_flight -= 1
                self._to_replay.popleft()
            case FrameResult() as result:
                self._accept(self._in_flight.popleft(), result)

    def disconnected(self) -> None:
        self._rewind()
        self._resumed, self._refusals_to_skip = False, 0
        self._to_replay.clear()

    def connection_failed(self, cause: Exception, *, defer: bool) -> None:
        """After `disconnected`: schedule a new connection, or forget the frames and raise.

        With `defer`, the error is raised in its turn, after the results that have come.
        """
        error = cause
        if isinstance(cause, CONNECTION_ERRORS):
            error = self._last_failure = self._server.error_for(cause)
            if is_temporary(error.code) and self.backoff.schedule_retry():
                return
        self._abandoned_tags.update(item.tag for item in self._unsent if item.message)
        self._unsent.clear()
        self.backoff.reset()
        if not (defer and isinstance(error, KeepsightError)):
            raise error
        self._outcomes.append(error)

    def _next_message(self) -> bytes | None:
        if self._replays_in_flight < len(self._to_replay):
            if self._replays_in_flight == DEFAULT_DEPTH:
                return None
            self._replays_in_flight += 1
            return self._to_replay[self._replays_in_flight - 1]
        if not self._unsent or len(self._in_flight) == RESULTS_KEPT:
            return None
        item, before = self._unsent[0], self._in_flight[-1] if self._in_flight else None
        if before and self.backoff.is_failing():
            return None  # a server in trouble gets one frame at a time
        # A correction replaces its frame's result on the server, so it travels alone.
        if before and (before.seq <= before.after.seq or _seq_of(item, before.seq) <= before.seq):
            return None
        try:
            self._encode(item, before)
        except KeepsightError as error:
            if not before:  # or its turn to fail comes after the results before it
                self._unsent.popleft()
                self._outcomes.append(frame_refusal(error.code, str(error)))
            return None
        self._in_flight.append(self._unsent.popleft())
        return item.message

    def _encode(self, item: _Pending, before: _Pending | None) -> None:
        frame, encoding = item.frame, self._options.encoding
        image = checked_image(frame.image)
        after = Position(before.seq, before.tag) if before else self._position
        seq, size = _seq_of(item, after.seq), size_of(image)
        if seq == self.seq and self._last_is_foreign:
            raise ServiceError(Code.STALE_SEQ, f"another client sent frame {seq}; send a later one")
        order = {"seq": seq, "tag": item.tag, "after": after.seq, "after_tag": after.tag}
        if item.late_detections and not self.detector.is_in_time(item.late_detections, seq):
            item.late_detections = None
        given = frame.detections
        detections = item.late_detections if given is None else as_detections(given)
        fields = order | {"timestamp": frame.timestamp, "detections": detections}
        self._windows.add_run(seq, detections)
        parts = self._parts(item, size, after.seq, seq)
        if parts and isinstance(image, np.ndarray):
            detecting = is_detecting(self._windows.runs, seq)
            message = encode_parts(image, encoding, parts, detecting, **fields, exact=self._exact)
        else:
            message = encode(image, encoding, **fields, set=frame.set)
        check_message_size(len(message), self._max_message_bytes)
        self.detector.offer(frame.image, seq)
        item.after, item.seq, item.size, item.message = after, seq, size, message

    def _parts(self, item: _Pending, size: Size | None, after: int, seq: int) -> list[ScaledWindow]:
        request = self._windows.to_cut_by(early=item.ahead - len(self._in_flight))
        last_size = self._in_flight[-1].size if self._in_flight else self._windows.latest.size
        if item.whole or not size == last_size == request.size:
            return []
        return plan_parts(request, after, seq, shrink=not self._exact, runs=self._windows.runs)

    def _accept(self, item: _Pending, result: FrameResult) -> None:
        if result.tag == item.tag:  # or this frame only asked for the last result again
            self._position, self._last_is_foreign = Position(result.seq, item.tag), False
            self._windows.add(result, item.size)
            self._replay.add(item.after, item.message, result.checkpoint)
        result.tag = None
        self._outcomes.append(result)
        self.backoff.reset()

    def _refuse(self, error: ErrorMessage) -> None:
        """The oldest message in flight is refused, and so all those behind it will be."""
        was_replay = self._replays_in_flight > 0
        self._refusals_to_skip = self._replays_in_flight + len(self._in_flight) - 1
        self._rewind()
        if is_busy(error.code):
            self._last_failure = error_from(error.code, error.detail)
            if self.backoff.schedule_retry():
                return
            if was_replay:
                raise self._last_failure
        elif was_replay or error.code == Code.OUT_OF_ORDER:
            # The session is not where we thought, and resuming will say where it is.
            if was_replay:
                self._replay.clear()
            raise ConnectionError(error.detail)
        if error.code == WindowError.code and not (item := self._unsent[0]).whole:
            # Cut it again by the latest result, unless it already was: then it goes whole.
            item.whole, item.parts_refused = item.parts_refused or not item.ahead, True
            self._windows.restart(self._windows.latest)
        else:
            self._unsent.popleft()
            self._outcomes.append(frame_refusal(error.code, error.detail))
            self.backoff.reset()

    def _rewind(self) -> None:
        """What is in flight is to be sent again."""
        self._unsent.extendleft(reversed(self._in_flight))
        self._in_flight.clear()
        self._replays_in_flight = 0

    def _resume(self, resumed: Resumed) -> None:
        """Take the results that were missed, and replay whatever the server has forgotten."""
        self._resumed = True
        for result in resumed.missed:
            if self._unsent and self._unsent[0].tag == result.tag:
                self._accept(self._unsent.popleft(), result)
        position = Position(resumed.seq, resumed.tag)
        was_abandoned = position.tag in self._abandoned_tags
        self._abandoned_tags.clear()
        if not self._unsent:
            self.backoff.reset()
        elif self._unsent[0].tag == position.tag:
            return  # a correction that was applied: sent again, it gets its result
        if position == self._position:
            return
        if messages := self._replay.since(position):
            self._to_replay.extend(messages)
        else:
            self._move_to(position, was_abandoned)

    def _move_to(self, position: Position, was_abandoned: bool) -> None:
        """Go on from where another client, an abandoned frame or a crash has left the session."""
        was, self._position = self._position, position
        self._replay.clear()
        if position.seq != was.seq:
            self._windows.restart(WindowRequest(position.seq, None, []))
        if position.seq > was.seq or was_abandoned:
            self._last_is_foreign = not was_abandoned
        elif (
            position.seq < was.seq or not position.tag or position.tag.startswith(self._tag_prefix)
        ):
            raise ServiceError(
                Code.REPLAY_UNAVAILABLE,
                f"the session is back at frame {self.seq}, and the frames and corrections since "
                "then are no longer held; send them again, or go on from here",
            )


def _seq_of(item: _Pending, after: int) -> int:
    return after + 1 if item.frame.seq is None else item.frame.seq
