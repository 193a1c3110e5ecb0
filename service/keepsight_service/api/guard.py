"""What every request passes first: Host, Origin, the key, and the limit on connections."""

import base64
import hmac
import logging
from contextlib import suppress
from time import perf_counter
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from keepsight_service.api.refusals import accept, close_with, problem_response
from keepsight_service.api.service import Service
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.protocol.hosts import as_address
from keepsight_service.transport.interface import peer_of

logger = logging.getLogger(__name__)

_HEALTH_CHECKS = ("/healthz", "/readyz")
_DOCS = ("/docs", "/openapi.json")


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._settings = settings = service.settings
        self._hosts = {_split(f"//{host.split('//')[-1]}")[0] for host in settings.allowed_hosts}
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _HEALTH_CHECKS:
            await self._app(scope, receive, send)
            return
        began, status = perf_counter(), 101

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._serve(scope, receive, send_noting_status if "method" in scope else send)
        except ServiceError as error:
            await self._refuse(error, scope, receive, send)
        else:
            _log_request(scope, status, began)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, headers = scope["path"], Headers(scope=scope)
        self._check_host(headers.get("host", ""))
        if path != "/" and not path.startswith("/page/"):
            self._check_origin(headers)
            self._check_key(scope, headers)
        if not path.startswith("/v1/"):
            await self._app(scope, receive, send)
            return
        with peer_of(scope).admit():
            await self._service.ready.wait()
            await self._app(scope, receive, send)

    def _check_host(self, host: str) -> None:
        """Stops DNS rebinding, an attack that needs a host name and cannot get past a key."""
        if "*" in self._hosts or (self._key and not self._hosts):
            return
        name = _split(f"//{host}")[0]
        if name != "localhost" and name not in self._hosts and not as_address(name):
            raise ServiceError(
                Code.FORBIDDEN_HOST,
                f"this server does not answer to the host {name[:100]!r}; "
                "add it to KEEPSIGHT_ALLOWED_HOSTS",
            )

    def _check_origin(self, headers: Headers) -> None:
        origin, allowed = headers.get("origin"), self._settings.allowed_origins
        if origin is None or "*" in allowed or origin.lower() in allowed:
            return
        if _split(origin) != _split(f"//{headers.get('host')}"):
            raise ServiceError(
                Code.FORBIDDEN_ORIGIN,
                f"pages from {origin[:100]!r} may not use this server; "
                "add it to KEEPSIGHT_ALLOWED_ORIGINS",
            )

    def _check_key(self, scope: Scope, headers: Headers) -> None:
        if self._key and not hmac.compare_digest(_offered_key(scope, headers), self._key):
            raise ServiceError(
                Code.UNAUTHORIZED,
                "the API key is missing or wrong; send it as `Authorization: Bearer KEY`",
            )

    async def _refuse(
        self, error: ServiceError, scope: Scope, receive: Receive, send: Send
    ) -> None:
        self._service.report(error)
        logger.warning("request refused", extra={"code": error.code, "client": _client(scope)})
        if scope["type"] == "websocket":
            # A browser shows its page nothing of a failed handshake, so accept and then explain.
            websocket = WebSocket(scope, receive, send)
            await accept(websocket)
            await close_with(websocket, error)
            return
        response = problem_response(error)
        if error.code == Code.UNAUTHORIZED and scope["path"] in _DOCS:
            response.headers["WWW-Authenticate"] = 'Basic realm="The password is the API key"'
        await response(scope, receive, send)


def _split(url: str) -> tuple[str, int | None]:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.hostname or "", parts.port
    return "", None


def _offered_key(scope: Scope, headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.encode("latin-1").strip()
    with suppress(ValueError):
        for subprotocol in scope.get("subprotocols", ()):
            if subprotocol.startswith("bearer."):
                return base64.urlsafe_b64decode(subprotocol.removeprefix("bearer.") + "==")
        if scheme.lower() == "basic" and scope["path"] in _DOCS:
            return base64.b64decode(credentials).partition(b":")[2]
    return b""


def _client(scope: Scope) -> str | None:
    return scope["client"][0] if scope.get("client") else None


def _log_request(scope: Scope, status: int, began: float) -> None:
    """Logs the route's pattern and never the URL, which holds a session id and users' text."""
    route = getattr(scope.get("route"), "path", None)
    routine = status < 400 and route in ("/v1/sessions/{id}/frames", "/metrics", None)
    logger.log(
        logging.DEBUG if routine else logging.INFO,
        "request",
        extra={
            "method": scope.get("method", "WS"),
            "route": route,
            "status": status,
            "ms": round((perf_counter() - began) * 1000, 1),
            "client": _client(scope),
        },
    )
