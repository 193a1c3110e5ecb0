"""The blocking client. `session` says what each call waits for, and this does the I/O."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Self

import httpx
from websockets.sync.client import ClientConnection, connect

from keepsight import KeepsightError
from keepsight.detections import AnyDetections
from keepsight_service.client.backoff import Backoff
from keepsight_service.client.base import BaseClient
from keepsight_service.client.frames import Frame, Image
from keepsight_service.client.reading import FrameReader
from keepsight_service.client.server import CONNECT_S, IDLE_PING_TIMEOUT_S, session_path
from keepsight_service.client.session import BaseSession, Wait
from keepsight_service.client.watching import AsyncWatch, blocking
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import Changes


class Client(BaseClient["Session"]):
    """A Keepsight server. Threads may share it; each session is for one thread at a time."""

    def watch(self, session_id: str) -> Generator[FrameResult, None, None]:
        """A session's last result and those that follow, until it ends. It stays with its owner.

        A caller that falls behind gets the newest.
        """
        return blocking(AsyncWatch(self._server, session_id, self._options.reconnect_seconds))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(**self._server.http_arguments())

    def _open(self, method: str, path: str, **arguments: Any) -> "Session":
        return Session(self, self._server.session_info(self._request(method, path, **arguments)))

    def _request(self, method: str, path: str, *, retry: bool = True, **arguments: Any) -> bytes:
        backoff = Backoff(self._options.reconnect_seconds if retry else 0)
        while True:
            try:
                response = self._http.request(method, path, **arguments)
            except httpx.TransportError as error:
                raise self._server.error_for(error) from error
            if (body := self._server.body_unless_busy(response, backoff)) is not None:
                return body
            time.sleep(backoff.delay())


class Session(BaseSession):
    """The targets of one video. It reconnects, and replays what a crash lost, by itself."""

    def __init__(self, client: Client, info: SessionInfo) -> None:
        super().__init__(info, client._server, client._options)
        self._request = client._request
        self._socket: ClientConnection | None = None
        self._connection = ExitStack()

    def update(
        self,
        frame: Image,
        *,
        seq: int | None = None,
        timestamp: float | None = None,
        set: Changes | None = None,
        detections: AnyDetections | None = None,
    ) -> FrameResult:
        """Track one frame. `set` maps ids to boxes, or None, to correct, add or remove targets."""
        self._run(self._update(Frame(frame, seq, timestamp, set, detections)))
        return self._conversation.take_last_result()

    def stream(
        self, frames: Iterable[Image | Frame], *, depth: int | None = None
    ) -> Iterator[FrameResult]:
        """Track each frame, with up to `depth` on their way at once, and yield results in order.

        If it ends early, the frames it had read ahead come first in the next `stream`. Above a
        depth of 1, an iterator is read on another thread.
        """
        reader = FrameReader(iter(frames), depth)
        try:
            while True:
                self._run(self._stream(reader))
                if not self._conversation.pending:
                    return
                yield self._conversation.take_result()
        finally:
            self._run(self._end_stream(reader))

    def send(self, frame: Frame) -> None:
        """Queue a frame for `receive`, as `keepsight track` does. Its array is not copied.

        It goes out now if the connection is ready, and otherwise during a later call.
        """
        self._run(self._submit(frame))
        self._exchange(0)

    def receive(self, waiting: Callable[[Exception | None], None] = lambda _: None) -> FrameResult:
        """The result of the oldest frame whose result has not been taken.

        `waiting` is called often meanwhile, with the failure that is being retried, if any.
        """
        for wait_for_reply in self._until(self._conversation.can_take):
            waiting(self._conversation.failure)
            self._exchange(wait_for_reply.seconds)
        return self._conversation.take_result()

    def snapshot(self) -> bytes:
        """The session after every frame given to it, for `Client.restore`."""
        self._disconnect()  # resuming shows whether the server has crashed meanwhile
        self._run(self._until(self._conversation.is_settled))
        return self._request("GET", f"{session_path(self.id)}/snapshot")

    def close(self) -> None:
        """End the session. If the server can't be told, it expires there."""
        self._disconnect()
        with suppress(KeepsightError):
            self._request("DELETE", session_path(self.id), retry=False, timeout=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, steps: Iterator[Wait]) -> None:
        for seconds, read in steps:
            if read:
                wait([read], seconds)
            else:
                self._exchange(seconds)

    def _exchange(self, seconds: float) -> None:
        """Send all that is due, and wait so long for a reply. At 0, take all that have come."""
        conversation = self._conversation
        try:
            if delay := conversation.backoff.delay():
                time.sleep(min(delay, seconds))
                return
            socket = self._socket or self._connect()
            for message in conversation.outgoing():
                socket.ping_timeout = None
                socket.send(message)
            with conversation.waiting(seconds) as timeout:
                while conversation.awaits_reply():
                    conversation.receive(socket.recv(timeout, decode=False))
                    if seconds:
                        break
            if not conversation.awaits_reply():
                socket.ping_timeout = IDLE_PING_TIMEOUT_S
        except Exception as error:
            self._disconnect()
            conversation.connection_failed(error, defer=not seconds)
        except BaseException:  # Ctrl-C, perhaps in the middle of a message
            self._disconnect()
            conversation.copy_arrays()
            raise

    def _connect(self) -> ClientConnection:
        server = self._server
        arguments = server.websocket_arguments(self.id, self._conversation.route)
        connecting = connect(**arguments, timeout=min(server.timeout, CONNECT_S))
        socket: ClientConnection = self._connection.enter_context(connecting)
        self._socket = socket
        with suppress(OSError):  # it was refused and is closed, but the reason can still be read
            socket.socket.settimeout(server.timeout)  # for a server that stops reading
        self._conversation.note_activity()
        return socket

    def _disconnect(self) -> None:
        self._socket = None
        self._conversation.disconnected()
        self._connection.close()
