"""The protocol as a client in another language would speak it, without the project's own code."""

import json
import struct

from websockets.sync.client import connect


def envelope(payload=b"", **fields):
    text = json.dumps(fields).encode()
    return b"KSF1" + struct.pack("<I", len(text)) + text + payload


def stream(url, path, **options):
    return connect("ws" + url.removeprefix("http") + path, close_timeout=1, **options)


def receive(socket):
    return json.loads(socket.recv(20))


def ask(socket, message):
    socket.send(message)
    return receive(socket)


def box_in(message):
    return tuple(message["targets"][0]["box"].values())


def open_session(http, clip):
    """The path of a new session on the clip's first JPEG."""
    response = http.post("/v1/sessions", params=clip.query, content=clip.jpegs[0])
    assert response.status_code == 201, response.text
    return f"/v1/sessions/{response.json()['id']}"
