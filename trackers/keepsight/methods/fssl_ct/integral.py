"""Reads compressive features from an integral image of grey pixels.

A box is named by its place: the flat index of its top left corner in the integral image.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64
from numpy.lib.stride_tricks import as_strided

from keepsight.methods.fssl_ct.features import HEIGHT, LEFT, RECTANGLES, TOP, WEIGHT, WIDTH, extent
from keepsight.native.arrays import Floats1, Floats2, Floats3, Ints1, Ints3, Pixels, Words1
from keepsight.native.jit import inlined, kernel
from keepsight.native.simd import LANES, load, splat, store


class Reader(NamedTuple):
    integral: Floats1
    stride: int
    corners: Ints3
    """features × rectangles × 4: offsets from a box's place."""
    weights: Floats2


@kernel
def integrate_grey(pixels: Pixels, left: int, top: int, width: int, height: int) -> Floats2:
    """Edges repeat. Grey is less 128, which keeps sums small enough for float32."""
    integral = np.empty((height + 2, width + 1), np.float32)  # the last row pads vector reads
    for x in range(width + 1):
        integral[0, x] = integral[height + 1, x] = 0
    grey = np.empty(width, np.int32)
    start = min(max(-left, 0), width - 1)
    stop = max(min(pixels.shape[1] - left, width), start + 1)
    first = min(max(left + start, 0), pixels.shape[1] - 1)
    for y in range(height):
        row = pixels[min(max(top + y, 0), pixels.shape[0] - 1), first:]
        if row.strides[0] == 3 and row.strides[1] == 1:  # with constant strides it vectorises
            _to_grey(as_strided(row, (len(row), 3), (3, 1)), grey[start:stop])
        else:
            _to_grey(row, grey[start:stop])
        for x in range(start):
            grey[x] = grey[start]
        for x in range(stop, width):
            grey[x] = grey[stop - 1]
        running = 0
        for x in range(width):
            running += grey[x]
            grey[x] = running
        integral[y + 1, 0] = 0
        above, line = integral[y, 1:], integral[y + 1, 1:]
        for x in range(width):
            line[x] = above[x] + float32(grey[x])
    return integral


@inlined
def _to_grey(row: Pixels, grey: Ints1) -> None:
    for x in range(len(grey)):
        weighted = int32(29 * row[x, 0]) + int32(150 * row[x, 1]) + int32(77 * row[x, 2])
        grey[x] = (int32(weighted) >> 8) - 128


@kernel
def make_reader(integral: Floats2, pool: Floats3, width: int, height: int) -> Reader:
    """Features are divided by their area, so they are in grey levels at any size of box."""
    stride = integral.shape[1]
    corners = np.empty((len(pool), RECTANGLES, 4), np.int32)
    weights = np.empty((len(pool), RECTANGLES), np.float32)
    for f in range(len(pool)):
        area = 1e-6
        for r in range(RECTANGLES):
            left, right = extent(pool[f, r, LEFT], pool[f, r, WIDTH], width)
            top, bottom = extent(pool[f, r, TOP], pool[f, r, HEIGHT], height)
            corners[f, r, 0], corners[f, r, 1] = top * stride + left, top * stride + right
            corners[f, r, 2], corners[f, r, 3] = bottom * stride + left, bottom * stride + right
            area += (right - left) * (bottom - top) * abs(pool[f, r, WEIGHT])
        for r in range(RECTANGLES):
            weights[f, r] = pool[f, r, WEIGHT] / area
    return Reader(integral.reshape(-1), stride, corners, weights)


@kernel
def read(reader: Reader, wanted: Floats1, places: Words1) -> Floats2:
    """Equation 1: features × places, for the features whose `wanted` is not 0."""
    count = len(places)
    values = np.zeros((len(wanted), count + LANES), np.float32)
    row_starts, rows = np.zeros(count, np.int32), 1
    for i in range(1, count):
        if places[i] != places[i - 1] + 1 or i - row_starts[rows - 1] == LANES:
            row_starts[rows] = i
            rows += 1
    for f in range(len(wanted)):
        if wanted[f] and 3 * rows < count:
            _read_rows(reader, f, places, row_starts[:rows], values[f])
        elif wanted[f]:
            _read_scattered(reader, f, places, values[f])
    return values


@inlined
def _read_rows(reader: Reader, f: int, places: Words1, row_starts: Ints1, values: Floats1) -> None:
    """Places side by side are read as one vector, whose spare lanes the next row overwrites."""
    integral, _, corners, weights = reader
    for row in range(len(row_starts)):
        at, summed = int(places[row_starts[row]]), splat(0.0)
        for r in range(RECTANGLES):
            if weights[f, r]:
                a, b = load(integral, at + corners[f, r, 0]), load(integral, at + corners[f, r, 1])
                c, d = load(integral, at + corners[f, r, 2]), load(integral, at + corners[f, r, 3])
                summed += ((d - c) - (b - a)) * weights[f, r]
        store(values, row_starts[row], summed)


@inlined
def _read_scattered(reader: Reader, f: int, places: Words1, values: Floats1) -> None:
    integral, _, corners, weights = reader
    for r in range(RECTANGLES):
        weight = weights[f, r]
        a, b = uint64(corners[f, r, 0]), uint64(corners[f, r, 1])
        c, d = uint64(corners[f, r, 2]), uint64(corners[f, r, 3])
        for i in range(len(places) if weight else 0):
            at = uint64(places[i])
            upper, lower = integral[at + b] - integral[at + a], integral[at + d] - integral[at + c]
            values[i] += weight * (lower - upper)
