"""The WebSocket route that sends a session's results, and takes no frames."""

from collections.abc import Sequence

from fastapi import APIRouter
from starlette.websockets import WebSocket

from keepsight_service.api.endpoint import Endpoint
from keepsight_service.api.queries import WatchQuery, parse_query
from keepsight_service.protocol import Code, ServiceError

MAX_UNREAD = 32
_RESULTS_A_PING = 8
_COUNT_BYTES = 8

router = APIRouter(prefix="/v1")


@router.websocket("/sessions/{id}/watch")
async def watch_session(websocket: WebSocket, id: str) -> None:
    watch = Watch(websocket)
    await watch.serve(lambda: watch.follow(id))


class Watch(Endpoint):
    """Holds back all but the newest result from a client that is behind.

    TCP would show that it is behind only once thousands of results were waiting in kernels and
    proxies. So each ping carries the count of results sent, and its pong says they were read.
    """

    def __init__(self, websocket: WebSocket) -> None:
        super().__init__(websocket)
        self._sent = self._pinged = self._read = 0
        self._held: Sequence[bytes] = ()

    async def follow(self, session_id: str) -> None:
        parse_query(WatchQuery, self._websocket.query_params)
        self._protocol.refusal, self._protocol.on_pong = _no_frames(), self._note_pong
        try:
            async with self._service.sessions.watch(session_id, self):
                await self._protocol.next_message()  # any message is refused unread
                raise _no_frames()
        finally:
            self._protocol.on_pong = None

    def send(self, results: Sequence[bytes]) -> None:
        if self._sent - self._read < MAX_UNREAD and self._protocol.writable.is_set():
            self._protocol.write_texts(results)
            self._sent, self._held = self._sent + len(results), ()
        else:
            self._held = results[-1:]
        if self._sent - self._pinged >= (1 if self._held else _RESULTS_A_PING):
            self._pinged = self._sent
            self._protocol.ping(self._sent.to_bytes(_COUNT_BYTES))

    def end(self, reason: ServiceError) -> None:
        self._protocol.write_texts(self._held)
        self._held = ()
        super().end(reason)

    def _note_pong(self, payload: bytes) -> None:
        if len(payload) == _COUNT_BYTES and self._read < int.from_bytes(payload) <= self._sent:
            self._read = int.from_bytes(payload)
            if self._held:
                self.send(self._held)


def _no_frames() -> ServiceError:
    return ServiceError(
        Code.INVALID_REQUEST, "a watch takes no messages; send frames to /v1/sessions/{id}/stream"
    )
