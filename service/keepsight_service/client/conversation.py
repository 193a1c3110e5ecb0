"""The client's side of a session, without I/O: what to send, and what each reply means.

A frame waits in `_unsent`, then in `_in_flight`, and once answered its message stays in `_replay`
until the server has checkpointed it. Every message has a tag of its own, and names the one it must
come after. So when one is refused, or another client's frame gets in first, the server refuses all
those sent behind it too, and they can be sent again.
"""

import itertools
import logging
import secrets
from collections import deque
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from keepsight import Detections, KeepsightError, ScaledWindow, Size, Status
from keepsight.association.settings import split_settings
from keepsight.errors import WindowError
from keepsight_service.client.detector import BackgroundDetector
from keepsight_service.client.errors import frame_refusal
from keepsight_service.client.frames import (
    Frame,
    Image,
    checked_image,
    encode,
    encode_parts,
    size_of,
)
from keepsight_service.client.liveness import Liveness
from keepsight_service.client.options import Options
from keepsight_service.client.parts import Request, Requests, plan_parts
from keepsight_service.client.replay import Position, Replay
from keepsight_service.protocol import (
    Code,
    ErrorMessage,
    FrameResult,
    Resumed,
    ServiceError,
    SessionInfo,
    parse_message,
)
from keepsight_service.protocol.errors import check_message_size, error_from, http_status
from keepsight_service.protocol.messages import RESULTS_KEPT

logger = logging.getLogger(__name__)

_DEFAULT_DEPTH = 4
_UNSENT = Position(-1, None)


@dataclass
class _Pending:
    frame: Frame
    tag: str
    whole: bool
    ahead: int
    """How many frames may be unanswered when it is sent."""
    borrowed: bool
    """Whether its image is still the caller's own array."""
    found: Detections | None = None
    """By the background detector, in an earlier frame."""
    recut: bool = False
    """Whether its parts have been refused once."""
    # Set when it is sent:
    after: Position = _UNSENT
    seq: int = -1
    size: Size | None = None
    message: bytes = b""


class Conversation:
    def __init__(self, info: SessionInfo, options: Options) -> None:
        self.bytes_sent = 0
        self.liveness = Liveness(options)
        self.detector = BackgroundDetector(split_settings(info.params)[0].max_lateness)
        self._options, self._exact = options, options.encoding != "jpeg"
        self._max_message_bytes = info.max_message_bytes
        self._position = Position(info.seq, None)
        self._last_is_foreign = False
        self._requests = Requests(self._request_of(info, Size(info.width, info.height)))
        self._tag_prefix, self._tag_numbers = secrets.token_urlsafe(6), itertools.count()
        self._abandoned_tags: set[str] = set()
        self._unsent: deque[_Pending] = deque()
        self._in_flight: deque[_Pending] = deque()
        self._outcomes: deque[FrameResult | KeepsightError] = deque()
        self._depth = 1
        self._replay = Replay(options.replay_bytes)
        self._to_replay: deque[bytes] = deque()
        self._replays_in_flight = 0
        self._refusals_to_skip = 0
        self._resumed = False

    @property
    def seq(self) -> int:
        return self._position.seq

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
        expected = self._in_flight or self._replays_in_flight or self._refusals_to_skip
        return bool(expected) or not self._resumed

    def is_settled(self) -> bool:
        """Whether the server has tracked every frame submitted."""
        return not (self.awaits_reply() or self._unsent or self._to_replay)

    def has_room(self) -> bool:
        """Whether a stream may read another frame before it yields a result."""
        return not self._outcomes and self.pending < self._depth

    def can_queue(self) -> bool:
        """Cancelled updates leave their frames queued, but only so many."""
        return len(self._unsent) + len(self._in_flight) < RESULTS_KEPT

    def depth_for_arrays(self, depth: int | None) -> int:
        """On loopback, copying an array costs more than the round trip that it would hide."""
        return depth or (1 if self._options.local else _DEFAULT_DEPTH)

    def submit(self, frame: Frame | Image, depth: int | None, *, borrowed: bool = True) -> None:
        """Queue a frame. A `borrowed` array is copied if its owner will run before the answer."""
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        if isinstance(frame.set, Mapping):  # its owner may fill it anew for the next frame
            frame = replace(frame, set={name: copy(box) for name, box in frame.set.items()})
        if isinstance(frame.image, bytearray | memoryview):
            frame = replace(frame, image=bytes(frame.image))
        is_array = isinstance(frame.image, np.ndarray)
        self._depth = self.depth_for_arrays(depth) if is_array else depth or _DEFAULT_DEPTH
        tag = f"{self._tag_prefix}{next(self._tag_numbers)}"
        found = None if frame.detections else self.detector.collect(self.seq)
        whole = not self._options.windows or bool(frame.set or frame.detections or found)
        borrowed &= is_array
        self._unsent.append(_Pending(frame, tag, whole, self._depth - 1, borrowed, found))
        if self._depth > 1 or self.pending > 1:
            self.copy_arrays()

    def copy_arrays(self) -> None:
        """Called before the caller gets control back with its frames unanswered."""
        for item in (*self._in_flight, *self._unsent):
            if item.borrowed:
                item.frame = replace(item.frame, image=np.array(item.frame.image))
                item.borrowed = False

    def take_result(self) -> FrameResult:
        if isinstance(outcome := self._outcomes.popleft(), KeepsightError):
            raise outcome
        return outcome

    def take_last_result(self) -> FrameResult:
        while len(self._outcomes) > 1:
            if isinstance(outcome := self._outcomes.popleft(), KeepsightError):
                logger.warning("a frame that was queued before an update was refused: %s", outcome)
        return self.take_result()

    def outgoing(self) -> Iterator[bytes]:
        """The messages to send now."""
        while self._resumed and (message := self._next_message()):
            self.bytes_sent += len(message)
            self.liveness.note_activity()
            yield message
            self.liveness.note_activity()  # on a slow link, sending it took time

    def receive(self, text: str | bytes) -> None:
        """Raises ConnectionError to have the stream resumed, or a KeepsightError if it is done."""
        self.liveness.note_activity()
        match parse_message(text):
            case ErrorMessage() as error if http_status(error.code) == 503:
                raise ConnectionError(error.detail)
            case ErrorMessage(fatal=True) as error:
                raise error_from(error.code, error.detail)
            case Resumed() as resumed:
                self._resume(resumed)
            case ErrorMessage() as error if self._replays_in_flight:
                self._replay.clear()
                raise ConnectionError(error.detail)
            case _ if self._replays_in_flight:
                self._replays_in_flight -= 1
            case _ if self._refusals_to_skip:
                self._refusals_to_skip -= 1
            case FrameResult() as result:
                self._accept(self._in_flight.popleft(), result)
            case ErrorMessage(code=Code.OUT_OF_ORDER) as error:  # another client has moved it on
                raise ConnectionError(error.detail)
            case ErrorMessage() as error:
                self._refuse(error)

    def disconnected(self) -> None:
        self._rewind()
        self._resumed, self._replays_in_flight, self._refusals_to_skip = False, 0, 0
        self._to_replay.clear()

    def abandon(self) -> None:
        """Forget the frames not yet answered, as their caller has been given an exception."""
        self._rewind()
        self._abandoned_tags.update(item.tag for item in self._unsent if item.message)
        self._unsent.clear()
        self.liveness.reset_retries()

    def _next_message(self) -> bytes | None:
        if self._to_replay:
            if self._replays_in_flight >= _DEFAULT_DEPTH:
                return None
            self._replays_in_flight += 1
            return self._to_replay.popleft()
        if not self._unsent or len(self._in_flight) == RESULTS_KEPT:
            return None
        item, before = self._unsent[0], self._in_flight[-1] if self._in_flight else None
        # A correction replaces its frame's result on the server, so it travels alone.
        if before and (before.seq <= before.after.seq or _seq_of(item, before.seq) <= before.seq):
            return None
        try:
            self._encode(item, before)
        except KeepsightError as error:
            if before:
                return None  # its turn to fail comes after the results before it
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
        parts = self._parts(item, size, after.seq, seq)
        order = {"seq": seq, "tag": item.tag, "after": after.seq, "after_tag": after.tag}
        if item.found and not self.detector.is_in_time(item.found, seq):
            item.found = None
        changes = {"set": frame.set, "detections": frame.detections or item.found}
        if parts and isinstance(image, np.ndarray):
            message = encode_parts(
                image, encoding, parts, **order, timestamp=frame.timestamp, exact=self._exact
            )
        else:
            message = encode(image, encoding, **order, **changes, timestamp=frame.timestamp)
        check_message_size(len(message), self._max_message_bytes)
        self.detector.offer(frame.image, seq)
        item.after, item.seq, item.size, item.message = after, seq, size, message

    def _parts(self, item: _Pending, size: Size | None, after: int, seq: int) -> list[ScaledWindow]:
        shrink = not self._exact
        # Boxes depend a little on how shrunk parts are cut, so that must not depend on how soon
        # replies come: the result used is the latest that is sure to have come.
        request = self._requests.before(item.ahead - len(self._in_flight) if shrink else 0)
        last_size = self._in_flight[-1].size if self._in_flight else self._requests[-1].size
        if item.whole or not size == last_size == request.size:
            return []
        return plan_parts(request, after, seq, shrink=shrink)

    def _request_of(self, result: FrameResult | SessionInfo, size: Size | None) -> Request:
        """A lost target's `windows` have one tile of its search, but exact boxes take it all."""
        if self._exact and any(target.status is Status.LOST for target in result.targets):
            return Request(result.seq, size, [ScaledWindow(*result.window, *result.window[2:])])
        return Request(result.seq, size, result.windows)

    def _accept(self, item: _Pending, result: FrameResult) -> None:
        if result.tag == item.tag:  # or it only asked for the last result again
            self._position, self._last_is_foreign = Position(result.seq, item.tag), False
            self._requests.append(self._request_of(result, item.size))
            self._replay.add(item.after, item.message, result.checkpoint)
        result.tag = None
        self._outcomes.append(result)
        self.liveness.reset_retries()

    def _refuse(self, error: ErrorMessage) -> None:
        self._refusals_to_skip = len(self._in_flight) - 1
        self._rewind()
        if error.code == WindowError.code and not (item := self._unsent[0]).whole:
            # It is cut again by the latest result and, if that fails too, goes whole.
            item.whole, item.recut = item.recut or not item.ahead, True
            self._requests.restart(self._requests[-1])
        else:
            self._unsent.popleft()
            self._outcomes.append(frame_refusal(error.code, error.detail))

    def _rewind(self) -> None:
        self._unsent.extendleft(reversed(self._in_flight))
        self._in_flight.clear()

    def _resume(self, resumed: Resumed) -> None:
        self._resumed = True
        for result in resumed.missed:
            if self._unsent and self._unsent[0].tag == result.tag:
                self._accept(self._unsent.popleft(), result)
        position = Position(resumed.seq, resumed.tag)
        was_abandoned = position.tag in self._abandoned_tags
        self._abandoned_tags.clear()
        if not self._unsent:
            self.liveness.reset_retries()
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
            self._requests.restart(Request(position.seq, None, []))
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
