"""Compressive features of a descriptor: the same rectangles of cells in each of its channels."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.features.feature_map import DESCRIPTOR_SIZE, GRID
from keepsight.methods.fssl_ct.features import HEIGHT, LEFT, TOP, WEIGHT, WIDTH, extent
from keepsight.native.arrays import Floats1, Floats3, Ints1
from keepsight.native.jit import entry, kernel
from keepsight.native.simd import LANES, load, splat, store


class Projection(NamedTuple):
    """The features as a sparse matrix over cells, applied to each channel alike."""

    ends: Ints1
    """Where each row's entries stop."""
    cells: Ints1
    values: Floats1


@entry
def project(pool: Floats3, taper: Floats1) -> Projection:
    """Lay the pool's rectangles on the cells, scaled so that a cell counts as much as its taper."""
    matrix = np.zeros((len(pool), GRID * GRID), np.float32)
    for feature in range(len(pool)):
        for rectangle in pool[feature]:
            left, right = extent(rectangle[LEFT], rectangle[WIDTH], GRID)
            top, bottom = extent(rectangle[TOP], rectangle[HEIGHT], GRID)
            value = rectangle[WEIGHT] / math.sqrt((right - left) * (bottom - top))
            for y in range(top, bottom):
                for x in range(left, right):
                    matrix[feature, y * GRID + x] += value
    use = np.zeros(GRID * GRID, np.float32)
    for row in matrix:
        for cell in range(len(row)):
            use[cell] += row[cell] ** 2
    ends, count = np.empty(len(pool), np.int32), 0
    cells, values = np.empty(matrix.size, np.int32), np.empty(matrix.size, np.float32)
    for feature, row in enumerate(matrix):
        for cell in range(len(row)):
            if row[cell] != 0:
                cells[count], values[count] = (
                    cell,
                    row[cell] * taper[cell] / math.sqrt(use[cell] + 1e-6),
                )
                count += 1
        ends[feature] = count
    return Projection(ends, cells[:count].copy(), values[:count].copy())


@kernel
def measure(projection: Projection, descriptor: Floats1) -> Floats1:
    """Equation 1: the value of every feature in every channel."""
    ends, cells, values = projection
    features, start = np.empty(len(ends) * LANES, np.float32), 0
    for row in range(len(ends)):
        summed = splat(0.0)
        for i in range(start, ends[row]):
            summed += values[np.uint64(i)] * load(descriptor, cells[np.uint64(i)] * LANES)
        store(features, row * LANES, summed)
        start = ends[row]
    return features


@kernel
def fold(projection: Projection, weights: Floats1, gains: Floats1) -> Floats1:
    """The filter over cells whose response is Σ weight·gain·feature."""
    ends, cells, values = projection
    folded, start = np.zeros(DESCRIPTOR_SIZE, np.float32), 0
    for row in range(len(ends)):
        weight = load(weights, row * LANES) * load(gains, row * LANES)
        for i in range(start, ends[row]):
            at = cells[np.uint64(i)] * LANES
            store(folded, at, load(folded, at) + values[np.uint64(i)] * weight)
        start = ends[row]
    return folded
