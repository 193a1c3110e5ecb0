"""Where a server is, how to connect to it, and what its refusals and silences mean."""

import asyncio
import logging
from base64 import b64encode
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from keepsight import KeepsightError
from keepsight.errors import ParameterError
from keepsight.media.urls import redact_url
from keepsight_service.client.backoff import Backoff
from keepsight_service.client.errors import frame_refusal, is_busy
from keepsight_service.protocol import Code, Problem, ServiceError, SessionInfo
from keepsight_service.protocol.errors import error_from
from keepsight_service.protocol.hosts import is_loopback

CONNECT_S = 10
"""The limit for TCP alone. A server that has accepted may take longer, as while it compiles."""
IDLE_PING_TIMEOUT_S = 20
"""The limit for a pong. It holds only while no frame is on its way, as pings wait behind frames."""

_INFO, _PROBLEM = TypeAdapter(SessionInfo), TypeAdapter(Problem)
_SOCKET_LOG = logging.getLogger(f"{__package__}.websocket")
_SOCKET_LOG.setLevel(logging.INFO)  # at DEBUG, websockets logs the path and the key


class Server:
    def __init__(self, url: str, api_key: str | None, timeout: float) -> None:
        address = _parse_url(url)
        self.timeout = timeout
        self.is_local = is_loopback(address.host)
        self._url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._headers = _authorization(address, api_key)

    def http_arguments(self) -> dict[str, Any]:
        return {
            "base_url": self._url,
            "headers": self._headers,
            "auth": _hide_path_from_log,
            "timeout": httpx.Timeout(self.timeout, connect=min(self.timeout, CONNECT_S)),
            "trust_env": not self.is_local,  # a proxy from the environment can't reach our loopback
        }

    def websocket_arguments(self, session_id: str, route: str) -> dict[str, Any]:
        return {
            "uri": f"ws{self._url.removeprefix('http')}{session_path(session_id)}/{route}",
            "additional_headers": self._headers,
            "compression": None,
            "proxy": None if self.is_local else True,
            "logger": _SOCKET_LOG,
            "open_timeout": self.timeout,
            "ping_timeout": IDLE_PING_TIMEOUT_S,
            "close_timeout": 1,
            "max_size": None,
            "max_queue": None,  # bounded already: there is one reply for each frame in flight
        }

    async def connect(self, session_id: str, route: str, **arguments: Any) -> ClientConnection:
        """Open a WebSocket with asyncio, whose `open_timeout` alone would cover TCP as well."""
        async with asyncio.timeout(CONNECT_S) as connecting:

            class Accepted(ClientConnection):
                def connection_made(self, transport: asyncio.BaseTransport) -> None:
                    if not connecting.expired():
                        connecting.reschedule(None)
                    super().connection_made(transport)

            arguments = self.websocket_arguments(session_id, route) | arguments
            return await connect(**arguments, create_connection=Accepted)

    def body_unless_busy(self, response: httpx.Response, backoff: Backoff) -> bytes | None:
        """A response's body, or None for a 503 that is to be retried. Other refusals raise."""
        if response.is_success:
            return response.content
        error = self._refusal(response.status_code, response.content)
        wait = response.headers.get("Retry-After", "")
        if is_busy(error.code) and backoff.schedule_retry(int(wait) if wait.isdecimal() else 0):
            return None
        had_frame = response.url.path.endswith("/v1/sessions")
        raise frame_refusal(error.code, str(error)) if had_frame else error

    def session_info(self, body: bytes) -> SessionInfo:
        try:
            return _INFO.validate_json(body)
        except ValidationError:
            raise self._unreachable("what answered is something else") from None

    def error_for(self, cause: Exception) -> KeepsightError:
        """What to tell the caller of a request or a connection that has failed."""
        match cause:
            case KeepsightError():
                return cause
            case InvalidStatus(response=response):
                return self._refusal(response.status_code, bytes(response.body))
            case ConnectionClosed(rcvd=close) if close and close.reason == Code.TAKEN_OVER:
                return ServiceError(Code.TAKEN_OVER, "a newer stream has this session")
        error = self._unreachable(str(cause) or "timed out")
        error.__cause__ = cause
        return error

    def _refusal(self, status: int, body: bytes) -> KeepsightError:
        try:
            problem = _PROBLEM.validate_json(body)
        except ValidationError:
            return self._unreachable(f"HTTP {status} {httpx.codes.get_reason_phrase(status)}")
        return error_from(problem.code, problem.detail)

    def _unreachable(self, why: str) -> ServiceError:
        where = redact_url(self._url)
        return ServiceError(Code.UNREACHABLE, f"cannot reach a Keepsight server at {where}: {why}")


def session_path(session_id: str) -> str:
    return f"/v1/sessions/{quote(session_id, safe='')}"


def _parse_url(url: str) -> httpx.URL:
    """A bad URL is not quoted, as there is no telling which part of it is a secret."""
    url = url.strip()
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
        # An "@" in the path ends a password whose "/" was taken for the end of the host.
        is_plain = not ("?" in url or "#" in url or b"@" in address.raw_path)
        has_place = address.host and 0 <= (address.port or 0) < 2**16
        if address.scheme in ("http", "https") and has_place and is_plain:
            return address
    except httpx.InvalidURL:
        pass
    raise ParameterError(
        "the server's URL must be like http://127.0.0.1:8000, with no query, "
        "and with any password percent-encoded"
    )


def _authorization(address: httpx.URL, api_key: str | None) -> dict[str, str]:
    """A user and password in the URL are for a proxy, and take the place of the key."""
    api_key = (api_key or "").strip()
    if not (api_key.isascii() and api_key.isprintable()):
        raise ParameterError("api_key must be printable ASCII")
    if address.userinfo:
        credentials = b64encode(f"{address.username}:{address.password}".encode()).decode()
        return {"Authorization": f"Basic {credentials}"}
    return {"Authorization": f"Bearer {api_key}"} if api_key else {}


class _PublicURL(httpx.URL):
    def __str__(self) -> str:
        return redact_url(super().__str__())


def _hide_path_from_log(request: httpx.Request) -> httpx.Request:
    """httpx logs each request's URL, and the path to a server behind a proxy may be a secret."""
    request.url = _PublicURL(request.url)
    return request
