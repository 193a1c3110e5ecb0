"""uvicorn's HTTP, one request at a time, with a bound on everything that it buffers.

Nothing behind a request is parsed until that request is answered. So responses, errors and a switch
to WebSocket all come in order, and a client that pipelines costs no more than one read.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import httptools
from starlette.responses import Response
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.transport.connections import Connection, Connections
from keepsight_service.transport.websocket_protocol import WebSocketProtocol

MAX_HEAD_BYTES = 64 * 1024
MAX_HEADERS = 128

# uvicorn stops reading a body once it has 64 KiB, which one read can pass by 256 KiB.
_READ_AHEAD_BYTES = 320 * 1024
_BLOCKED_BYTES = _READ_AHEAD_BYTES + 192 * 1024  # with a response that the client is not reading
_HEADER_OBJECT_BYTES = 160
_HEAD_TOO_LARGE = ServiceError(
    Code.HEADERS_TOO_LARGE,
    f"the URL and headers are over {MAX_HEAD_BYTES:,} bytes or {MAX_HEADERS} lines; "
    "to give many boxes, put them in the envelope's `set`",
)


class HttpProtocol(HttpToolsProtocol):
    def __init__(
        self, connections: Connections, refuse: Callable[[ServiceError], Response], **arguments: Any
    ) -> None:
        super().__init__(app_state={}, **arguments)
        self._connections = connections
        self._refuse = refuse
        self._data, self._position = b"", 0  # the last read, and how far it has been parsed
        self._head_bytes = 0
        self._bytes_since_body = 0  # of a head, or of a chunk's size or the trailers
        self._body_left = 0  # of a body whose length was given
        self._request_complete = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._connection = Connection(transport, self._connections)
        self.flow = FlowControl(self._connection)  # type: ignore[arg-type]
        self.app_state = {"peer": self._connection}  # which becomes each scope's "state"

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._data = b""
        self._connection.lose()

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        self._connections.pacer.note_read(self._connection, len(data))
        if not self._connection.admissions:
            self._connections.note_unclaimed_read(len(data))
        self._data, self._position = self._data[self._position :] + data, 0
        self._parse()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may shut its side once it has sent a request, and still read the answer."""
        if self._owes_response():
            self.cycle.keep_alive = False
        return self._owes_response()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._count_buffers()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._count_buffers()

    def on_header(self, name: bytes, value: bytes) -> None:
        super().on_header(name, value)
        if len(self.headers) > MAX_HEADERS:
            raise OverflowError  # to stop the parser

    def on_headers_complete(self) -> None:
        if self._head_is_too_large() or self.parser.get_method() == b"CONNECT":
            raise ValueError  # to stop the parser
        if self.parser.should_upgrade() and not self._should_upgrade():
            return  # `_ignore_upgrade` comes next
        self._head_bytes, self._bytes_since_body = self._bytes_since_body, 0
        self._request_complete = False
        headers = dict(self.headers)
        self._body_left = int(headers.get(b"content-length", 0))
        most = _READ_AHEAD_BYTES if b"transfer-encoding" in headers else self._body_left
        self._connection.read_ahead = min(most, _READ_AHEAD_BYTES)
        self._connection.renew()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._bytes_since_body = 0
        self._body_left = max(self._body_left - len(body), 0)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._request_complete, self._bytes_since_body = True, 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        """As uvicorn's, less its queue of requests and its timer, which `Connections` replaces."""
        self.cycle.body = bytearray()  # of a request that was refused unread
        self.flow.resume_reading()
        if self._data:
            self.loop.call_soon(self._parse)

    def _should_upgrade(self) -> bool:
        return self.parser.get_method() == b"GET" and super()._should_upgrade()

    def _owes_response(self) -> bool:
        return self._request_complete and not self.cycle.response_complete

    def _head_is_too_large(self) -> bool:
        return self._bytes_since_body > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS

    def _parse(self) -> None:
        while self._position < len(self._data) and not self._owes_response():
            if self.transport.is_closing():
                return
            try:
                self._feed(self._next_piece())
            except httptools.HttpParserUpgrade:
                if self._should_upgrade():
                    self._switch_to_websocket()
                    return
                self._ignore_upgrade()
        if self._position < len(self._data):
            self._connection.pause_reading("pipelined")
        else:
            self._data, self._position = b"", 0
            self._connection.resume_reading("pipelined")
        self._count_buffers()

    def _next_piece(self) -> memoryview:
        """The bytes up to where a request could next end, as the parser cannot be paused there.

        A head and a chunked body both end in an empty line, which may have begun in the last read.
        """
        data, start = self._data, self._position
        if self._body_left:
            end = start + self._body_left
        elif not start and data.startswith((b"\n", b"\r\n")):
            end = data.index(b"\n") + 1
        else:
            found = data.find(b"\n\r\n", max(start - 1, 0))
            end = len(data) if found < 0 else found + 3
        self._position = min(end, len(data))
        return memoryview(data)[start : self._position]

    def _feed(self, piece: bytes | memoryview) -> None:
        self._bytes_since_body += len(piece)
        try:
            self.parser.feed_data(piece)
        except httptools.HttpParserError:
            if not self._head_is_too_large():
                self.send_400_response("Invalid HTTP request received.")
                return
        if self._head_is_too_large():
            response = self._refuse(_HEAD_TOO_LARGE)
            lines = [b"%s: %s\r\n" % header for header in response.raw_headers]
            head = [STATUS_LINE[response.status_code], *lines, b"connection: close\r\n\r\n"]
            self.transport.writelines([*head, response.body])
            self.transport.close()

    def _ignore_upgrade(self) -> None:
        """Serve a request that offers another protocol, such as h2c, as plain HTTP/1.1.

        The parser skips the body of any upgrade, so a new one reads the head without that header.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = [b"%s:%s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self._bytes_since_body = 0
        self._feed(b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(lines)))

    def _switch_to_websocket(self) -> None:
        protocol = WebSocketProtocol(
            self._connection,
            config=self.config,
            server_state=self.server_state,
            app_state=self.app_state,
        )
        self.connections.discard(self)
        protocol.connection_made(self.transport)
        self.transport.set_protocol(protocol)
        self._connection.resume_reading("pipelined")
        protocol.begin_handshake(self.url, self.headers)
        protocol.data_received(self._data[self._position :])
        self._data = b""

    def _count_buffers(self) -> None:
        head = 2 * max(self._head_bytes, self._bytes_since_body)  # the parser keeps a copy
        head += len(self.headers or ()) * _HEADER_OBJECT_BYTES
        self._connection.hold(head + len(self._data) + self.flow.write_paused * _BLOCKED_BYTES)
