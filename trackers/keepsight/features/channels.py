"""The hand-made channels of a feature map, at each node of a window.

Channels 0 to 11 are gradient strength in twelve directions, relative to the local contrast.
Then come brightness, two colour opponents, and foreground.
"""

import math

import numpy as np
from numpy import float32

from keepsight.native.arrays import Floats2, Floats3
from keepsight.native.jit import inlined, kernel
from keepsight.native.simd import LANES, Lanes, larger, load, smaller, splat, store, total

DIRECTIONS = 12
BRIGHTNESS, RED_GREEN, YELLOW_BLUE, FOREGROUND = range(DIRECTIONS, LANES)

_IS_GRADIENT = (np.arange(LANES) < DIRECTIONS).astype(float32)
_COS = (np.cos(np.arange(LANES) * 2 * np.pi / DIRECTIONS) * _IS_GRADIENT).astype(float32)
_SIN = (np.sin(np.arange(LANES) * 2 * np.pi / DIRECTIONS) * _IS_GRADIENT).astype(float32)
_MIN_COSINE = 0.8  # a gradient counts towards the directions within 37° of it
_NOISE = 0.01  # fainter gradients are not stretched to full contrast
_CONTRAST_REACH = 3  # nodes over which the local contrast is taken
_STRONGEST = 0.5  # the cap on a direction's channel, so that one edge cannot dominate
_BRIGHTNESS_GAIN, _COLOUR_GAIN, _FOREGROUND_GAIN = 0.08, 1.6, 1.1  # beside the gradients


@kernel
def compute_channels(planes: Floats3, opponents: Floats3, foreground: Floats2) -> Floats3:
    """rows × columns × 16, smoothed over a cell, with each channel's mean removed."""
    channels = _directions(planes)
    for y in range(channels.shape[0]):
        for x in range(channels.shape[1]):
            channels[y, x, BRIGHTNESS] = opponents[0, y, x]
            channels[y, x, RED_GREEN] = opponents[1, y, x]
            channels[y, x, YELLOW_BLUE] = opponents[2, y, x]
            channels[y, x, FOREGROUND] = foreground[y, x]
    _normalise(channels, _smooth(channels), _gains(opponents[0]))
    return channels


@kernel
def _directions(planes: Floats3) -> Floats3:
    _, rows, columns = planes.shape
    channels = np.empty((rows // 2, columns // 2, LANES), np.float32)
    upper, lower = np.zeros((3, columns), np.float32), np.zeros((3, columns), np.float32)
    for y in range(rows // 2):
        _gradients(planes, 2 * y, upper)
        _gradients(planes, 2 * y + 1, lower)
        for x in range(columns // 2):
            left, right = np.uint64(2 * x), np.uint64(2 * x + 1)
            votes = (
                _vote(upper, left) + _vote(upper, right) + _vote(lower, left) + _vote(lower, right)
            )
            store(channels, (y * (columns // 2) + x) * LANES, votes * (0.25 / (1 - _MIN_COSINE)))
    return channels


@kernel
def _gradients(planes: Floats3, y: int, row: Floats2) -> None:
    """Fill `row` with dx, dy and the threshold for voting, from each sample's steepest plane."""
    above, below = max(y - 1, 0), min(y + 1, planes.shape[1] - 1)
    for x in range(planes.shape[2] - 2):
        best_x = best_y = best = float32(0)
        for plane in range(3):
            dx = planes[plane, y, x + 2] - planes[plane, y, x]
            dy = planes[plane, below, x + 1] - planes[plane, above, x + 1]
            if dx * dx + dy * dy > best:
                best_x, best_y, best = dx, dy, dx * dx + dy * dy
        row[0, x + 1], row[1, x + 1] = best_x, best_y
        row[2, x + 1] = np.sqrt(best) * float32(_MIN_COSINE)


@inlined
def _vote(row: Floats2, x: np.uint64) -> Lanes:
    return larger(load(_COS, 0) * row[0, x] - row[2, x] + load(_SIN, 0) * row[1, x], 0.0)


@kernel
def _smooth(channels: Floats3) -> Floats2:
    """Blur in place by 1-2-1 each way; returns the gradient energy of each node."""
    rows, columns, _ = channels.shape
    stride = columns * LANES
    energy = np.empty((rows, columns), np.float32)
    above, blurred = channels[0].copy(), np.empty((columns, LANES), np.float32)
    for y in range(rows):
        below = min(y + 1, rows - 1) * stride
        for i in range(0, stride, LANES):
            here = load(channels, y * stride + i)
            store(blurred, i, load(above, i) + here + here + load(channels, below + i))
            store(above, i, here)
        left = here = load(blurred, 0)
        for x in range(columns):
            right = load(blurred, min(x + 1, columns - 1) * LANES)
            node = (left + here + here + right) * (1 / 16)
            store(channels, y * stride + x * LANES, node)
            energy[y, x] = total(node * node * load(_IS_GRADIENT, 0))
            left, here = here, right
    return energy


@kernel
def _gains(brightness: Floats2) -> Lanes:
    """Gains for the channels that are not gradients. That of brightness follows the contrast."""
    values = brightness.reshape(-1)
    mean = square = float32(0)
    for i in range(len(values)):
        mean += values[i]
        square += values[i] * values[i]
    variance = max(float(square / len(values) - (mean / len(values)) ** 2), 0.0)
    gains = np.zeros(LANES, np.float32)
    gains[BRIGHTNESS] = _BRIGHTNESS_GAIN / math.sqrt(variance + 1e-3)
    gains[RED_GREEN] = gains[YELLOW_BLUE] = _COLOUR_GAIN
    gains[FOREGROUND] = _FOREGROUND_GAIN
    return load(gains, 0)


@kernel
def _normalise(channels: Floats3, energy: Floats2, gains: Lanes) -> None:
    rows, columns, _ = channels.shape
    reach = _CONTRAST_REACH
    is_gradient = load(_IS_GRADIENT, 0)
    ceiling = is_gradient * _STRONGEST + (1.0 - is_gradient) * 100.0
    around, inverse = np.empty(columns + 2 * reach, np.float32), np.empty(columns, np.float32)
    mean = splat(0.0)
    for y in range(rows):
        above, here, below = energy[max(y - reach, 0)], energy[y], energy[min(y + reach, rows - 1)]
        for x in range(columns):
            around[x + reach] = above[x] + here[x] + here[x] + below[x]
        for x in range(reach):
            around[x], around[columns + reach + x] = around[reach], around[columns + reach - 1]
        for x in range(columns):
            local = around[x] + around[x + reach] + around[x + reach] + around[x + 2 * reach]
            inverse[x] = float32(1) / np.sqrt(local * float32(1 / 16) + float32(_NOISE**2))
        for x in range(columns):
            at = (y * columns + x) * LANES
            node = smaller(load(channels, at) * (is_gradient * inverse[x] + gains), ceiling)
            store(channels, at, node)
            mean += node
    mean *= 1 / (rows * columns)
    for at in range(0, channels.size, LANES):
        store(channels, at, load(channels, at) - mean)
