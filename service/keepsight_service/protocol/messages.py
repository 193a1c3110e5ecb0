"""What the server says. These are plain dataclasses, so that making one validates nothing."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, PlainSerializer, TypeAdapter

from keepsight import Box, ScaledWindow, Status, Window
from keepsight.detections import MAX_LABEL_LENGTH
from keepsight.windows.lateness import MAX_FRAMES_AHEAD
from keepsight_service.protocol.envelope import Seq, SourceName, Tag, TargetId, Timestamp

RESULTS_KEPT = MAX_FRAMES_AHEAD
"""How many results a session keeps for a client that reconnects.

So it is also how many frames a client may send ahead, which is as late as their parts may be.
"""
MAX_DROPPED = 8192
"""The most frames that one result lists as dropped: the latest of them."""

Mode = Literal["every", "latest"]


def _sides(box: Box | Window) -> dict[str, float]:
    """Twice as quick as `_asdict`."""
    return {"x": box[0], "y": box[1], "width": box[2], "height": box[3]}


# Named tuples in Python, objects in JSON.
_Side = Literal["x", "y", "width", "height"]
_Box = Annotated[Box, PlainSerializer(_sides, dict[_Side, float])]
_Window = Annotated[Window, PlainSerializer(_sides, dict[_Side, int])]
_ScaledSide = Literal[_Side, "columns", "rows", "dx", "dy"]
_Scaled = Annotated[ScaledWindow, PlainSerializer(ScaledWindow._asdict, dict[_ScaledSide, int])]
_Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]
_TagIfAny = Annotated[Tag | None, Field(exclude_if=operator.not_)]


@dataclass(slots=True)
class Target:
    id: TargetId
    box: _Box
    angle: FiniteFloat
    confidence: FiniteFloat
    status: Status
    label: _Label | None = None


@dataclass(slots=True)
class Timing:
    """Milliseconds in the server. `total_ms` runs from the frame's arrival to its result."""

    queue_ms: FiniteFloat
    decode_ms: FiniteFloat
    track_ms: FiniteFloat
    total_ms: FiniteFloat


@dataclass(slots=True, kw_only=True)
class FrameResult:
    """The answer to one frame."""

    type: Literal["result"] = "result"
    source: Annotated[SourceName | None, Field(exclude_if=operator.not_)] = None
    """Whose frames these are, if one of them has said."""
    seq: Seq
    timestamp: Timestamp | None
    targets: list[Target]
    removed: list[TargetId] = field(default_factory=list)
    """The ids that ended on this frame."""
    window: _Window
    windows: list[_Scaled] = field(default_factory=list)
    """What the next frame must show around each target, and how far that may be shrunk."""
    dropped: list[Seq]
    timing: Timing
    checkpoint: Seq | None = None
    """The last `seq` that would survive a crash of the server; None without Redis."""
    tag: _TagIfAny = None
    """The frame's tag, or that of the last tagged correction to it."""


@dataclass(slots=True, kw_only=True)
class SessionInfo:
    """A session, and its targets as of the frame `seq`."""

    type: Literal["session"] = "session"
    id: str
    tracker: str
    preset: str
    seed: int
    params: dict[str, Any]
    width: int
    height: int
    seq: int
    timestamp: Timestamp | None
    targets: list[Target]
    window: _Window
    windows: list[_Scaled] = field(default_factory=list)
    timing: Timing
    max_message_bytes: int


@dataclass(slots=True, kw_only=True)
class Resumed:
    """Opens a stream that asked to `resume`: where the session is, and the results missed."""

    type: Literal["resumed"] = "resumed"
    seq: int
    missed: list[FrameResult]
    tag: _TagIfAny = None
    """The last result's tag."""


@dataclass(slots=True, kw_only=True)
class ErrorMessage:
    type: Literal["error"] = "error"
    seq: int | None
    """The frame refused, or None if the error ends the stream."""
    code: str
    detail: str
    fatal: bool = False
    """Whether the server closes the stream after this message."""


@dataclass(slots=True, kw_only=True)
class Problem:
    """An HTTP error, as in RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


Message = FrameResult | SessionInfo | Resumed | ErrorMessage

_PARSER: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])
_WRITERS: dict[type, Callable[[Any], bytes]] = {
    kind: TypeAdapter(kind).serializer.to_json
    for kind in (FrameResult, SessionInfo, Resumed, ErrorMessage, Problem)
}


def to_json(message: Message | Problem) -> str:
    return to_bytes(message).decode()


def to_bytes(message: Message | Problem) -> bytes:
    return _WRITERS[type(message)](message)


def parse_message(text: str | bytes) -> Message:
    return _PARSER.validate_json(text)
