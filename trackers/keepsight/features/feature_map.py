"""A search window made ready for matching, and how to read a box's features from it."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from keepsight.features.grids import overlay
from keepsight.features.sampling import interpolate, within
from keepsight.features.search_crop import CELLS, SearchCrop, in_nodes
from keepsight.native.arrays import Floats1, Floats2, Floats3
from keepsight.native.jit import inlined, kernel
from keepsight.native.simd import LANES, load, splat, store, total
from keepsight.pose import Pose

GRID = 10
"""Cells across a descriptor: the target, and one more on each side for its outline."""
SQUARE = (GRID, GRID)
DESCRIPTOR_SIZE = GRID * GRID * LANES

SURROUND_WEIGHT = 0.3  # how much foreground around a box counts against it
SURROUND_BAND = 0.3  # in boxes, on each side


class FeatureMap(NamedTuple):
    crop: SearchCrop
    channels: Floats3
    """The features of each node, with each channel's mean removed. They are 0 beyond the frame."""
    foreground: Floats2
    """An integral image of how likely each node is to be the target, by colour and movement."""


@kernel
def sample_cells(
    feature_map: FeatureMap, pose: Pose, shape: tuple[int, int], cells: Floats1
) -> None:
    """Fill `cells` with the channels of a grid of cells, centred on `pose`. Edges repeat."""
    channels, (rows, columns) = feature_map.channels, shape
    height, width, _ = channels.shape
    area = pose.enlarged(columns / CELLS, rows / CELLS)
    grid = overlay(area, (rows, columns), feature_map.crop.region, (height, width))
    last_x, last_y = float32(width - 1.01), float32(height - 1.01)
    for row in range(rows):
        start_x, start_y = (
            float32(grid.x + row * grid.x_per_row),
            float32(grid.y + row * grid.y_per_row),
        )
        for column in range(columns):
            x = within(start_x + float32(column) * float32(grid.x_per_column), last_x)
            y = within(start_y + float32(column) * float32(grid.y_per_column), last_y)
            right, at = x - float32(int(x)), (int(y) * width + int(x)) * LANES
            upper, lower = load(channels, at), load(channels, at + width * LANES)
            upper += (load(channels, at + LANES) - upper) * right
            lower += (load(channels, at + (width + 1) * LANES) - lower) * right
            blended = upper + (lower - upper) * (y - float32(int(y)))
            store(cells, (row * columns + column) * LANES, blended)


@kernel
def standardise(cells: Floats1, taper: Floats1, length: float) -> None:
    """Remove each channel's mean, weigh each cell by `taper`, and scale to `length`."""
    mean, weight = splat(0.0), float32(0)
    for i in range(len(taper)):
        mean += load(cells, i * LANES) * (taper[i] * taper[i])
        weight += taper[i] * taper[i]
    mean *= 1 / weight
    squares = splat(0.0)
    for i in range(len(taper)):
        cell = (load(cells, i * LANES) - mean) * taper[i]
        store(cells, i * LANES, cell)
        squares += cell * cell
    gain = length / math.sqrt(total(squares) + 1e-3)
    for i in range(0, len(cells), LANES):
        store(cells, i, load(cells, i) * gain)


def gaussian_taper(side: int, sigma: float) -> Floats1:
    """Weights for side × side cells. Their squares are a Gaussian of `sigma` boxes."""
    profile = np.exp(-(((np.arange(side) + 0.5 - side / 2) / CELLS / sigma) ** 2) / 4)
    return np.outer(profile, profile).astype(np.float32).reshape(-1)


@kernel
def integrate(plane: Floats2) -> Floats2:
    integral = np.zeros((plane.shape[0] + 1, plane.shape[1] + 1), np.float32)
    for y in range(plane.shape[0]):
        running = float32(0)
        for x in range(plane.shape[1]):
            running += plane[y, x]
            integral[y + 1, x + 1] = integral[y, x + 1] + running
    return integral


@kernel
def foreground_contrast(integral: Floats2, x: float, y: float, side: float) -> float:
    """How much more like the target a square of nodes is than the band around it."""
    inside, outer = _box_mean(integral, x, y, side, side), side * (1 + 2 * SURROUND_BAND)
    return inside - SURROUND_WEIGHT * _box_mean(integral, x, y, outer, outer)


@kernel
def contrast_grid(integral: Floats2, side: int, step: int, contrasts: Floats2) -> None:
    """Fill `contrasts` with `foreground_contrast` every `step` nodes, to the nearest node.

    The first square starts one step from the corner, as a descriptor's box does.
    """
    rows, columns, band = integral.shape[0] - 1, integral.shape[1] - 1, round(SURROUND_BAND * side)
    for y in range(contrasts.shape[0]):
        top = (y + 1) * step
        upper, lower = max(top - band, 0), min(top + side + band, rows)
        for x in range(contrasts.shape[1]):
            left = (x + 1) * step
            first, last = max(left - band, 0), min(left + side + band, columns)
            inside = _box_sum(integral, left, top, left + side, top + side) / float32(side * side)
            around = _box_sum(integral, first, upper, last, lower)
            area = float32((last - first) * (lower - upper))
            contrasts[y, x] = inside - float32(SURROUND_WEIGHT) * around / area


@inlined
def _box_sum(integral: Floats2, left: int, top: int, right: int, bottom: int) -> float32:
    x, y, other_x, other_y = uint64(left), uint64(top), uint64(right), uint64(bottom)
    lower = integral[other_y, other_x] - integral[other_y, x]
    return float32(lower - integral[y, other_x] + integral[y, x])


@kernel
def foreground_fit(feature_map: FeatureMap, pose: Pose) -> float:
    """Foreground inside the box less that in a band around it; highest at the target's size."""
    x, y, width, height = in_nodes(feature_map.crop, pose)
    inside = _box_mean(feature_map.foreground, x, y, width, height)
    return 2 * (inside - _box_mean(feature_map.foreground, x, y, width * 2**0.5, height * 2**0.5))


@inlined
def _box_mean(integral: Floats2, x: float, y: float, width: float, height: float) -> float:
    last_x, last_y = float32(integral.shape[1] - 1.01), float32(integral.shape[0] - 1.01)
    left, right = within(float32(x - width / 2), last_x), within(float32(x + width / 2), last_x)
    top, bottom = within(float32(y - height / 2), last_y), within(float32(y + height / 2), last_y)
    lower = interpolate(integral, right, bottom) - interpolate(integral, left, bottom)
    upper = interpolate(integral, right, top) - interpolate(integral, left, top)
    return float((lower - upper) / max((right - left) * (bottom - top), float32(1)))
