"""The other ways in, each against the cheapest way to do the same work."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from benchmarks.report import against, show
from benchmarks.service.harness import (
    KEEPSIGHT,
    Rounds,
    exchange,
    looping,
    median_over,
    on_one_core,
    open_socket,
    session_request,
    timed,
)
from keepsight.media.output.render import VideoWriter
from keepsight_service.load.clip import Clip
from keepsight_service.protocol import parse_message
from tests.support.programs import free_port
from tests.support.servers import Process, ServerProcess

PLAIN_LOOP = """
import sys, cv2, keepsight
video, tracker = cv2.VideoCapture(sys.argv[1]), keepsight.create()
tracker.init(video.read()[1], map(float, sys.argv[2].split(",")))
while (frame := video.read()[1]) is not None:
    print(tracker.update(frame))
"""


def run_ms(*command):
    return timed(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)[0]


def is_ready(port):
    """Cheap, unlike a new httpx client, so that asking takes no time from the server."""
    with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port)) as http:
        http.request("GET", "/readyz")
        return http.getresponse().status == 200
    return False


def seconds_to_ready(**variables):
    port = free_port()
    process = Process([*KEEPSIGHT, "serve", "--port", str(port)], os.environ | variables)
    process.is_ready = partial(is_ready, port)
    began = time.perf_counter()
    with process:
        return time.perf_counter() - began


def startup(options):
    """From starting a process to /readyz, and to the end of `keepsight --help`."""
    seconds_to_ready()  # fills the cache
    cached = statistics.median(seconds_to_ready() for _ in range(3))
    show("ready, kernels cached", f"{cached:.2f} s", against(cached, at_most=3, unit=" s"))
    helped = statistics.median(run_ms(*KEEPSIGHT, "--help") for _ in range(11)) / 1000
    show("keepsight --help", f"{helped:.3f} s", against(helped, at_most=0.3, unit=" s"))
    if not options.quick:
        with tempfile.TemporaryDirectory() as empty:
            cold = seconds_to_ready(NUMBA_CACHE_DIR=empty)
        show("ready, nothing cached", f"{cold:.1f} s", against(cold, at_most=45, unit=" s"))


def requests(options):
    """Round trips with a 640×480 JPEG: HTTP frames, opening a session, and 20 targets."""
    clip = options.clip()
    box = "box=" + ",".join(map(str, clip.boxes[0]))
    with (
        on_one_core(ServerProcess()) as (server,),
        open_socket(server, f"/v1/stream?{box}") as one,
        open_socket(server, f"/v1/stream?{'&'.join([box] * 20)}") as twenty,
        closing(HTTPConnection("127.0.0.1", server.port)) as http,
    ):
        request = partial(session_request, http)

        def streamed(socket, frames):
            return timed(exchange, socket, next(frames))[0]

        def posted(session_id, frames):
            return timed(request, "POST", f"/{session_id}/frames", next(frames))[0]

        def opened():
            ms, reply = timed(request, "POST", f"?{box}", clip.frames[0])
            request("DELETE", f"/{parse_message(reply).id}")
            return ms

        exchange(one, clip.frames[0])
        exchange(twenty, clip.frames[0])
        session = parse_message(request("POST", f"?{box}", clip.frames[0]))
        measures = {
            "a frame over WebSocket": partial(streamed, one, looping(clip)),
            "a frame over HTTP": partial(posted, session.id, looping(clip)),
            "opening a session": opened,
            "a frame with 20 targets": partial(streamed, twenty, looping(clip)),
        }
        rounds = Rounds(
            options.pick(9, 3),
            {name: partial(median_over, 0.3, each) for name, each in measures.items()},
        )
    for name in measures:
        ratio = rounds.ratio(name, "a frame over WebSocket")
        show(name, f"{rounds.median(name):.2f} ms", f"{ratio:.2f}×")


def commands(options):
    """Whole commands on a 640×480 H.264 video, against a plain loop over OpenCV and the library."""
    frames, truth = options.frames()
    clip, count = Clip(frames, truth[:1]), options.pick(1000, 400)
    order = [clip.index(seq) for seq in range(count)]
    with tempfile.TemporaryDirectory() as folder, ServerProcess() as server:
        video, box = Path(folder, "clip", "video.mp4"), ",".join(map(str, truth[0]))
        video.parent.mkdir()
        with VideoWriter(video, 30) as writer:
            for index in order:
                writer.write(frames[index])
        np.savetxt(video.with_name("groundtruth.txt"), np.array(truth)[order])
        track = (*KEEPSIGHT, "track", video, "--box", box)
        lines = {
            "plain loop": (sys.executable, "-c", PLAIN_LOOP, video, box),
            "keepsight track": track,
            "keepsight track --server": (*track, "--server", server.url),
            "keepsight track --render": (*track, "--render", Path(folder, "out.mp4")),
            "keepsight eval": (*KEEPSIGHT, "eval", video.parent),
        }
        rounds = Rounds(
            options.pick(3, 1), {name: partial(run_ms, *line) for name, line in lines.items()}
        )
    for name in lines:
        ratio = rounds.ratio(name, "plain loop")
        show(f"{name}, {count:,} frames", f"{rounds.median(name) / 1000:.2f} s", f"{ratio:.2f}×")
