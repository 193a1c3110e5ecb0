"""A frame on the wire: an image file, or `KSF1`, a length, a JSON header and a payload."""

import struct
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

from keepsight import Detections, Size, Window
from keepsight.association.track import MAX_ID_LENGTH
from keepsight.errors import BoxError, DetectionsError, explain
from keepsight_service.protocol.errors import Code, ServiceError

MAGIC = b"KSF1"
MAX_HEADER_BYTES = 262144  # holds any valid `Detections`
MAX_PARTS = 64
MAX_SEQ = 2**53 - 1  # the largest integer that JavaScript holds exactly
MAX_SOURCE_LENGTH = 64
_PREFIX = struct.Struct("<4sI")

PixelFormat = Literal["gray8", "bgr24", "rgb24", "rgba32", "nv12", "i420"]
Seq = Annotated[int, Field(ge=0, le=MAX_SEQ)]
Timestamp = Annotated[int, Field(ge=-(2**64), le=2**64)] | FiniteFloat
TargetId = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
Tag = Annotated[str, Field(min_length=1, max_length=64)]
SourceName = Annotated[str, Field(min_length=1, max_length=MAX_SOURCE_LENGTH)]
Changes = Mapping[str, Sequence[float] | None]
"""A box for each target to correct or add, and None for each to remove."""
_Length = Annotated[int, Field(ge=1, lt=2**31)]
_Offset = Annotated[int, Field(ge=0, lt=2**31)]


def _read_detections(value: object) -> Detections:
    if isinstance(value, Detections):
        return value
    fields = {"boxes", "scores", "labels", "seq"}
    if not (isinstance(value, dict) and "boxes" in value and value.keys() <= fields):
        raise DetectionsError("detections must have boxes, and may have scores, labels and seq")
    return Detections(**value)


def _write_detections(detections: Detections) -> dict[str, Any]:
    return {name: value for name, value in vars(detections).items() if value is not None}


_Detections = Annotated[
    Detections, PlainValidator(_read_detections), PlainSerializer(_write_detections)
]


class PartHeader(BaseModel):
    """A window of the frame as `columns` × `rows` pixels, in the payload's next `length` bytes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    x: _Offset
    y: _Offset
    width: _Length
    height: _Length
    columns: _Length
    rows: _Length
    length: _Length

    @property
    def window(self) -> Window:
        return Window(self.x, self.y, self.width, self.height)

    @property
    def size(self) -> Size:
        return Size(self.columns, self.rows)


class Header(BaseModel):
    """What an envelope says about its payload. docs/protocol.md explains each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="constants")

    seq: Seq | None = None
    after: Seq | None = None
    tag: Tag | None = None
    after_tag: Tag | None = None
    timestamp: Timestamp | None = None
    source: SourceName | None = None
    format: PixelFormat | None = None
    width: _Length | None = None
    height: _Length | None = None
    origin: tuple[_Offset, _Offset] | None = None
    parts: Annotated[list[PartHeader], Field(min_length=1, max_length=MAX_PARTS)] | None = None
    exact: bool = False
    set: dict[TargetId, tuple[float, float, float, float] | None] | None = None
    detections: _Detections | None = None

    @property
    def changes_targets(self) -> bool:
        return bool(self.set) or self.detections is not None

    @property
    def starts_targets(self) -> bool:
        """Whether it may start a tracker, on a box that it sets or on a detection."""
        return self.detections is not None or bool(self.set and any(self.set.values()))

    @model_validator(mode="after")
    def _describes_its_pixels_once(self) -> Self:
        if self.parts:
            if self.origin or self.width or self.height:
                raise ValueError("parts have their own places: leave out origin, width and height")
        elif self.format and not (self.width and self.height):
            raise ValueError(f"format {self.format} needs width and height")
        return self


NO_HEADER = Header()


class Envelope(NamedTuple):
    header: Header
    payload: memoryview


def pack(header: Header, *payload: bytes | memoryview) -> bytes:
    text = header.model_dump_json(exclude_defaults=True).encode()
    return b"".join((_PREFIX.pack(MAGIC, len(text)), text, *payload))


def unpack(message: bytes | memoryview) -> Envelope:
    """Split a frame message without copying its payload. A bare image has an empty header."""
    if message[: len(MAGIC)] != MAGIC:
        return Envelope(NO_HEADER, memoryview(message))
    if len(message) < _PREFIX.size:
        raise ServiceError(Code.INVALID_ENVELOPE, "the envelope ends before its header length")
    length = _PREFIX.unpack_from(message)[1]
    end = _PREFIX.size + length
    if length > MAX_HEADER_BYTES or end > len(message):
        raise ServiceError(
            Code.INVALID_ENVELOPE,
            f"the envelope gives a header length of {length:,} in a message of {len(message):,} "
            f"bytes; it must be a little-endian uint32, at most {MAX_HEADER_BYTES:,}",
        )
    try:
        header = Header.model_validate_json(bytes(message[_PREFIX.size : end]) or b"{}")
    except ValidationError as error:
        raise header_error(error) from None
    return Envelope(header, memoryview(message)[end:])


def header_error(error: ValidationError) -> BoxError | ServiceError:
    where = error.errors()[0]["loc"]
    if len(where) > 1 and where[0] == "set" and where[-1] != "[key]":
        return BoxError(f"a box is [x, y, width, height] or null: {explain(error)}")
    return ServiceError(Code.INVALID_ENVELOPE, f"invalid envelope header: {explain(error)}")
