"""uvicorn's HTTP, with a bound on everything that it buffers."""

import asyncio
import socket
from functools import partial
from typing import Any

from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from keepsight_service.api.refusals import problem_response
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.server.service import Service
from keepsight_service.transport.connections import Connection
from keepsight_service.transport.websocket_protocol import WebSocketProtocol

MAX_HEAD_BYTES = 64 * 1024
MAX_HEADERS = 128
READ_AHEAD_BYTES = 320 * 1024
"""uvicorn stops reading a body once it has 64 KiB, which one read can pass by 256 KiB."""

_MAX_PIPELINED = 16
_BLOCKED_BYTES = READ_AHEAD_BYTES + 192 * 1024  # with a response that the client is not reading
_HEADER_OBJECT_BYTES = 160


class HttpProtocol(HttpToolsProtocol):
    def __init__(self, service: Service, accepted: socket.socket, **arguments: Any) -> None:
        super().__init__(app_state={}, **arguments)
        self._service = service
        self._socket = accepted
        self._head_bytes = 0
        self._unparsed_bytes = 0  # the parser holds a header back until its line ends
        self._progressed = False
        self._discarded = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._connection = connection = Connection(
            transport, self._socket, self._service.connections
        )
        self.flow = FlowControl(connection)  # type: ignore[arg-type]
        self.app_state = {"connection": connection}  # which becomes each scope's "state"
        limit = self._service.settings.max_message_bytes
        self.ws_protocol_class = partial(WebSocketProtocol, connection, limit)  # type: ignore[assignment]

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()  # after a reset, uvicorn's timer would keep all this
        self._connection.lose()
        self.pipeline.clear()

    def data_received(self, data: bytes | memoryview) -> None:
        connection = self._connection
        self._progressed = self._discarded = False
        if not connection.admissions:
            connection.connections.note_new_request(len(data))
        super().data_received(data)
        if self.transport.get_protocol() is not self or self.transport.is_closing():
            return
        self._unparsed_bytes = 0 if self._progressed else self._unparsed_bytes + len(data)
        if self._unparsed_bytes > MAX_HEAD_BYTES:
            self.send_400_response("")
            return
        self._weigh(0 if self._progressed and not self._in_head() else len(data))
        if self._discarded:
            connection.connections.discarding.delay(connection)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_url(self, url: bytes) -> None:
        super().on_url(url)
        self._count_head(len(url))

    def on_header(self, name: bytes, value: bytes) -> None:
        super().on_header(name, value)
        self._count_head(len(name) + len(value))

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= _MAX_PIPELINED:
            self._connection.abort()
            raise ConnectionAbortedError  # to stop the parser
        self._progressed = True
        self._connection.wait_afresh()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._progressed = True
        self._discarded = bool(self.cycle and self.cycle.response_complete)
        super().on_body(body)

    def on_response_complete(self) -> None:
        if self.cycle.response_complete:
            self.cycle.body = bytearray()  # of a request that was refused unread
        super().on_response_complete()
        self._weigh()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._weigh()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._weigh()

    def send_400_response(self, msg: str) -> None:
        """uvicorn's answer to anything that stops the parser."""
        if self.transport.is_closing():
            return
        if max(self._head_bytes, self._unparsed_bytes) <= MAX_HEAD_BYTES:
            super().send_400_response(msg)
            return
        error = ServiceError(
            Code.HEADERS_TOO_LARGE,
            f"the URL and headers are over {MAX_HEAD_BYTES:,} bytes or {MAX_HEADERS} lines; "
            "to give many boxes, put them in the envelope's `set`",
        )
        response = problem_response(self._service.report(error))
        lines = [b"%s: %s\r\n" % header for header in response.raw_headers]
        status = STATUS_LINE[response.status_code]
        self.transport.writelines([status, *lines, b"connection: close\r\n\r\n", response.body])
        self.transport.close()

    def _in_head(self) -> bool:
        return not self.cycle or self.cycle.scope is not self.scope

    def _count_head(self, size: int) -> None:
        self._head_bytes += size
        if len(self.headers) > MAX_HEADERS:
            self._head_bytes += MAX_HEAD_BYTES
        if self._head_bytes > MAX_HEAD_BYTES:
            raise OverflowError  # to stop the parser

    def _weigh(self, just_read: int = 0) -> None:
        size = max(2 * self._head_bytes, self._unparsed_bytes, just_read)
        size += len(self.headers or ()) * _HEADER_OBJECT_BYTES
        size += sum(MAX_HEAD_BYTES + len(cycle.body) for cycle, _ in self.pipeline)
        self._connection.hold(size + self.flow.write_paused * _BLOCKED_BYTES)
