"""The listening socket, and the order in which new connections are served.

uvloop accepts one connection in each turn of the event loop, so on a busy server a flood would
fill the kernel's queue, with a probe at its end. Here they are all taken from it at once, which is
cheap. Making a connection ready for HTTP is not, so those that have sent something go first.
"""

import asyncio
import selectors
import socket
import sys
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from heapq import nlargest
from itertools import count, islice
from typing import Any, cast

from keepsight import KeepsightError
from keepsight_service.api.guard import HEALTH_CHECKS

BACKLOG = 4096

_ACCEPTED_A_TURN = 256
_SERVED_A_TURN = 2
_PROBES = tuple(f"{verb} {path}".encode() for verb in ("GET", "HEAD") for path in HEALTH_CHECKS)
_UNSENT_BYTES = 128 * 1024
_TCP_NOTSENT_LOWAT = 25  # Linux's number; a Python built with old headers has no name for it
_UNACKNOWLEDGED_SECONDS = 60
_MOST_IN_SELECT = 500  # on Windows


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise KeepsightError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    if sys.platform == "linux":  # connections inherit both
        # Closing a connection waits for its output to drain, which is never if the client has
        # stopped reading.
        deadline_ms = _UNACKNOWLEDGED_SECONDS * 1000
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, deadline_ms)
        # Or the kernel would hold megabytes for such a client, and a container pay for them.
        listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    listener.setblocking(False)
    return listener


class Acceptor:
    """When more than `max_waiting` connections wait to be served, the oldest is closed."""

    def __init__(
        self,
        listener: socket.socket,
        protocol: Callable[[socket.socket], asyncio.Protocol],
        max_waiting: int,
    ) -> None:
        self._listener = listener
        self._protocol = protocol
        windows = sys.platform == "win32"
        self._max_waiting = min(max_waiting, _MOST_IN_SELECT) if windows else max_waiting
        self._waiting: OrderedDict[socket.socket, int] = OrderedDict()
        self._arrivals = count()
        self._selector = selectors.DefaultSelector()
        self._handovers: set[asyncio.Task[Any]] = set()

    async def run(self) -> None:
        """Until it is cancelled, which closes the listener."""
        try:
            while True:
                await self._accept()
                for connection in self._next_to_serve():
                    handover = asyncio.create_task(self._serve(self._take(connection)))
                    self._handovers.add(handover)
                    handover.add_done_callback(self._handovers.discard)
                await asyncio.sleep(0)
        finally:
            self._selector.close()
            for each in (self._listener, *self._waiting):
                each.close()

    async def _accept(self) -> None:
        try:
            if not self._waiting:
                self._add((await asyncio.get_running_loop().sock_accept(self._listener))[0])
            for _ in range(_ACCEPTED_A_TURN):
                self._add(self._listener.accept()[0])
        except BlockingIOError:
            pass
        except OSError:  # the client has gone, or descriptors have run out
            await asyncio.sleep(0.01)

    def _add(self, connection: socket.socket) -> None:
        if len(self._waiting) >= self._max_waiting:
            self._take(next(iter(self._waiting))).close()
        self._selector.register(connection, selectors.EVENT_READ)
        self._waiting[connection] = next(self._arrivals)

    def _take(self, connection: socket.socket) -> socket.socket:
        del self._waiting[connection]
        self._selector.unregister(connection)
        return connection

    def _next_to_serve(self) -> list[socket.socket]:
        """Probes, and then the newest, so that what follows a burst does not wait for all of it."""
        if len(self._waiting) > _SERVED_A_TURN and (ready := self._selector.select(0)):
            first = nlargest(_SERVED_A_TURN, (key for key, _ in ready), key=self._urgency)
            return [cast(socket.socket, key.fileobj) for key in first]
        return list(islice(self._waiting, _SERVED_A_TURN))

    def _urgency(self, key: selectors.SelectorKey) -> tuple[bool, int]:
        """Of a connection that has spoken. Its key keeps the answer."""
        urgency: tuple[bool, int] | None = key.data
        if not urgency:
            connection, start = cast(socket.socket, key.fileobj), b""
            with suppress(OSError):
                start = connection.recv(16, socket.MSG_PEEK)
            urgency = start.startswith(_PROBES), self._waiting[connection]
            self._selector.modify(connection, key.events, urgency)
        return urgency

    async def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError):
            # uvloop always does this, but asyncio does not. Each reply would wait 40 ms.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            protocol = partial(self._protocol, connection)
            await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)
            return
        connection.close()
