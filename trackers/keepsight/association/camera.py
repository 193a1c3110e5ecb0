"""The camera's motion between two frames, as one shift for the whole scene."""

import math
from collections.abc import Iterable

import numpy as np

from keepsight.association.history import Picture, flow_between, picture_scale
from keepsight.geometry import Size
from keepsight.pose import Pose

SHRINK = 4  # pixels of a picture for each of the thumbnail in which the shift is measured
AGREEMENT = 0.75  # in a thumbnail's pixels: points that move this much alike move together
QUORUM = 0.25  # the share of all the points that must move together
LEAST_SHIFT = 0.2  # in a thumbnail's pixels: less is noise, or too slow to matter

_GRID = np.array([(x, y) for x in np.linspace(0.1, 0.9, 8) for y in np.linspace(0.1, 0.9, 6)])

Shift = tuple[float, float]
STILL = 0.0, 0.0


def camera_shift(before: Picture, after: Picture, frame: Size, objects: Iterable[Pose]) -> Shift:
    """How far the background has moved, in the frame's pixels; `STILL` if that is not clear.

    It is the median optical flow of a grid of points, without those that are on `objects`.
    """
    import cv2  # not worth its import time without a detector

    if min(after.shape) < 4 * SHRINK:
        return STILL
    points = _GRID * frame
    boxes = np.array(list(objects), float).reshape(-1, 1, 5)
    points = points[~(2 * abs(points - boxes[..., :2]) < boxes[..., 2:4]).all(2).any(0)]
    needed, scale = QUORUM * len(_GRID), picture_scale(frame) / SHRINK
    if len(points) < needed:
        return STILL
    before, after = (
        np.asarray(cv2.resize(each, None, None, 1 / SHRINK, 1 / SHRINK, cv2.INTER_AREA), np.uint8)
        for each in (before, after)
    )
    flow = flow_between(before, after, points * scale)
    flow = flow[np.isfinite(flow[:, 0])]
    if len(flow) < needed:
        return STILL
    shift = np.median(flow, axis=0)
    agreeing = np.count_nonzero(np.hypot(*(flow - shift).T) < AGREEMENT)
    if agreeing < max(needed, len(flow) / 2) or math.hypot(*shift) < LEAST_SHIFT:
        return STILL
    return float(shift[0] / scale), float(shift[1] / scale)
