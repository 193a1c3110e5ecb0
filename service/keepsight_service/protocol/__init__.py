"""The messages that the server and its clients exchange. Nothing here does I/O."""

from keepsight_service.protocol.envelope import Envelope, Header, pack, unpack
from keepsight_service.protocol.errors import Code, ServiceError
from keepsight_service.protocol.messages import (
    ErrorMessage,
    FrameResult,
    Message,
    Mode,
    Problem,
    Resumed,
    SessionInfo,
    Target,
    Timing,
    parse_message,
    to_bytes,
    to_json,
)

__all__ = [
    "Code",
    "Envelope",
    "ErrorMessage",
    "FrameResult",
    "Header",
    "Message",
    "Mode",
    "Problem",
    "Resumed",
    "ServiceError",
    "SessionInfo",
    "Target",
    "Timing",
    "pack",
    "parse_message",
    "to_bytes",
    "to_json",
    "unpack",
]
