"""Every open socket: what it may cost, how long it may be silent, and when it is read.

A connection is admitted while it serves an API request or a stream, and then it counts against
`max_connections` and the memory budget. At any other time it is idle. Idle connections have one
cap, at which the oldest is closed to make room for a new one, so a probe always gets in.
"""

import asyncio
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.resources import MIB, Resources
from keepsight_service.transport.pacing import Pacer

FIRST_REQUEST_SECONDS = 10
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's, so that the proxy closes first
SWEEP_SECONDS = 1.0
"""Deadlines are counted in sweeps, so that no client is timed out while the server is frozen."""

MAX_IDLE = 4096
_IDLE_BYTES = 8 * 1024  # for a connection's objects, and a request's head of the usual size
_ADMITTED_BYTES = 64 * 1024
_OTHER_FILES = 128
_BURST_BYTES = 6 * MIB


class Connection:
    """One socket, through its HTTP requests and then perhaps its stream."""

    def __init__(self, transport: asyncio.Transport, connections: "Connections") -> None:
        self.connections = connections
        self.admissions = 0
        self.seconds_left = FIRST_REQUEST_SECONDS
        self.read_ahead = 0
        """How much of its request's body may be buffered before the app asks for it."""
        self._transport = transport
        self._held = 0
        self._claim = connections.resources.admit("buffers")
        self._pauses: set[str] = set()
        self._lost = False
        connections.keep_idle(self, _IDLE_BYTES)

    @contextmanager
    def admit(self) -> Iterator[None]:
        connections, admit = self.connections, self.connections.resources.admit
        connections.check_room()
        with admit("connections", _ADMITTED_BYTES), admit("buffers", self.read_ahead):
            connections.forget_idle(self)
            self._claim.force(self._held)
            self.admissions += 1
            connections.admitted += 1
            try:
                yield
            finally:
                connections.admitted -= 1
                self.admissions -= 1
                self.renew()

    def hold(self, size: int) -> None:
        """Say how many bytes are buffered for it. If there is no room for them, it is closed."""
        size = size if size > _IDLE_BYTES // 2 else 0
        if size == self._held or self._lost:
            return
        self._held = size
        if not self.admissions:
            self.connections.keep_idle(self, _IDLE_BYTES + size)
            return
        try:
            self._claim.resize(size)
        except ServiceError:
            self.abort()

    def renew(self) -> None:
        """If it is idle, make it the newest such connection, with time for another request."""
        if not (self.admissions or self._lost):
            self.seconds_left = KEEP_ALIVE_SECONDS
            self._claim.release()
            self.connections.forget_idle(self)
            self.connections.keep_idle(self, _IDLE_BYTES + self._held)

    def pause_reading(self, reason: str = "uvicorn") -> None:
        """Until every reason is withdrawn. uvicorn's flow control calls this without one."""
        if not self._pauses and not self._transport.is_closing():
            self._transport.pause_reading()
        self._pauses.add(reason)

    def resume_reading(self, reason: str = "uvicorn") -> None:
        if reason in self._pauses:
            self._pauses.remove(reason)
            if not self._pauses and not self._transport.is_closing():
                self._transport.resume_reading()

    def abort(self) -> None:
        self.lose()
        self._transport.abort()

    def lose(self) -> None:
        self._lost, self._held = True, 0
        self.connections.forget_idle(self)
        self._claim.release()


class Connections:
    """The limits that all of a server's connections share."""

    def __init__(self, resources: Resources, max_connections: int, max_message_bytes: int) -> None:
        self.resources = resources
        self.max_message_bytes = max_message_bytes
        self.admitted = 0
        self.pacer = Pacer()
        self.keep_alives: set[Callable[[], None]] = set()
        """Each is called at every sweep."""
        self._idle: OrderedDict[Connection, int] = OrderedDict()  # with its bytes, oldest first
        self._idle_bytes = self._burst_bytes = 0

        files = max(_open_file_limit() - _OTHER_FILES, 16)
        self._max_admitted = min(max_connections, files * 3 // 4)
        # The remaining descriptors are for connections that are only just accepted.
        self._max_idle = min(MAX_IDLE, (files - self._max_admitted) * 3 // 4)
        self.batch_size = max(self._max_idle // 16, 1)
        """How many connections may be accepted in one turn of the event loop."""
        self._max_idle_bytes = max(resources.reserve // 4, 4 * MIB)
        limited_by_files = self._max_admitted < max_connections
        self._advice = "`ulimit -n`" if limited_by_files else "KEEPSIGHT_MAX_CONNECTIONS"

    def check_room(self) -> None:
        if self.admitted >= self._max_admitted:
            raise ServiceError(
                Code.SERVER_FULL,
                f"this server is at its limit of {self._max_admitted} connections; "
                f"try again later, or raise {self._advice}",
            )

    def keep_idle(self, connection: Connection, size: int) -> None:
        self._idle_bytes += size - self._idle.get(connection, 0)
        self._idle[connection] = size
        while len(self._idle) > self._max_idle or self._idle_bytes > self._max_idle_bytes:
            next(iter(self._idle)).abort()

    def forget_idle(self, connection: Connection) -> None:
        self._idle_bytes -= self._idle.pop(connection, 0)

    def note_unclaimed_read(self, size: int) -> None:
        """Count the start of a request, which is read one turn of the loop before it is admitted.

        Thousands in one turn would pass the memory cap. So once a turn has read a few megabytes of
        them, idle connections are not read until the next turn.
        """
        loop = asyncio.get_running_loop()
        if not self._burst_bytes:
            loop.call_soon(self._end_burst)
        before, self._burst_bytes = self._burst_bytes, self._burst_bytes + size
        if before <= _BURST_BYTES < self._burst_bytes:
            for connection in self._idle:
                connection.pause_reading("burst")
                loop.call_soon(connection.resume_reading, "burst")

    async def sweep(self) -> None:
        """Runs until cancelled, and closes the connections whose time is up."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for connection in list(self._idle):
                connection.seconds_left -= 1
                if connection.seconds_left < 0:
                    connection.abort()
            for keep_alive in list(self.keep_alives):
                keep_alive()

    def _end_burst(self) -> None:
        self._burst_bytes = 0


def allow_open_files(max_connections: int) -> None:
    """Many systems start a process with 1,024, which is fewer than the default connections."""
    if sys.platform != "win32":
        import resource

        count = max_connections * 4 // 3 + MAX_IDLE + _OTHER_FILES
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count if hard < 0 else min(count, hard)  # a negative limit is none
        # macOS refuses more than a maximum of its own, which the hard limit does not show.
        while 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return
            wanted //= 2


def _open_file_limit() -> int:
    if sys.platform != "win32":
        import resource

        if (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) >= 0:
            return soft
    return sys.maxsize
