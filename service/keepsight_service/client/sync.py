"""The blocking client."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Self

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from keepsight import KeepsightError
from keepsight_service.client.base import BaseClient, BaseSession
from keepsight_service.client.frames import Frame, Image
from keepsight_service.client.options import Boxes
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import Changes


class Client(BaseClient):
    """A Keepsight server. Threads may share it; each session is for one thread at a time."""

    def open(
        self,
        frame: Image,
        box: Boxes,
        *,
        tracker: str = "fssl-ct",
        preset: str = "robust",
        seed: int = 0,
        params: Mapping[str, Any] | None = None,
    ) -> "Session":
        """Start tracking one box, a list of them, or a mapping from id to box."""
        opening = self._options.opening(frame, box, tracker, preset, seed, params)
        return self._session("POST", "/v1/sessions", **opening)

    def restore(self, snapshot: bytes) -> "Session":
        """Continue, as a new session, from a `Session.snapshot` of any server."""
        return self._session("POST", "/v1/sessions/restore", content=snapshot)

    def attach(self, session_id: str) -> "Session":
        """Continue a session that is open on the server."""
        return self._session("GET", f"/v1/sessions/{session_id}")

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(**self._options.http_arguments())

    def _request(self, method: str, path: str, **arguments: Any) -> bytes:
        try:
            return self._options.body(self._http.request(method, path, **arguments))
        except httpx.TransportError as error:
            raise self._options.unreachable(error) from error

    def _session(self, method: str, path: str, **arguments: Any) -> "Session":
        return Session(self, self._options.session_info(self._request(method, path, **arguments)))


class Session(BaseSession):
    """The targets of one video. It reconnects, and replays what a crash lost, by itself."""

    def __init__(self, client: Client, info: SessionInfo) -> None:
        super().__init__(info, client._options)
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
    ) -> FrameResult:
        """Track one frame. `set` maps ids to boxes, or None, to correct, add or remove targets."""
        self._talk.submit(Frame(frame, seq, timestamp, set), depth=1)
        self._exchange_until(self._talk.has_all_outcomes)
        return self._talk.take_last_result()

    def stream(
        self, frames: Iterable[Image | Frame], *, depth: int | None = None
    ) -> Iterator[FrameResult]:
        """Track each frame, with up to `depth` on their way at once, and yield results in order.

        If it ends early, the frames it had read ahead come first in the next `stream`.
        """
        for frame in frames:
            self._talk.submit(frame, depth)
            self._exchange_until(self._talk.has_sent_all)
            while not self._talk.has_room():
                yield self._next_result()
        while self._talk.pending:
            yield self._next_result()

    def snapshot(self) -> bytes:
        """The session after every frame given to it, for `Client.restore`."""
        self._disconnect()  # resuming shows whether the server has crashed meanwhile
        self._exchange_until(self._talk.is_settled)
        return self._request("GET", f"/v1/sessions/{self.id}/snapshot")

    def close(self) -> None:
        """End the session. If the server can't be told, it expires there."""
        self._disconnect()
        with suppress(KeepsightError):
            self._request("DELETE", f"/v1/sessions/{self.id}", timeout=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_result(self) -> FrameResult:
        self._exchange_until(self._talk.has_outcome)
        return self._talk.take_result()

    def _exchange_until(self, done: Callable[[], bool]) -> None:
        try:
            while not done():
                try:
                    self._exchange(done)
                except (OSError, WebSocketException) as error:
                    self._disconnect()
                    time.sleep(self._talk.retry_delay(error))
        except BaseException:
            self._disconnect()
            self._talk.abandon()
            raise

    def _exchange(self, done: Callable[[], bool]) -> None:
        if self._socket is None:
            arguments = self._options.stream_arguments(self.id, self.seq)
            self._socket = self._connection.enter_context(connect(**arguments))
        for message in self._talk.outgoing():
            self._socket.send(message)
        if not done() and self._talk.awaits_reply():
            self._talk.receive(self._socket.recv(self._options.timeout, decode=False))
        elif self._talk.has_room():
            with suppress(TimeoutError):  # take what has come, or a slow source would delay it
                while self._talk.awaits_reply():
                    self._talk.receive(self._socket.recv(0, decode=False))

    def _disconnect(self) -> None:
        self._socket = None
        self._talk.disconnected()
        self._connection.close()
