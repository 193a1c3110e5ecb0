"""The service's error codes. Those of the library (`keepsight.errors`) travel the same way."""

from enum import StrEnum

from keepsight import errors
from keepsight.errors import KeepsightError


class Code(StrEnum):
    INVALID_REQUEST = "invalid_request"
    INVALID_ENVELOPE = "invalid_envelope"
    BINARY_EXPECTED = "binary_expected"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN_HOST = "forbidden_host"
    FORBIDDEN_ORIGIN = "forbidden_origin"
    NOT_FOUND = "not_found"
    SESSION_NOT_FOUND = "session_not_found"
    METHOD_NOT_ALLOWED = "method_not_allowed"
    REQUEST_TIMEOUT = "request_timeout"
    STALE_SEQ = "stale_seq"
    OUT_OF_ORDER = "out_of_order"
    TAKEN_OVER = "taken_over"
    MESSAGE_TOO_LARGE = "message_too_large"
    HEADERS_TOO_LARGE = "headers_too_large"
    TOO_MANY_TARGETS = "too_many_targets"
    TOO_COSTLY = "too_costly"
    INTERNAL_ERROR = "internal_error"
    SERVER_FULL = "server_full"
    OVERLOADED = "overloaded"
    SHUTTING_DOWN = "shutting_down"
    STORE_UNAVAILABLE = "store_unavailable"
    # These two arise in the client.
    UNREACHABLE = "unreachable"
    REPLAY_UNAVAILABLE = "replay_unavailable"


class ServiceError(KeepsightError):
    """A refusal by the service, or a failure to reach it."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


_STATUS: dict[str, int] = {
    Code.INVALID_ENVELOPE: 400,
    Code.UNAUTHORIZED: 401,
    Code.FORBIDDEN_HOST: 403,
    Code.FORBIDDEN_ORIGIN: 403,
    Code.NOT_FOUND: 404,
    Code.SESSION_NOT_FOUND: 404,
    Code.METHOD_NOT_ALLOWED: 405,
    Code.REQUEST_TIMEOUT: 408,
    Code.STALE_SEQ: 409,
    Code.OUT_OF_ORDER: 409,
    Code.TAKEN_OVER: 409,
    Code.MESSAGE_TOO_LARGE: 413,
    "too_many_pixels": 413,
    Code.HEADERS_TOO_LARGE: 431,
    Code.INTERNAL_ERROR: 500,
    Code.SERVER_FULL: 503,
    Code.OVERLOADED: 503,
    Code.SHUTTING_DOWN: 503,
    Code.STORE_UNAVAILABLE: 503,
}

_LIBRARY_ERRORS = {
    kind.code: kind
    for kind in (
        errors.BoxError,
        errors.DetectionsError,
        errors.FrameError,
        errors.ParameterError,
        errors.SnapshotError,
        errors.UnknownTrackerError,
        errors.WindowError,
    )
}


def http_status(code: str) -> int:
    return _STATUS.get(code, 422)


def close_code(code: str) -> int:
    """The WebSocket close code that follows an error which ends a stream."""
    return 1012 if code == Code.SHUTTING_DOWN else 4000 + http_status(code)


def error_from(code: str, detail: str) -> KeepsightError:
    """The exception for an error on the wire: the library's own class where it has one."""
    kind = _LIBRARY_ERRORS.get(code)
    return kind(detail) if kind else ServiceError(code, detail)


def check_message_size(size: int, limit: int) -> None:
    if size > limit:
        raise ServiceError(
            Code.MESSAGE_TOO_LARGE,
            f"the message is over this server's limit of {limit:,} bytes; "
            "compress the frame, or raise KEEPSIGHT_MAX_MESSAGE_BYTES",
        )
