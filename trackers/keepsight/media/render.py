"""Boxes drawn on frames, and H.264 video that a browser plays."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from keepsight.errors import KeepsightError
from keepsight.media.sources import Frame
from keepsight.result import Result, Status

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_TRACKING_BGR = [(90, 220, 60), (255, 200, 60), (255, 130, 230), (255, 255, 255)]
_STATUS_BGR = {Status.OCCLUDED: (0, 190, 255), Status.LOST: (70, 70, 255)}
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M, the matrix that its conversion from BGR uses


def draw(frame: Frame, results: Mapping[str, Result]) -> Frame:
    """A BGR copy of the frame with each result's box, labelled with its key."""
    canvas = np.empty((*frame.shape[:2], 3), np.uint8)
    canvas[:] = np.atleast_3d(frame)[..., :3]
    scale = max(min(canvas.shape[:2]) / 1000, 0.4)
    colours = [
        _STATUS_BGR.get(result.status, _TRACKING_BGR[index % len(_TRACKING_BGR)])
        for index, result in enumerate(results.values())
    ]
    for result, colour in zip(results.values(), colours, strict=True):
        cv2.rectangle(canvas, [round(value) for value in result.box], colour, round(4 * scale))
    for index, (name, result) in enumerate(results.items()):
        x, y, _, height = map(round, result.box)
        state = f"{result.confidence:.2f}" if result.status is Status.TRACKING else result.status
        label = f" {name}: {state} "
        (length, rise), fall = cv2.getTextSize(label, _FONT, scale, 1)
        # Labels alternate above and below, so that two boxes on one object stay legible.
        top = y + height if index % 2 else y - rise - 2 * fall
        top = max(min(top, canvas.shape[0] - rise - 2 * fall), 0)
        left = max(min(x, canvas.shape[1] - length), 0)
        cv2.rectangle(canvas, (left, top, length, rise + 2 * fall), colours[index], cv2.FILLED)
        baseline = (left, top + rise + fall)
        cv2.putText(canvas, label, baseline, _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _CONTAINERS:
        raise KeepsightError(f"cannot write H.264 to {path}; end its name in .mp4, .mov or .mkv")


class VideoWriter:
    """Encodes BGR frames. The file is complete once closed; all frames get the first one's size."""

    def __init__(self, path: Path, fps: float) -> None:
        check_video_name(path)
        path.touch()  # FFmpeg would report an unwritable path only some frames later
        # The index goes first, so that a browser can start before it has the whole file.
        options = {"movflags": "+faststart"}
        self._container = av.open(path.absolute(), "w", _CONTAINERS[path.suffix.lower()], options)
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = self._container.add_stream("h264", rate, {"preset": "veryfast"})
        self._stream.pix_fmt = "yuv420p"
        self._stream.codec_context.colorspace = _BT601
        self._stream.thread_type = "AUTO"
        self._converter = VideoReformatter()
        self._started = False

    def write(self, frame: Frame) -> None:
        height, width = frame.shape[:2]
        if height % 2 or width % 2:  # 4:2:0 needs even sides
            frame = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if not self._started:
            self._stream.height, self._stream.width = frame.shape[:2]
            self._container.start_encoding()
            self._started = True
        picture = self._converter.reformat(
            av.VideoFrame.from_ndarray(frame, format="bgr24"),
            self._stream.width,
            self._stream.height,
            "yuv420p",
            threads=1,
        )
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        with self._container:
            if self._started:  # FFmpeg crashes if given packets after its header failed to write
                self._container.mux(self._stream.encode(None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
