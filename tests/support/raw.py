"""HTTP and WebSocket as bytes, for a client that stops where no library would."""

import json
import socket
from http.client import parse_headers
from io import BytesIO
from urllib.parse import urlsplit

from websockets.frames import Frame, Opcode


def head(method, path, **headers):
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    return f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{''.join(lines)}\r\n".encode()


def post(path, body, **headers):
    return head("POST", path, content_length=len(body), **headers) + body


def chunked(path, body, **headers):
    chunks = (b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:5], body[5:], b""))
    return head("POST", path, transfer_encoding="chunked", **headers) + b"".join(chunks)


def upgrade(path, **headers):
    handshake = {"sec_websocket_key": "a2VlcHNpZ2h0IHRlc3RzLg==", "sec_websocket_version": 13}
    return head("GET", path, connection="upgrade", upgrade="websocket", **handshake, **headers)


def frame_header(length, opcode=Opcode.BINARY, fin=True):
    """With a mask of zeros, so that the payload follows as it is."""
    return bytes([fin << 7 | opcode, 0xFF]) + length.to_bytes(8) + bytes(4)


def frame(payload, opcode=Opcode.BINARY, fin=True):
    return Frame(opcode, payload, fin).serialize(mask=True)


class RawClient:
    def __init__(self, url):
        self.socket = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, *parts):
        self.socket.sendall(b"".join(parts))
        return self

    def response(self):
        """The status and the JSON of the next HTTP response."""
        status, headers = self._read_head()
        return status, json.loads(self._read(int(headers["content-length"])))

    def open_stream(self, path, **headers):
        return self.send(upgrade(path, **headers)).accepted()

    def accepted(self):
        """Reads the response that opens a stream."""
        status, _ = self._read_head()
        assert status == 101, status
        return self

    def next_frame(self):
        first, length = self._read(2)
        if length >= 126:
            length = int.from_bytes(self._read(2 if length == 126 else 8))
        return Opcode(first & 0x0F), self._read(length)

    def message(self):
        """The next JSON message, or the code that closes the stream. Pings go unanswered."""
        while True:
            match self.next_frame():
                case Opcode.TEXT, text:
                    return json.loads(text)
                case Opcode.CLOSE, payload:
                    return int.from_bytes(payload[:2])

    def read_to_end(self):
        """Returns once the server has closed the connection."""
        data = b""
        try:
            while chunk := self.socket.recv(2**16):
                data += chunk
        except ConnectionResetError:
            pass
        return data

    def _read_head(self):
        """A byte at a time, so that what follows it stays unread."""
        reply = b""
        while not reply.endswith(b"\r\n\r\n"):
            reply += self._read(1)
        lines = BytesIO(reply)
        return int(lines.readline().split()[1]), parse_headers(lines)

    def _read(self, count):
        data = b""
        while len(data) < count:
            if not (chunk := self.socket.recv(count - len(data))):
                raise ConnectionResetError("the server closed the connection")
            data += chunk
        return data
