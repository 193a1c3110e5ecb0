"""What a careful user would write instead of Keepsight: FastAPI around an OpenCV tracker.

Compression is off, OpenCV has one thread, and each frame is decoded and tracked on a worker thread.
It speaks enough of Keepsight's protocol for `keepsight load --tracker nanotrack` (or `csrt`).
`/echo` is the floor for any FastAPI stream: a thread hop and no work.

    python -m benchmarks.service.baseline --port 8001 --nanotrack WEIGHTS_DIR
"""

import argparse
import asyncio
import secrets
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
import uvicorn
from fastapi import FastAPI, Request, WebSocket

from benchmarks.peers import nanotrack
from keepsight_service.protocol import unpack

app = FastAPI()
trackers = {}


def create(name):
    return cv2.TrackerCSRT.create() if name == "csrt" else nanotrack(app.state.weights)


def decode(payload):
    return cv2.imdecode(np.frombuffer(payload, np.uint8), cv2.IMREAD_COLOR)


def describe(seq, frame, box, found, times):
    received, began, decoded, tracked = (1000 * time for time in times)
    box = dict(zip(("x", "y", "width", "height"), box, strict=True))
    status = "tracking" if found else "lost"
    return {
        "seq": seq,
        "timestamp": None,
        "targets": [
            {"id": "0", "box": box, "angle": 0, "confidence": int(found), "status": status}
        ],
        "window": {"x": 0, "y": 0, "width": frame.shape[1], "height": frame.shape[0]},
        "timing": {
            "queue_ms": began - received,
            "decode_ms": decoded - began,
            "track_ms": tracked - decoded,
            "total_ms": tracked - received,
        },
    }


def start(name, message):
    header, payload = unpack(message)
    frame, box = decode(payload), [round(value) for value in header.set["0"]]
    session_id = secrets.token_hex()
    trackers[session_id] = create(name)
    trackers[session_id].init(frame, box)
    session = {"id": session_id, "tracker": name, "preset": "", "seed": 0, "params": {}}
    session |= {"width": frame.shape[1], "height": frame.shape[0], "max_message_bytes": 2**24}
    return session | describe(0, frame, box, True, [0] * 4)


def step(tracker, message, received):
    began = perf_counter()
    header, payload = unpack(message)
    frame = decode(payload)
    decoded = perf_counter()
    found, box = tracker.update(frame)
    times = (received, began, decoded, perf_counter())
    return {"type": "result", "dropped": []} | describe(header.seq or 0, frame, box, found, times)


@app.post("/v1/sessions", status_code=201)
async def open_session(request: Request, tracker: str):
    return await asyncio.to_thread(start, tracker, await request.body())


@app.delete("/v1/sessions/{session_id}", status_code=204)
async def close_session(session_id: str):
    del trackers[session_id]


@app.websocket("/v1/sessions/{session_id}/stream")
async def stream(websocket: WebSocket, session_id: str):
    tracker = trackers[session_id]
    await websocket.accept()
    async for message in websocket.iter_bytes():
        result = await asyncio.to_thread(step, tracker, message, perf_counter())
        await websocket.send_json(result)


@app.websocket("/echo")
async def echo(websocket: WebSocket, whole: bool = False):
    """Answers with the message's length or, if `whole`, with the message."""
    await websocket.accept()
    async for message in websocket.iter_bytes():
        length = await asyncio.to_thread(len, message)
        await websocket.send_bytes(message if whole else b"%d" % length)


@app.get("/readyz")
async def ready():
    return {}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8001)
    parser.add_argument("--nanotrack", type=Path, help="the folder of NanoTrack v2's ONNX files")
    arguments = parser.parse_args()
    app.state.weights = arguments.nanotrack
    cv2.setNumThreads(1)
    uvicorn.run(app, port=arguments.port, ws_per_message_deflate=False, log_level="warning")
