"""The exceptions that a client raises for the server's refusals."""

from http import HTTPStatus

from websockets.exceptions import WebSocketException

from keepsight import KeepsightError
from keepsight.errors import FrameError
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.protocol.errors import error_from, http_status

CONNECTION_ERRORS = OSError, WebSocketException, KeepsightError
"""What can end a WebSocket: the network, the peer's protocol, or the server's last word."""


class FrameLimitError(ServiceError, FrameError):
    """A frame over one of the server's limits, which can be skipped as any bad frame can."""


def frame_refusal(code: str, detail: str) -> KeepsightError:
    too_large = http_status(code) == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return FrameLimitError(code, detail) if too_large else error_from(code, detail)


def is_busy(code: str) -> bool:
    """Whether a refusal is a 503, which may pass if the same thing is sent again later."""
    return http_status(code) == HTTPStatus.SERVICE_UNAVAILABLE


def is_temporary(code: str) -> bool:
    """Whether a connection that ended with this error is worth making again."""
    return code == Code.UNREACHABLE or is_busy(code)
