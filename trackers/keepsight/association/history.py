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

_STEPS = np.linspace(-0.25, 0.25, 3)  # in box sizes from the centre, which is seldom background
_POINTS = np.array([(x * 0.7, y) for x in _STEPS for y in _STEPS])
_FLOW_WINDOW = 7, 7
_FLOW_LEVELS = 2

Picture = NDArray[np.uint8]


class PastFrame(NamedTuple):
    seq: int
    size: Size
    poses: dict[str, Pose]
    """Of the tracks that were in sight, by id."""
    picture: Picture | None
    """A small grey copy, for optical flow. None while no detections are expected."""


class History(deque[PastFrame]):
    """Oldest first. The last is the current frame."""

    def keep(self, latest: PastFrame, frames: int) -> None:
        """Add a frame, and forget those more than `frames` before it."""
        self.append(latest)
        while self[0].seq < latest.seq - frames:
            self.popleft()

    def last_gap(self) -> int:
        """How many frames the current one is after the one before, or 1 if that is forgotten."""
        return self[-1].seq - self[-2].seq if len(self) > 1 else 1

    def since(self, seq: int) -> list[PastFrame]:
        """The frames from `seq` on, or from the nearest to it if that one was skipped."""
        nearest = min(range(len(self)), key=lambda index: abs(self[index].seq - seq))
        return list(self)[nearest:]


def picture_size(frame: Size) -> Size:
    step = _step(frame)
    return Size(max(frame.width // step, 1), max(frame.height // step, 1))


def picture_scale(frame: Size) -> float:
    return 1 / _step(frame)


def picture_of(pixels: Pixels) -> Picture:
    """Every so many pixels of the green channel, which is in the same place in RGB and BGR.

    Filtering them would take several times as long, and carries boxes no better.
    """
    rows, columns, _ = pixels.shape
    step, (width, height) = _step(Size(columns, rows)), picture_size(Size(columns, rows))
    picture: Picture = pixels[: height * step : step, : width * step : step, 1]
    return picture.copy()


def _step(frame: Size) -> int:
    return math.ceil(max(math.sqrt(math.prod(frame) / PICTURE_BYTES), max(frame) / PICTURE_BYTES))


def carry(poses: Sequence[Pose], frames: Sequence[PastFrame]) -> list[Pose]:
    """Move boxes from the first frame to the last, by the median optical flow inside each."""
    if not poses:
        return []
    size, boxes = frames[-1].size, np.array(poses)
    scale = picture_scale(size)
    centres, spread = boxes[:, :2] * scale, boxes[:, None, 2:4] * scale * _POINTS
    pictures = [each.picture for each in frames if each.picture is not None and each.size == size]
    for before, after in pairwise(pictures):
        points = (centres[:, None] + spread).reshape(-1, 2)
        flow = flow_between(before, after, points).reshape(spread.shape)
        flow[np.isnan(flow).all(axis=(1, 2))] = 0  # a box with no texture stays where it is
        centres += _median(flow)
    return [
        Pose(x, y, *pose[2:])
        for (x, y), pose in zip((centres / scale).tolist(), poses, strict=True)
    ]


def flow_between(
    before: Picture, after: Picture, points: NDArray[np.float64]
) -> NDArray[np.float32]:
    """How far each point has moved, by Lucas and Kanade's method. NaN where there is no texture."""
    import cv2  # not worth its import time without a detector

    start = points.astype(np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, start, start.copy(), winSize=_FLOW_WINDOW, maxLevel=_FLOW_LEVELS
    )
    return np.where(found, moved - start, np.nan).astype(np.float32)


def _median(flow: NDArray[np.float32]) -> NDArray[np.float32]:
    """Over each box's points, without the NaNs. `np.nanmedian` takes many times as long."""
    ordered, count = np.sort(flow, axis=1), np.isfinite(flow[:, :, 0]).sum(axis=1)
    boxes = np.arange(len(flow))
    median: NDArray[np.float32] = (
        ordered[boxes, (count - 1) // 2] + ordered[boxes, count // 2]
    ) / 2
    return median
