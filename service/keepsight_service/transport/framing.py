"""WebSocket frames as bytes (RFC 6455, section 5.2). Nothing here does I/O."""

import struct
from typing import NamedTuple

from websockets import frames
from websockets.exceptions import ProtocolError
from websockets.frames import Opcode

_FIN, _RESERVED, _CONTROL, _OPCODE = 0x80, 0x70, 0x08, 0x0F
_MASKED, _LENGTH = 0x80, 0x7F
_LENGTH_BYTES = {126: 2, 127: 8}
_MASK_BYTES = 4
_MAX_CONTROL_BYTES = 125

apply_mask = frames.apply_mask  # type: ignore[attr-defined]  # its C version, where there is one


class FrameHeader(NamedTuple):
    opcode: int
    final: bool
    mask: bytes
    start: int
    """Where the payload starts."""
    length: int

    @property
    def is_control(self) -> bool:
        return bool(self.opcode & _CONTROL)


def read_header(data: bytes | memoryview) -> FrameHeader | None:
    """The header of a client's frame, or None if it is incomplete. Raises a ProtocolError."""
    if len(data) < 2:
        return None
    first, second = data[0], data[1]
    if first & _RESERVED or not second & _MASKED:
        raise ProtocolError("reserved bits must be 0, and frames masked")
    length = second & _LENGTH
    mask_at = 2 + _LENGTH_BYTES.get(length, 0)
    if len(data) < (start := mask_at + _MASK_BYTES):
        return None
    if mask_at > 2:
        length = int.from_bytes(data[2:mask_at])
    if first & _CONTROL and length > _MAX_CONTROL_BYTES:
        raise ProtocolError("control frame too long")
    return FrameHeader(first & _OPCODE, first >= _FIN, bytes(data[mask_at:start]), start, length)


def make_frame(payload: bytes, opcode: int = Opcode.TEXT) -> bytes:
    """A frame as a server sends it, with no mask."""
    if (length := len(payload)) < 126:
        return struct.pack("!BB", _FIN | opcode, length) + payload
    if length < 2**16:
        return struct.pack("!BBH", _FIN | opcode, 126, length) + payload
    return struct.pack("!BBQ", _FIN | opcode, 127, length) + payload
