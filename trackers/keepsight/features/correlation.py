"""Finds where a filter over cells responds best: on a coarse grid, then between its points."""

from typing import NamedTuple

import numpy as np

from keepsight.features.feature_map import (
    DESCRIPTOR_SIZE,
    GRID,
    SQUARE,
    FeatureMap,
    contrast_grid,
    foreground_contrast,
    sample_cells,
)
from keepsight.features.grids import moved, vertex
from keepsight.features.search_crop import CELLS, in_nodes
from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import kernel, subroutine
from keepsight.native.simd import LANES, load, splat, total
from keepsight.native.vectors import dot
from keepsight.pose import Pose

_FAR = 0.4  # the penalty on distance levels off at the inverse of this


class Priors(NamedTuple):
    """The weights of what is added to the filter's response."""

    foreground: float
    proximity: float


@subroutine
def correlate(cells: Floats1, rows: int, columns: int, weights: Floats1) -> Floats2:
    """The response at each place where a descriptor fits in rows × columns cells.

    Four neighbouring places share each read of a weight, so there must be at least four a row.
    """
    response = np.empty((rows - GRID + 1, columns - GRID + 1), np.float32)
    for y in range(response.shape[0]):
        for block in range(0, response.shape[1], 4):
            x = min(block, response.shape[1] - 4)
            a = b = c = d = splat(0.0)
            for row in range(GRID):
                for column in range(GRID):
                    weight = load(weights, (row * GRID + column) * LANES)
                    at = ((y + row) * columns + x + column) * LANES
                    a += weight * load(cells, at)
                    b += weight * load(cells, at + LANES)
                    c += weight * load(cells, at + 2 * LANES)
                    d += weight * load(cells, at + 3 * LANES)
            response[y, x], response[y, x + 1] = total(a), total(b)
            response[y, x + 2], response[y, x + 3] = total(c), total(d)
    return response


@kernel
def centre_of(feature_map: FeatureMap) -> Pose:
    """The pose that the window was laid around."""
    rows, columns = feature_map.crop.bins.shape
    return feature_map.crop.region.enlarged(2 * CELLS / columns, 2 * CELLS / rows)


@kernel
def distance_penalty(expected: Pose, dx: float, dy: float) -> float:
    """A cost for a distance in pixels that levels off, as some targets do jump."""
    squared = (dx * dx + dy * dy) / (expected.width * expected.height)
    return squared / (1 + _FAR * squared)


@subroutine
def scan(feature_map: FeatureMap, weights: Floats1, priors: Priors) -> Floats2:
    """The score of a box at every cell of the window."""
    rows, columns = feature_map.crop.bins.shape[0] // 2, feature_map.crop.bins.shape[1] // 2
    centre, cells = centre_of(feature_map), np.empty(rows * columns * LANES, np.float32)
    sample_cells(feature_map, centre, (rows, columns), cells)
    scores = correlate(cells, rows, columns, weights)
    contrasts = np.empty(scores.shape, np.float32)
    contrast_grid(feature_map.foreground, 2 * CELLS, 2, contrasts)
    for y in range(scores.shape[0]):
        dy = (y - (rows - GRID) / 2) * centre.height / CELLS
        for x in range(scores.shape[1]):
            penalty = distance_penalty(
                centre, (x - (columns - GRID) / 2) * centre.width / CELLS, dy
            )
            scores[y, x] += priors.foreground * contrasts[y, x] - priors.proximity * penalty
    return scores


@kernel
def pop_peak(scores: Floats2, radius: int) -> tuple[int, int]:
    """The row and column of the best score, which is then struck out with its neighbours."""
    rows, columns = scores.shape
    best_y, best_x = rows // 2, columns // 2
    best = scores[best_y, best_x]
    for y in range(rows):
        for x in range(columns):
            if scores[y, x] > best:
                best, best_y, best_x = scores[y, x], y, x
    for y in range(max(best_y - radius, 0), min(best_y + radius + 1, rows)):
        for x in range(max(best_x - radius, 0), min(best_x + radius + 1, columns)):
            scores[y, x] = -np.inf
    return best_y, best_x


@kernel
def pop_place(feature_map: FeatureMap, scores: Floats2) -> Pose:
    """The best place that a scan still has."""
    (rows, columns), (y, x) = scores.shape, pop_peak(scores, 1)
    across, down = (x - (columns - 1) / 2) / CELLS, (y - (rows - 1) / 2) / CELLS
    return moved(centre_of(feature_map), across, down)


@kernel
def refine_peak(
    feature_map: FeatureMap, pose: Pose, weights: Floats1, priors: Priors
) -> tuple[Pose, float]:
    """The nearby peak, to a fraction of a sample, and its score."""
    cells = np.empty(DESCRIPTOR_SIZE, np.float32)
    here = _score(feature_map, pose, weights, priors, cells)
    for step in (0.5 / CELLS, 0.25 / CELLS):
        left = _score(feature_map, moved(pose, -step, 0.0), weights, priors, cells)
        right = _score(feature_map, moved(pose, step, 0.0), weights, priors, cells)
        up = _score(feature_map, moved(pose, 0.0, -step), weights, priors, cells)
        down = _score(feature_map, moved(pose, 0.0, step), weights, priors, cells)
        pose = moved(pose, step * vertex(left, here, right), step * vertex(up, here, down))
        here = _score(feature_map, pose, weights, priors, cells)
    centre = centre_of(feature_map)
    return pose, here - priors.proximity * distance_penalty(
        centre, pose.x - centre.x, pose.y - centre.y
    )


@kernel
def _score(
    feature_map: FeatureMap, pose: Pose, weights: Floats1, priors: Priors, cells: Floats1
) -> float:
    sample_cells(feature_map, pose, SQUARE, cells)
    x, y, _, _ = in_nodes(feature_map.crop, pose)
    contrast = foreground_contrast(feature_map.foreground, x, y, 2.0 * CELLS)
    return dot(cells, weights) + priors.foreground * contrast
