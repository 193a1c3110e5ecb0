"""A TCP relay to a server, which can lose, hold or cut what passes through it."""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Link:
    """It acts on WebSocket connections alone. While `flowing` is clear, no frames are passed on."""

    def __init__(self, url):
        self._server = urlsplit(url).hostname, urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.flowing = threading.Event()
        self.flowing.set()
        self.handshake_delay = 0
        self.streams_opened = 0
        self.streams_to_refuse = 0  # with a 503 page of its own, as a proxy would
        self._streams = []
        self._cut_after = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._streams:
            _shut_down(*self._streams.pop())

    def cut_after(self, direction, packets):
        """Pass so many more packets "up" or "down", and lose the next with its connection."""
        self._cut_after[direction] = packets

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.flowing.set()
        self.cut()
        _shut_down(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request = client.recv(65536)
            if is_stream := b"upgrade: websocket" in request[:4096].lower():
                self._streams.append((client, server))
                self.streams_opened += 1
                time.sleep(self.handshake_delay)
                if self.streams_to_refuse:
                    self.streams_to_refuse -= 1
                    client.sendall(b"HTTP/1.1 503 Unavailable\r\nContent-Length: 6\r\n\r\n<html>")
                    return
            server.sendall(request)
            down = threading.Thread(target=self._pass, args=(server, client, is_stream and "down"))
            down.start()
            self._pass(client, server, is_stream and "up")
            down.join()

    def _pass(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(65536):
                if direction == "up":
                    self.flowing.wait()
                if direction in self._cut_after:
                    self._cut_after[direction] -= 1
                    if self._cut_after[direction] < 0:
                        del self._cut_after[direction]
                        break
                sink.sendall(data)
        _shut_down(source, sink)


def _shut_down(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
