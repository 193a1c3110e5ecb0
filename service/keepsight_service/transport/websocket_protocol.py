"""uvicorn's WebSocket, reading a message only into memory that has been claimed for it.

The websockets library buffers a whole frame before it says anything of it. So data frames are read
here, and only control frames are passed on to it. Messages and results bypass ASGI, whose layers
take several times as long: the app uses this protocol as an `interface.MessageSocket`.
"""

import asyncio
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from starlette.websockets import WebSocketDisconnect
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.datastructures import Headers
from websockets.exceptions import ProtocolError
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.transport.buffers import MessageBuffer
from keepsight_service.transport.connections import Connection
from keepsight_service.transport.framing import FrameHeader, apply_mask, make_frame, read_header
from keepsight_service.transport.interface import Received

PING_SECONDS = 20
SILENCE_SECONDS = 40

_PING_BYTES = 256 * 1024  # so that pongs keep coming from a client that is far behind in reading
_WRITE_BUFFER_BYTES = 16 * 1024
_FRAMES_A_TURN = 64
_NOTHING = memoryview(b"")
_NOT_BINARY = ServiceError(
    Code.BINARY_EXPECTED,
    "a frame must be a binary message, not text or base64; send the image's bytes",
)


class WebSocketProtocol(WebSocketsSansIOProtocol):
    def __init__(self, connection: Connection, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.app_state = self.app_state | {"socket": self}
        self.on_pong: Callable[[bytes], None] | None = None
        self.refusal: ServiceError | None = None
        self._connection = connection
        self._max_message_bytes = connection.connections.max_message_bytes
        self._head_bytes = 0
        self._unread = _NOTHING
        self._frames_left = _FRAMES_A_TURN
        self._backlogged = False
        self._app_has_asked = False
        self._received: Received | None = None  # one message is read ahead of the app
        self._waiter: asyncio.Future[None] | None = None
        self._silent_seconds = self._seconds_since_ping = self._bytes_since_ping = 0

        # The message being received. It has no buffer once the app has been told that it is
        # refused, and the rest of it is then discarded.
        self._in_message = False
        self._message_bytes = 0
        self._buffer: MessageBuffer | None = None
        # Its current frame.
        self._remaining = 0
        self._mask = b""
        self._final = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(_WRITE_BUFFER_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unread = _NOTHING
        self._drop_buffer()
        self._connection.lose()
        self._wake_app()

    def begin_handshake(self, url: bytes, headers: list[tuple[bytes, bytes]]) -> None:
        """Take a request that is already parsed, as websockets' parser stops at 8 KiB a line."""
        self.conn.receive_data(b"GET / HTTP/1.1\r\n\r\n")  # moves that parser on to the frames
        self.conn.events_received()
        self._head_bytes = 4 * sum(map(len, chain([url], *headers)))  # with their copies
        fields = Headers((_as_text(name), _as_text(value)) for name, value in headers)
        self.handle_connect(Request(_as_text(url), fields))
        if not self.close_sent:
            self.scope["headers"] = headers

    def data_received(self, data: bytes) -> None:
        self._connection.connections.pacer.note_read(self._connection, len(data))
        self._silent_seconds, self._frames_left = 0, _FRAMES_A_TURN
        self._unread = memoryview(b"".join((self._unread, data)) if self._unread else data)
        self._parse()

    def pause_writing(self) -> None:
        super().pause_writing()
        self.loop.call_soon(self._count_buffers)  # not in the middle of a write, as it may abort

    def resume_writing(self) -> None:
        super().resume_writing()
        self._silent_seconds = 0
        self.loop.call_soon(self._parse)

    async def next_message(self) -> Received:
        self._app_has_asked = True
        if not (self._received or self.disconnected):
            self._waiter = waiter = self.loop.create_future()
            if self._unread:
                self._parse()
            await waiter
        received, self._received = self._received, None
        if not received:
            raise WebSocketDisconnect
        if self._unread:  # the next message arrives while this one is tracked
            self._parse()
        return received

    async def send(self, message: Any) -> None:
        await super().send(message)
        if self.close_sent:
            self._drop_buffer()
        self._parse()

    async def send_text(self, text: bytes) -> None:
        if not self.writable.is_set():
            await self.writable.wait()
        if not self._write(make_frame(text)):
            raise WebSocketDisconnect

    def write_texts(self, texts: Sequence[bytes]) -> None:
        self._write(b"".join(map(make_frame, texts)))

    def ping(self, payload: bytes = b"") -> None:
        self._seconds_since_ping = self._bytes_since_ping = 0
        if not (self.close_sent or self.transport.is_closing()):
            self.transport.write(make_frame(payload, Opcode.PING))

    def handle_pong(self, event: Frame) -> None:
        if self.on_pong:
            self.on_pong(bytes(event.data))

    async def run_asgi(self) -> None:
        try:
            await super().run_asgi()
        finally:
            self._drop_buffer()
            if self._received:
                self._received.memory.release()
                self._received = None

    def start_keepalive(self) -> None:
        self._connection.connections.keep_alives.add(self._keep_alive)

    def stop_keepalive(self) -> None:
        self._connection.connections.keep_alives.discard(self._keep_alive)

    def _keep_alive(self) -> None:
        """Ping, or close a silent stream. Any byte counts, as a pong may wait behind frames."""
        if self._backlogged and self.writable.is_set():
            self._silent_seconds = 0  # it is the server that is not listening
        self._silent_seconds += 1
        self._seconds_since_ping += 1
        if self._silent_seconds > SILENCE_SECONDS:
            self._fail(CloseCode.INTERNAL_ERROR, "keepalive ping timeout")
            if not self.writable.is_set():
                self._connection.abort()
        elif self._seconds_since_ping >= PING_SECONDS:
            self.ping()

    def _fail(self, code: CloseCode, reason: str) -> None:
        if self.close_sent or self.transport.is_closing():
            self.transport.close()
        else:
            self.conn.fail(code, reason)
            self.handle_parser_exception()

    def _write(self, data: bytes) -> bool:
        """False if the client has gone."""
        if self.close_sent or self.disconnected or self.transport.is_closing():
            return False
        self.transport.write(data)
        self._bytes_since_ping += len(data)
        if self._bytes_since_ping > _PING_BYTES:
            self.ping()
        return True

    def _parse(self) -> None:
        """Take from `_unread` all that can be taken now. Reading pauses while any must wait."""
        self._backlogged = False
        while self._unread and not self.transport.is_closing():
            if self._remaining:
                self._read_payload()
            elif not self._read_frame():
                break
        if self._backlogged:
            self._connection.pause_reading("backlog")
        else:  # copy what is left, as a view of it would keep the whole of the last read
            self._unread = memoryview(bytes(self._unread)) if self._unread else _NOTHING
            self._connection.resume_reading("backlog")
        self._count_buffers()

    def _count_buffers(self) -> None:
        """Tell the connection of the bytes that are kept for it outside any message's claim."""
        kept = self._head_bytes + len(self._unread.obj)  # type: ignore[arg-type]
        if not self.writable.is_set():
            kept += self.transport.get_write_buffer_size()
        if self._buffer and self._buffer.refusal:
            kept += len(self._buffer.data)
        self._connection.hold(kept)

    def _parse_next_turn(self) -> None:
        self._frames_left = _FRAMES_A_TURN
        self._parse()

    def _read_frame(self) -> bool:
        """Take the next frame's header. False if that is incomplete, or the frame must wait."""
        try:
            header = read_header(self._unread)
        except ProtocolError as error:
            self._fail(CloseCode.PROTOCOL_ERROR, str(error))
            return False
        if not header:
            return False
        if self._frames_left <= 0 or not self.handshake_complete:
            return self._wait()
        if header.is_control:
            taken = self._read_control(header.start + header.length)
        elif taken := self._begin_frame(header):
            self._unread = self._unread[header.start :]
            if not header.length:
                self._end_frame()
        self._frames_left -= taken
        if not self._frames_left:  # give others a turn, as one read can hold thousands of frames
            self.loop.call_soon(self._parse_next_turn)
        return taken

    def _wait(self) -> bool:
        self._backlogged = True
        return False

    def _read_control(self, end: int) -> bool:
        if not self.writable.is_set():  # or pongs would pile up for a client that does not read
            return self._wait()
        if len(self._unread) < end:
            return False
        frame, self._unread = bytes(self._unread[:end]), self._unread[end:]
        super().data_received(frame)
        return True

    def _begin_frame(self, header: FrameHeader) -> bool:
        opcode, final, mask, _, length = header
        if opcode not in ((Opcode.CONT,) if self._in_message else (Opcode.BINARY, Opcode.TEXT)):
            self._fail(CloseCode.PROTOCOL_ERROR, "unexpected opcode")
            return False
        if not (self._in_message or self.close_sent):
            if self._received or not self._app_has_asked:
                return self._wait()
            self._buffer = self._buffer or MessageBuffer(
                self._connection.connections.resources,
                self._max_message_bytes,
                self._tell_of_refusal,
            )
            if self.refusal or opcode == Opcode.TEXT:
                self._buffer.refuse(self.refusal or _NOT_BINARY)
        # A message somewhat over the limit gets an error, and its stream goes on.
        if self._message_bytes + length > 2 * self._max_message_bytes:
            self._fail(CloseCode.MESSAGE_TOO_BIG, "over twice the limit on a message's size")
            return False
        if self._buffer:
            try:
                self._buffer.expect(length, last=final)
            except ServiceError as error:
                if not self._waiter:  # room may come when the frame before it is done
                    return self._wait()
                self._buffer.refuse(error)
        self._in_message, self._remaining, self._final, self._mask = True, length, final, mask
        self._message_bytes += length
        return True

    def _read_payload(self) -> None:
        chunk, self._unread = self._unread[: self._remaining], self._unread[self._remaining :]
        self._remaining -= len(chunk)
        if self._buffer:
            self._buffer.claim.advance(len(chunk))
            self._buffer.write(apply_mask(chunk, self._mask))
            turn = len(chunk) % 4
            self._mask = self._mask[turn:] + self._mask[:turn]
            self._tell_of_refusal()
        if not self._remaining:
            self._end_frame()

    def _end_frame(self) -> None:
        if self._final:
            self._in_message, self._message_bytes = False, 0
            self._deliver()

    def _tell_of_refusal(self) -> None:
        if self._buffer and self._buffer.refusal and self._buffer.has_start:
            self._deliver()

    def _deliver(self) -> None:
        if buffer := self._buffer:
            self._buffer = None
            buffer.claim.finish()
            self._received = Received(buffer.data, buffer.claim, buffer.refusal)
            self._wake_app()

    def _wake_app(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.cancelled():
            waiter.set_result(None)

    def _drop_buffer(self) -> None:
        if self._buffer:
            self._buffer.release()
            self._buffer = None


def _as_text(data: bytes) -> str:
    return data.decode("ascii", "backslashreplace")
