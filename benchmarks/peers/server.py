"""What a careful user would write instead of Keepsight: FastAPI around OpenCV's NanoTrack v2.

Compression is off, OpenCV has one thread, and each frame is decoded and tracked on a worker thread.
It speaks just enough of Keepsight's protocol for the load generator.
"""

import argparse
import asyncio
import secrets
from pathlib import Path

import cv2
import uvicorn
from fastapi import FastAPI, Request, WebSocket

from benchmarks.harness import decode
from benchmarks.peers.opencv_trackers import nanotrack
from keepsight_service.protocol import unpack

app = FastAPI()
trackers = {}


def describe(seq, frame, box, found):
    """A result, with the fields that the protocol requires. It does not time its stages."""
    box = dict(zip(("x", "y", "width", "height"), box, strict=True))
    status = "tracking" if found else "lost"
    target = {"id": "0", "box": box, "angle": 0, "confidence": int(found), "status": status}
    window = {"x": 0, "y": 0, "width": frame.shape[1], "height": frame.shape[0]}
    timing = dict.fromkeys(("queue_ms", "decode_ms", "track_ms", "total_ms"), 0)
    return {"seq": seq, "timestamp": None, "targets": [target], "window": window, "timing": timing}


def start(name, message):
    header, payload = unpack(message)
    frame, box = decode(payload), [round(value) for value in header.set["0"]]
    session_id = secrets.token_hex()
    trackers[session_id] = nanotrack(app.state.weights)
    trackers[session_id].init(frame, box)
    session = {"id": session_id, "tracker": name, "preset": "", "seed": 0, "params": {}}
    session |= {"width": frame.shape[1], "height": frame.shape[0], "max_message_bytes": 2**24}
    return session | describe(0, frame, box, True)


def step(tracker, message):
    header, payload = unpack(message)
    frame = decode(payload)
    found, box = tracker.update(frame)
    return {"type": "result", "dropped": []} | describe(header.seq or 0, frame, box, found)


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
        await websocket.send_json(await asyncio.to_thread(step, tracker, message))


@app.get("/readyz")
async def ready():
    return {}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("weights", type=Path)
    parser.add_argument("--port", type=int)
    arguments = parser.parse_args()
    app.state.weights = arguments.weights
    cv2.setNumThreads(1)
    uvicorn.run(app, port=arguments.port, ws_per_message_deflate=False, log_level="warning")
