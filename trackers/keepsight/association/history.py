"""The last second or so of a scene, kept so that late detections can be brought up to date."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight.geometry import Size
from keepsight.native.arrays import Pixels
from keepsight.pose import Pose

PICTURE_BYTES = 320 * 240
"""The most that is kept of a frame's pixels."""

_STEPS = np.linspace(-0.25, 0.25, 3)  # in boxes: the middle of a box is seldom background
_POINTS = np.array([(x * 0.7, y) for x in _STEPS for y in _STEPS])
_FLOW_WINDOW = 7, 7
_FLOW_LEVELS = 2

Picture = NDArray[np.uint8]


class Moment(NamedTuple):
    seq: int
    size: Size
    poses: dict[str, Pose]
    """Of the targets that were in sight."""
    picture: Picture | None
    """Small and grey."""


class History(deque[Moment]):
    def keep(self, moment: Moment, frames: int) -> None:
        """Add the latest frame, and forget those more than `frames` before it."""
        self.append(moment)
        while self[0].seq < moment.seq - frames:
            self.popleft()

    def since(self, seq: int) -> list[Moment]:
        """From the nearest frame to `seq`, which may itself have been skipped."""
        nearest = min(range(len(self)), key=lambda index: abs(self[index].seq - seq))
        return list(self)[nearest:]


def picture_size(frame: Size) -> Size:
    step = _step(frame)
    return Size(max(frame.width // step, 1), max(frame.height // step, 1))


def picture_of(pixels: Pixels) -> Picture:
    """Every so many pixels of the green channel, which is the same in every order of colours.

    Filtering them would take several times as long, and carries boxes no better.
    """
    rows, columns, _ = pixels.shape
    step, (width, height) = _step(Size(columns, rows)), picture_size(Size(columns, rows))
    picture: Picture = pixels[: height * step : step, : width * step : step, 1]
    return picture.copy()


def _step(frame: Size) -> int:
    return math.ceil(max(math.sqrt(math.prod(frame) / PICTURE_BYTES), max(frame) / PICTURE_BYTES))


def carry(poses: Sequence[Pose], moments: Sequence[Moment]) -> list[Pose]:
    """Move boxes from the first moment to the last, by the median optical flow inside each."""
    import cv2  # not worth its import time without a detector

    if not poses:
        return []
    frame, boxes = moments[-1].size, np.array(poses)
    scale = 1 / _step(frame)
    centres, spread = boxes[:, :2] * scale, boxes[:, None, 2:4] * scale * _POINTS
    pictures = [each.picture for each in moments if each.picture is not None and each.size == frame]
    for before, after in pairwise(pictures):
        points = (centres[:, None] + spread).astype(np.float32).reshape(-1, 2)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            before, after, points, points.copy(), winSize=_FLOW_WINDOW, maxLevel=_FLOW_LEVELS
        )
        flow = np.where(found, moved - points, np.nan).reshape(spread.shape)
        flow[np.isnan(flow).all(axis=(1, 2))] = 0  # a box with no texture stays where it is
        centres += _median(flow)
    return [
        Pose(x, y, *pose[2:])
        for (x, y), pose in zip((centres / scale).tolist(), poses, strict=True)
    ]


def _median(flow: NDArray[np.float32]) -> NDArray[np.float32]:
    """Over each box's points, without the NaNs. `np.nanmedian` takes many times as long."""
    ordered, count = np.sort(flow, axis=1), np.isfinite(flow[:, :, 0]).sum(axis=1)
    boxes = np.arange(len(flow))
    median: NDArray[np.float32] = (
        ordered[boxes, (count - 1) // 2] + ordered[boxes, count // 2]
    ) / 2
    return median
