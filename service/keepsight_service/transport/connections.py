"""Every open socket: what it may cost, how long it may be silent, and when it is read.

A connection is admitted while it serves an API request or a stream, and then it counts against
the memory budget. At any other time it waits in a lobby, which closes its oldest connection to
make room for a new one. So there is always room for a probe.
"""

import asyncio
import socket
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.resources.memory import MIB, Budget

FIRST_REQUEST_SECONDS = 10
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, so that the proxy closes first
SWEEP_SECONDS = 1.0
"""Deadlines are counted in sweeps, so that a server which was frozen blames no client."""

LOBBY_SIZE = 2048
_LOBBIES = 3  # with the connections that are only just accepted
_WAITING_BYTES = 8 * 1024
_ADMITTED_BYTES = 64 * 1024
_OTHER_FILES = 128
_BURST_BYTES = 6 * MIB
_REQUEST_BYTES = _BURST_BYTES // 32  # what the smallest request counts for in a burst


class Connection:
    """One socket, through its HTTP requests and then perhaps its stream."""

    def __init__(
        self, transport: asyncio.Transport, accepted: socket.socket, connections: "Connections"
    ) -> None:
        self._socket = accepted
        self.transport = transport
        self.connections = connections
        self.admissions = 0
        self.seconds_left = FIRST_REQUEST_SECONDS
        self._lobby = connections.strangers
        self._held = 0
        self._claim = connections.budget.buffers.claim()
        self._pauses: set[object] = set()
        self._lost = False
        self._lobby.put(self, _WAITING_BYTES)

    def send(self, data: bytes) -> None:
        """As the transport would, but uvloop's holds the GIL while the kernel sends."""
        if not self.transport.get_write_buffer_size():
            try:  # noqa: SIM105
                data = data[self._socket.send(data) :]
            except OSError:  # the transport waits for room, or ends the connection
                pass
        if data:
            self.transport.write(data)

    def hold(self, size: int) -> None:
        """Say how many bytes are buffered for it. If there is no room for them, it is closed."""
        size = size if size > _WAITING_BYTES // 2 else 0
        if size == self._held or self._lost:
            return
        self._held = size
        if not self.admissions:
            self._lobby.put(self, _WAITING_BYTES + size)
            return
        try:
            self._claim.resize(size)
        except ServiceError:
            self.abort()

    def wait_afresh(self) -> None:
        """Go to the back of the lobby, with time for another request."""
        if not (self.admissions or self._lost):
            self.seconds_left = KEEP_ALIVE_SECONDS
            self._claim.release()
            self._lobby.remove(self)
            self._lobby.put(self, _WAITING_BYTES + self._held)

    def leave_lobby(self) -> None:
        self._lobby.remove(self)
        self._lobby = self.connections.clients
        self._claim.force(self._held)

    def pause(self, reason: object) -> None:
        """Stop reading, until every reason given has been withdrawn."""
        if not self._pauses and not self.transport.is_closing():
            self.transport.pause_reading()
        self._pauses.add(reason)

    def resume(self, reason: object) -> None:
        if reason in self._pauses:
            self._pauses.remove(reason)
            if not self._pauses and not self.transport.is_closing():
                self.transport.resume_reading()

    # uvicorn's flow control takes this object for a transport.
    def pause_reading(self) -> None:
        self.pause("uvicorn")

    def resume_reading(self) -> None:
        self.resume("uvicorn")

    def abort(self) -> None:
        self.lose()
        self.transport.abort()

    def lose(self) -> None:
        self._lost, self._held = True, 0
        self._lobby.remove(self)
        self._claim.release()


class Lobby:
    def __init__(self, max_count: int, max_bytes: int) -> None:
        self.sizes: OrderedDict[Connection, int] = OrderedDict()
        self._bytes = 0
        self._max_count = max_count
        self._max_bytes = max_bytes

    def put(self, connection: Connection, size: int) -> None:
        self._bytes += size - self.sizes.get(connection, 0)
        self.sizes[connection] = size
        while len(self.sizes) > self._max_count or self._bytes > self._max_bytes:
            next(iter(self.sizes)).abort()

    def remove(self, connection: Connection) -> None:
        self._bytes -= self.sizes.pop(connection, 0)


class Pacer:
    """Lets connections read again a few at a time, so that a turn of the event loop stays short."""

    def __init__(self, per_turn: int, gap_seconds: float = 0) -> None:
        self._per_turn = per_turn
        self._gap_seconds = gap_seconds
        self._queue: deque[Connection] = deque()
        self._queued: set[Connection] = set()

    def delay(self, connection: Connection, *, to_front: bool = False) -> None:
        if connection in self._queued:
            return
        if not self._queue:
            self._schedule()
        connection.pause(self)
        self._queue.insert(0 if to_front else len(self._queue), connection)
        self._queued.add(connection)

    def _schedule(self) -> None:
        asyncio.get_running_loop().call_later(self._gap_seconds, self._resume_some)

    def _resume_some(self) -> None:
        for _ in range(min(self._per_turn, len(self._queue))):
            connection = self._queue.popleft()
            self._queued.remove(connection)
            connection.resume(self)
        if self._queue:
            self._schedule()


class Connections:
    def __init__(self, budget: Budget, max_connections: int) -> None:
        self.budget = budget
        self.admitted = 0
        self.keep_alives: set[Callable[[], None]] = set()
        """Each is called at every sweep."""
        self.receiving = Pacer(per_turn=2)
        self.discarding = Pacer(per_turn=4, gap_seconds=0.002)
        self._after_burst = Pacer(per_turn=2)
        self._burst = 0

        files = max(_open_file_limit() - _OTHER_FILES, 16)
        self.limit = min(max_connections, files * 3 // 4)
        self.lobby_size = min(LOBBY_SIZE, (files - self.limit) // _LOBBIES)
        # Apart, so that connections without the key cannot push out those that have shown it.
        lobby = self.lobby_size, max(budget.reserve // 8, 2 * MIB)
        self.strangers, self.clients = Lobby(*lobby), Lobby(*lobby)
        advice = "KEEPSIGHT_MAX_CONNECTIONS" if self.limit == max_connections else "`ulimit -n`"
        self._refusal = (
            f"this server is at its limit of {self.limit} connections; "
            f"try again later, or raise {advice}"
        )

    @contextmanager
    def admit(self, connection: Connection, read_ahead: int) -> Iterator[None]:
        """`read_ahead` is how much of its request may be buffered before the app asks for it."""
        if self.admitted >= self.limit:
            raise ServiceError(Code.SERVER_FULL, self._refusal)
        with self.budget.connections.claim(_ADMITTED_BYTES), self.budget.buffers.claim(read_ahead):
            connection.leave_lobby()
            connection.admissions += 1
            self.admitted += 1
            try:
                yield
            finally:
                self.admitted -= 1
                connection.admissions -= 1
                connection.wait_afresh()

    def note_new_request(self, size: int) -> None:
        """Spreads a burst over several turns, newest first, so that a later probe need not wait.

        That also bounds the memory of requests, which are read a turn before they are admitted.
        """
        if not self._burst:
            asyncio.get_running_loop().call_soon(self._end_burst)
        before, self._burst = self._burst, self._burst + max(size, _REQUEST_BYTES)
        if before <= _BURST_BYTES < self._burst:
            for connection in self._waiting():
                self._after_burst.delay(connection, to_front=True)

    async def sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for connection in self._waiting():
                connection.seconds_left -= 1
                if connection.seconds_left < 0:
                    connection.abort()
            for keep_alive in list(self.keep_alives):
                keep_alive()

    def _waiting(self) -> list[Connection]:
        return [*self.clients.sizes, *self.strangers.sizes]

    def _end_burst(self) -> None:
        self._burst = 0


def allow_open_files(max_connections: int) -> None:
    """Many systems start a process with 1,024, which is fewer than the default connections."""
    if sys.platform != "win32":
        import resource

        count = max_connections * 4 // 3 + _LOBBIES * LOBBY_SIZE + _OTHER_FILES
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:  # a negative limit is none
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard)
            )


def _open_file_limit() -> int:
    if sys.platform != "win32":
        import resource

        if (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) >= 0:
            return soft
    return sys.maxsize
