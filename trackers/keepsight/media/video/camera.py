"""A camera that is attached to this machine."""

import itertools
from functools import partial
from typing import cast

import cv2
import numpy as np

from keepsight.frames import Frame
from keepsight.media.base import Source, SourceDownError, TimedFrame, TimedFrames


class Camera(Source):
    live = True

    def __init__(self, index: int) -> None:
        super().__init__(f"camera {index}", [])
        self._index = index

    def frames(self, start: int = 0) -> TimedFrames:
        capture = cv2.VideoCapture(self._index)
        try:
            if not capture.isOpened():
                raise SourceDownError(f"cannot open {self.name}; is it connected, and not in use?")
            if (fps := capture.get(cv2.CAP_PROP_FPS)) > 0:
                self.fps = fps
            for number in itertools.count():
                arrived, pixels = capture.read()
                if not arrived:
                    raise SourceDownError(f"{self.name} stopped sending frames")
                if number >= start:
                    read = partial(np.asarray, cast(Frame, pixels))
                    yield TimedFrame(number, number / self.fps, 1 / self.fps, read)
        finally:
            capture.release()
