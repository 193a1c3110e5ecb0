"""What the transport offers an app beyond ASGI, which sets no bound on what is buffered."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, cast

from starlette.types import Scope

from keepsight_service.protocol import ServiceError
from keepsight_service.resources import Claim
from keepsight_service.transport.buffers import MessageBuffer

__all__ = ["MessageBuffer", "MessageSocket", "Peer", "Received", "peer_of", "socket_of"]


class Peer(Protocol):
    """The connection that a request came on."""

    def admit(self) -> AbstractContextManager[None]:
        """Count it against the server's limits for a block, or raise a 503."""

    def abort(self) -> None: ...


class Received(NamedTuple):
    """A message, or the start of one that is refused. The app must release `memory`."""

    data: memoryview
    memory: Claim
    refusal: ServiceError | None


class MessageSocket(Protocol):
    """The messages of a WebSocket. It is still accepted and closed through ASGI."""

    writable: asyncio.Event
    """Clear while the client is not reading."""
    refusal: ServiceError | None
    """Set it to refuse every message unread."""
    on_pong: Callable[[bytes], None] | None

    async def next_message(self) -> Received:
        """Raises WebSocketDisconnect once the client has gone."""

    async def send_text(self, text: bytes) -> None:
        """Waits while the client is not reading, and raises WebSocketDisconnect once it is gone."""

    def write_texts(self, texts: Sequence[bytes]) -> None:
        """Never waits: they are buffered, within the budget, if the client is not reading."""

    def ping(self, payload: bytes = b"") -> None: ...


def peer_of(scope: Scope) -> Peer:
    return cast(Peer, scope["state"]["peer"])


def socket_of(scope: Scope) -> MessageSocket:
    return cast(MessageSocket, scope["state"]["socket"])
