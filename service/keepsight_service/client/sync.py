"""The blocking client."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import ExitStack, nullcontext, suppress
from functools import cached_property
from typing import Any, Self

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from keepsight import Detections, KeepsightError
from keepsight_service.client.base import BaseClient, BaseSession
from keepsight_service.client.frames import Frame, Image
from keepsight_service.client.options import CONNECT_S, IDLE_PING_TIMEOUT_S, Boxes
from keepsight_service.client.sources import LAST_READ_S, QUICK_READ_S, Source
from keepsight_service.client.watching import watch
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import Changes


class Client(BaseClient):
    """A Keepsight server. Threads may share it; each session is for one thread at a time."""

    def open(
        self,
        frame: Image,
        box: Boxes | None = None,
        *,
        detections: Detections | None = None,
        tracker: str = "fssl-ct",
        preset: str = "robust",
        seed: int = 0,
        params: Mapping[str, Any] | None = None,
    ) -> "Session":
        """Start tracking one box, a list of them, a mapping from id to box, or what is detected."""
        opening = self._options.opening(frame, box, detections, tracker, preset, seed, params)
        return self._session("POST", "/v1/sessions", **opening)

    def restore(self, snapshot: bytes) -> "Session":
        """Continue, as a new session, from a `Session.snapshot` of any server."""
        return self._session("POST", "/v1/sessions/restore", content=snapshot)

    def attach(self, session_id: str) -> "Session":
        """Continue a session that is open on the server."""
        return self._session("GET", f"/v1/sessions/{session_id}")

    def watch(self, session_id: str) -> Generator[FrameResult, None, None]:
        """A session's last result and those that follow, until it ends. It stays with its owner.

        A caller that falls behind gets the newest.
        """
        return watch(self._options, session_id)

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
        self._reading: Source | None = None

    def update(
        self,
        frame: Image,
        *,
        seq: int | None = None,
        timestamp: float | None = None,
        set: Changes | None = None,
        detections: Detections | None = None,
    ) -> FrameResult:
        """Track one frame. `set` maps ids to boxes, or None, to correct, add or remove targets."""
        if self._reading and seq != self.seq:
            self._reading.salvage()
        self._exchange_until(self._talk.can_queue)
        self._talk.submit(Frame(frame, seq, timestamp, set, detections), depth=1)
        self._exchange_until(self._talk.has_all_outcomes)
        return self._talk.take_last_result()

    def stream(
        self, frames: Iterable[Image | Frame], *, depth: int | None = None
    ) -> Iterator[FrameResult]:
        """Track each frame, with up to `depth` on their way at once, and yield results in order.

        If it ends early, the frames it had read ahead come first in the next `stream`. Above a
        depth of 1, an iterator is read on another thread.
        """
        source = Source(frames, self._talk, depth)
        try:
            while result := self._next_result(source):
                yield result
        finally:
            if source.read:  # its owner may be about to close the source, or read it itself
                wait([source.read], LAST_READ_S)
                source.salvage()
            if self._reading is source and not source.read:
                self._reading = None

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

    def _next_result(self, source: Source) -> FrameResult | None:
        earlier, talk = self._reading, self._talk
        if earlier and earlier is not source and earlier.read and not source.inherit(earlier):
            wait([earlier.read], LAST_READ_S)
            earlier.give_up()
        try:
            while not talk.has_outcome():
                if talk.has_room() and not source.ended:
                    self._read_frame(source)
                elif talk.pending:
                    self._exchange_until(talk.has_outcome)
                else:
                    return None
        finally:
            self._reading = source if source.read else None
        return talk.take_result()

    def _read_frame(self, source: Source) -> None:
        """Read a frame and send it, unless a result comes first."""
        read, talk = source.reading(), self._talk
        if not read.done():
            wait([read], QUICK_READ_S if talk.pending else None)
            self._exchange_until(lambda: read.done() or talk.has_outcome(), QUICK_READ_S)
        if read.done():
            source.deliver()
            self._exchange_until(talk.has_sent_all)

    def _exchange_until(self, done: Callable[[], bool], poll_s: float = math.inf) -> None:
        try:
            while not done():
                try:
                    self._exchange(done, poll_s)
                except (OSError, WebSocketException) as error:
                    self._disconnect()
                    time.sleep(self._talk.liveness.retry_delay(error))
        except Exception:
            self._disconnect()
            self._talk.abandon()
            raise
        except BaseException:  # Ctrl-C, perhaps in the middle of a message
            self._disconnect()
            self._talk.copy_arrays()
            raise

    def _exchange(self, done: Callable[[], bool], poll_s: float) -> None:
        socket, talk = self._socket or self._connect(), self._talk
        for message in talk.outgoing():
            socket.ping_timeout = None
            socket.send(message)
        if not done() and talk.awaits_reply():
            patience = talk.liveness.patience()
            with suppress(TimeoutError) if poll_s < patience else nullcontext():
                talk.receive(socket.recv(min(patience, poll_s), decode=False))
        elif talk.has_room():
            with suppress(TimeoutError):  # or results would lag by the whole depth
                while talk.awaits_reply():
                    talk.receive(socket.recv(0, decode=False))
        if not talk.awaits_reply():
            socket.ping_timeout = IDLE_PING_TIMEOUT_S

    def _connect(self) -> ClientConnection:
        options = self._options
        arguments = options.stream_arguments(self.id, self.seq)
        connecting = connect(**arguments, timeout=min(options.timeout, CONNECT_S))
        socket: ClientConnection = self._connection.enter_context(connecting)
        self._socket = socket
        socket.socket.settimeout(options.timeout)  # for a server that stops reading
        self._talk.liveness.note_activity()
        return socket

    def _disconnect(self) -> None:
        self._socket = None
        self._talk.disconnected()
        self._connection.close()


class Pipeline:
    """Sends a session's frames `depth` ahead of their results, for a caller with its own loop.

    It keeps the arrays that it is given. An error waits its turn among the results.
    """

    def __init__(self, session: Session, depth: int) -> None:
        self._exchange_until, self._talk = session._exchange_until, session._talk
        self._depth = depth
        self._failure: KeepsightError | None = None

    def send(self, frame: Frame) -> None:
        if not self._failure:
            self._talk.submit(frame, self._depth, borrowed=False)
            self._try_until(self._talk.has_sent_all)

    def receive(self) -> FrameResult:
        if not self._failure:
            self._try_until(self._talk.has_outcome)
        if self._failure and not self._talk.has_outcome():
            raise self._failure
        return self._talk.take_result()

    def _try_until(self, done: Callable[[], bool]) -> None:
        try:
            self._exchange_until(done)
        except KeepsightError as error:
            self._failure = error
