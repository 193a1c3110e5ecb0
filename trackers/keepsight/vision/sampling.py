"""Resamples a search window, at a cost that depends on neither the frame's size nor the target's."""

import math

import numpy as np

from keepsight.native.arrays import Floats3, Pixels
from keepsight.native.jit import kernel
from keepsight.vision.pose import Pose

_WEIGHT_BITS = 8


@kernel
def resample(pixels: Pixels, region: Pose, rows: int, columns: int) -> Floats3:
    """A rotated rectangle of `pixels` as 3 planes × rows × columns, from 0 to 1. Edges repeat.

    Interpolation is bilinear. Where a sample spans several pixels its four taps move apart, to
    half that span, which damps aliasing without more reads.
    """
    planes = np.empty((3, rows, columns), np.float32)
    last_row, last_column = pixels.shape[0] - 1, pixels.shape[1] - 1
    step_x, step_y = region.width / columns, region.height / rows
    gap_x, gap_y = max(1, int(step_x / 2 + 0.5)), max(1, int(step_y / 2 + 0.5))
    cos, sin = math.cos(region.angle), math.sin(region.angle)
    # Addresses and weights come first, in a loop that vectorises; the reads cannot.
    taps = np.empty((6, columns), np.uint32)
    one = 1 << _WEIGHT_BITS
    for row in range(rows):
        across, down = (0.5 - columns / 2) * step_x, (row + 0.5 - rows / 2) * step_y
        start_x = np.float32(region.x + across * cos - down * sin - 0.5 - (gap_x - 1) / 2)
        start_y = np.float32(region.y + across * sin + down * cos - 0.5 - (gap_y - 1) / 2)
        for column in range(columns):
            along = np.float32(np.int32(column))
            x = start_x + along * np.float32(step_x * cos)
            y = start_y + along * np.float32(step_x * sin)
            x = min(max(x, np.float32(0)), np.float32(last_column))
            y = min(max(y, np.float32(0)), np.float32(last_row))
            left, top = np.int32(x), np.int32(y)
            taps[0, column], taps[1, column] = left, min(np.int32(left + gap_x), np.int32(last_column))
            taps[2, column], taps[3, column] = top, min(np.int32(top + gap_y), np.int32(last_row))
            rightward = (x - np.float32(left) + np.float32((gap_x - 1) / 2)) * np.float32(one / gap_x)
            downward = (y - np.float32(top) + np.float32((gap_y - 1) / 2)) * np.float32(one / gap_y)
            taps[4, column], taps[5, column] = np.int32(rightward), np.int32(downward)
        for column in range(columns):
            left, right, top, bottom = taps[0, column], taps[1, column], taps[2, column], taps[3, column]
            wx, wy = np.int64(taps[4, column]), np.int64(taps[5, column])
            upper = _packed(pixels, top, left) * (one - wx) + _packed(pixels, top, right) * wx
            lower = _packed(pixels, bottom, left) * (one - wx) + _packed(pixels, bottom, right) * wx
            for plane in range(3):
                a, b = (upper >> (16 * plane)) & 0xFFFF, (lower >> (16 * plane)) & 0xFFFF
                planes[plane, row, column] = np.float32(a * (one - wy) + b * wy) * np.float32(1 / (255 * one * one))
    return planes


@kernel
def _packed(pixels: Pixels, row: int, column: int) -> int:
    return np.int64(pixels[row, column, 0]) | np.int64(pixels[row, column, 1]) << 16 | np.int64(pixels[row, column, 2]) << 32
