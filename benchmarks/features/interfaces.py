"""Each takes a workload through one interface, and returns milliseconds a frame after the first."""

import asyncio
import base64
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.harness import box_text, decode, timed
from benchmarks.service.servers import STREAM_DEPTH, exchange, keepsight_command, open_socket
from keepsight import MultiTracker
from keepsight.media.output import VideoWriter
from keepsight_service.client import AsyncClient, Client, Frame
from keepsight_service.protocol import Header, pack, parse_message
from tests.support.programs import require_program

LOAD_PICTURES = """async (jpegs) => {
  window.pictures?.forEach((picture) => picture.close());
  const bytes = jpegs.map((text) => Uint8Array.fromBase64(text));
  window.pictures = await Promise.all(bytes.map((each) => createImageBitmap(new Blob([each]))));
}"""
TRACK_PICTURES = """async ({ boxes, runs }) => {
  const { Session } = await import("/page/keepsight.js");
  const session = await Session.open(pictures[0], boxes, { detections: runs[0] });
  const began = performance.now();
  for (let seq = 1; seq < pictures.length; seq++) {
    await session.update(pictures[seq], { detections: runs[seq] });
  }
  const ms = performance.now() - began;
  await session.close();
  return ms / (pictures.length - 1);
}"""


def library(work, read=np.asarray, images=None):
    images, tracker = images or work.frames, MultiTracker()
    tracker.update(read(images[0]), set=work.named_boxes, detections=work.detections.get(0))
    return _each_ms(work, images, lambda each, found: tracker.update(read(each), detections=found))


def library_from_jpegs(work):
    return library(work, decode, work.jpegs)


def http(work, server):
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        request = partial(_session_request, connection)
        path = "/" + parse_message(request("POST", "", _opening(work))).id
        ms = _each_ms(
            work, work.jpegs, lambda *frame: request("POST", f"{path}/frames", _message(*frame))
        )
        request("DELETE", path)
        return ms


def websocket(work, server):
    def send(*frame):
        reply = exchange(socket, _message(*frame))
        assert b'"targets"' in reply, reply

    with open_socket(server, "/v1/stream") as socket:
        exchange(socket, _opening(work))
        return _each_ms(work, work.jpegs, send)


def client_update(work, server, encoding):
    with Client(server.url, encoding=encoding) as client, _open(client, work) as session:
        return _each_ms(
            work, work.frames, lambda frame, found: session.update(frame, detections=found)
        )


def client_stream(work, server):
    with Client(server.url, encoding="jpeg") as client, _open(client, work) as session:
        ms, results = timed(list, session.stream(_frames(work), depth=STREAM_DEPTH))
        return ms / len(results)


def async_client_stream(work, server):
    async def stream():
        client = AsyncClient(server.url, encoding="jpeg")
        async with client, await _open(client, work) as session:
            began = time.perf_counter()
            results = [each async for each in session.stream(_frames(work), depth=STREAM_DEPTH)]
            return 1000 * (time.perf_counter() - began) / len(results)

    return asyncio.run(stream())


@contextmanager
def javascript(work, server):
    """Gives the measure. The frames are ImageBitmaps in Chromium."""
    runs = {
        str(seq): {"boxes": list(map(list, each.boxes)), "seq": each.seq}
        for seq, each in work.detections.items()
    }
    given = {"boxes": list(map(list, work.boxes)), "runs": runs}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=require_program("chromium")).new_page()
        page.goto(f"{server.url}/healthz")
        page.evaluate(LOAD_PICTURES, [base64.b64encode(each).decode() for each in work.jpegs])
        yield lambda: page.evaluate(TRACK_PICTURES, given)


@contextmanager
def recorded(work):
    """The workload as an H.264 video, and the options with which `keepsight track` follows it."""
    with tempfile.TemporaryDirectory() as folder:
        video, listed = Path(folder, "video.mp4"), Path(folder, "det.txt")
        with VideoWriter(video, 30) as writer:
            for frame in work.frames:
                writer.write(frame)
        rows = [(seq + 1, -1, *box, 1) for seq, run in work.detections.items() for box in run.boxes]
        np.savetxt(listed, rows, "%g", ",")
        given = [f"--box={box_text(box)}" for box in work.boxes]
        yield video, given or ["--detections", listed]


def library_from_video(work, video):
    capture = cv2.VideoCapture(video)
    return library(work, lambda _: capture.read()[1])


def command(work, video, *options):
    """From the first frame's result to the last's, which leaves out the start of the process."""
    line = [*keepsight_command(), "track", video, "--format", "jsonl", *options]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        times = [time.perf_counter() for _ in process.stdout]
    assert len(times) == len(work.frames)
    return 1000 * (times[-1] - times[0]) / (len(times) - 1)


def _each_ms(work, images, send):
    frames = work.after_first(images)
    return timed(lambda: [send(*frame) for frame in frames])[0] / len(frames)


def _session_request(connection, method, path, body=None):
    connection.request(method, f"/v1/sessions{path}", body)
    response = connection.getresponse()
    reply = response.read()
    assert response.status < 300, reply
    return reply


def _opening(work):
    header = Header(set=work.named_boxes or None, detections=work.detections.get(0))
    return pack(header, work.jpegs[0])


def _message(jpeg, found):
    return pack(Header(detections=found), jpeg) if found else jpeg


def _open(client, work):
    return client.open(work.frames[0], work.named_boxes, detections=work.detections.get(0))


def _frames(work):
    return [Frame(frame, detections=found) for frame, found in work.after_first(work.frames)]
