"""Warps candidates to 32 × 32 grey patches."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from keepsight.features.grids import overlay
from keepsight.features.sampling import bilinear, byte, resample, within
from keepsight.methods.sparse_pf.coding import PATCH, RMS
from keepsight.native.arrays import Floats1, Floats2, Pixels, Words1
from keepsight.native.jit import inlined, kernel, subroutine
from keepsight.pose import Pose

_SIDE = 32
_DENSITY = 40  # samples across a target that has as many pixels
_MOST_SAMPLES = 192
_COLUMNS = np.tile(np.arange(_SIDE, dtype=float32), _SIDE)
_ROWS = np.repeat(np.arange(_SIDE, dtype=float32), _SIDE)


class GreyWindow(NamedTuple):
    region: Pose
    shape: tuple[int, int]
    quads: Words1
    """Each word holds a square of four samples, so that interpolating takes one read."""
    taps: Words1
    blend: Floats2


@subroutine
def grey_window(pixels: Pixels, region: Pose, target: Pose) -> GreyWindow:
    rows, columns = _samples(region.height, target.height), _samples(region.width, target.width)
    planes = resample(pixels, (1.0, 1.0), region, rows, columns).reshape(3, -1)
    grey, quads = np.zeros((rows + 2) * columns, np.uint32), np.empty(rows * columns, np.uint32)
    for i in range(len(quads)):
        level = (
            float32(29) * planes[0, i] + float32(150) * planes[1, i] + float32(76) * planes[2, i]
        )
        grey[i] = int32(level + float32(0.5))
    below = grey[columns:]
    for i in range(len(quads)):
        quads[i] = grey[i] | grey[i + 1] << 8 | below[i] << 16 | below[i + 1] << 24
    taps, blend = np.empty(PATCH, np.uint32), np.empty((2, PATCH), np.float32)
    return GreyWindow(region, (rows, columns), quads, taps, blend)


@kernel
def _samples(span: float, target_span: float) -> int:
    return min(int(span * min(_DENSITY / target_span, 1.0)) + 2, _MOST_SAMPLES)


@subroutine
def warp_patch(window: GreyWindow, pose: Pose, patch: Floats1) -> None:
    """Fill `patch`, with mean 0. It takes separate loops so that all but the reads vectorise."""
    region, (rows, columns), quads, taps, blend = window
    grid = overlay(pose, (_SIDE, _SIDE), region, (rows, columns))
    for i in range(PATCH):
        x = _coordinate(i, grid.x, grid.x_per_column, grid.x_per_row, columns)
        y = _coordinate(i, grid.y, grid.y_per_column, grid.y_per_row, rows)
        left, top = np.floor(x), np.floor(y)
        blend[0, i], blend[1, i] = x - left, y - top
        taps[i] = int32(top * float32(columns) + left)
    for i in range(0, PATCH, 4):  # four reads before any write, as the arrays might overlap
        found = quads[taps[i]], quads[taps[i + 1]], quads[taps[i + 2]], quads[taps[i + 3]]
        taps[i], taps[i + 1], taps[i + 2], taps[i + 3] = found
    summed = squares = float32(0)
    for i in range(PATCH):
        quad = taps[i]
        a, b, c, d = byte(quad, 0), byte(quad, 1), byte(quad, 2), byte(quad, 3)
        level = bilinear(a, b, c, d, blend[0, i], blend[1, i]) - float32(128)
        patch[i] = level
        summed += level
        squares += level * level
    mean = summed / float32(PATCH)
    gain = float32(RMS / math.sqrt(max(float(squares / PATCH - mean * mean), 0.0) + 1))
    for i in range(PATCH):
        patch[i] = (patch[i] - mean) * gain


@inlined
def _coordinate(i: int, start: float, per_column: float, per_row: float, size: int) -> float32:
    at = float32(start) + _COLUMNS[i] * float32(per_column) + _ROWS[i] * float32(per_row)
    return within(at, float32(size - 1))
