"""Network cameras on loopback: a real RTSP server with a scene to film, and HTTP servers."""

import functools
import http.server
import json
import math
import socket
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from tests.support.programs import free_port, require_program
from tests.support.servers import Process

FPS = 25


class Orbit:
    """A tile that circles with the time of day, so its place tells when a frame was taken."""

    def __init__(self, size=(320, 240), seconds=8):
        random = np.random.default_rng(0)
        self.size, self._seconds, self._side = size, seconds, size[1] // 6
        self._centre, self._radius = complex(*size) / 2, size[1] / 4
        self._background = cv2.resize(random.integers(80, 150, (12, 16, 3), np.uint8), size)
        patches = random.choice(np.uint8([10, 245]), (5, 5, 3))
        self._tile = cv2.resize(patches, (self._side,) * 2, interpolation=cv2.INTER_NEAREST)
        self.began = math.inf
        """The Unix time at which the tile leaves its first place."""

    def box(self, when):
        turn = 2 * math.pi * max(when - self.began, 0) / self._seconds
        place = self._centre + self._radius * complex(math.cos(turn), math.sin(turn))
        x, y = (round(value - self._side / 2) for value in (place.real, place.imag))
        return x, y, self._side, self._side

    def frame(self, when):
        x, y, width, height = self.box(when)
        frame = self._background.copy()
        frame[y : y + height, x : x + width] = self._tile
        return frame

    def age(self, box, now):
        """Seconds since the tile was in that box, if that is under half a circle."""
        x, y, width, height = box
        turn = np.angle(complex(x + width / 2, y + height / 2) - self._centre)
        behind = now - self.began - turn / (2 * math.pi) * self._seconds
        return (behind + self._seconds / 2) % self._seconds - self._seconds / 2


class RtspCamera(Process):
    """MediaMTX with only RTSP over TCP, as seen from behind a NAT. `kill` cuts the power."""

    def __init__(self, scene):
        super().__init__([require_program("mediamtx"), "camera.yml"])
        self._scene, self._port = scene, free_port()
        self.url = f"rtsp://127.0.0.1:{self._port}/camera"
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self._port}",
            "rtspTransports": ["tcp"],
            "paths": {"camera": {}},
        }
        Path(self._folder.name, "camera.yml").write_text(json.dumps(settings))

    def is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
            return True
        return False

    def start(self):
        super().start()
        on_air = threading.Event()
        self._filming = threading.Thread(target=self._film, args=[on_air], daemon=True)
        self._filming.start()
        assert on_air.wait(30), self.output()
        return self

    def kill(self):
        super().kill()
        self._filming.join(30)

    def _film(self, on_air):
        """Until the server goes."""
        width, height = self._scene.size
        encoding = {"preset": "ultrafast", "tune": "zerolatency", "g": str(FPS), "threads": "1"}
        with (
            suppress(OSError, av.FFmpegError),
            av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
        ):
            stream = output.add_stream("h264", FPS, encoding, width=width, height=height)
            began, number = time.monotonic(), -1
            while self.process.poll() is None:
                number = max(number + 1, int((time.monotonic() - began) * FPS))
                time.sleep(max(began + number / FPS - time.monotonic(), 0))
                frame = av.VideoFrame.from_ndarray(self._scene.frame(time.time()), format="bgr24")
                frame.pts, frame.time_base = number, Fraction(1, FPS)
                output.mux(stream.encode(frame))
                on_air.set()


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # a reader hangs up once it has the first bytes
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def serving_folder(folder):
    return serving(functools.partial(QuietHandler, directory=folder))


def mjpeg_camera(parts, boundary="x"):
    """Sends what `parts()` yields to each client, and then hangs up."""

    class Camera(QuietHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", f"multipart/x-mixed-replace; boundary={boundary}")
            self.end_headers()
            for part in parts():
                self.wfile.write(part)

    return serving(Camera)
