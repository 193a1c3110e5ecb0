"""Finds where a filter over cells responds best: on a coarse grid, then between its points."""

from typing import NamedTuple

import numpy as np

from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import kernel, lean
from keepsight.native.simd import LANES, load, splat, total
from keepsight.native.vectors import dot
from keepsight.vision.grids import moved, scaled, vertex
from keepsight.vision.pose import Pose
from keepsight.vision.sight import (
    CELLS,
    DESCRIPTION,
    GRID,
    SQUARE,
    Sight,
    describe,
    in_nodes,
    standing_out,
)

_FAR = 0.4


class Leaning(NamedTuple):
    """What counts beside the filter's response."""

    objectness: float
    nearness: float


@kernel
def correlate(cells: Floats1, rows: int, columns: int, weights: Floats1) -> Floats2:
    """The response at each place where a description fits in rows × columns cells.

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


@lean
def central(sight: Sight) -> Pose:
    """The pose that the window was laid around."""
    rows, columns = sight.bins.shape
    return scaled(sight.region, 2 * CELLS / columns, 2 * CELLS / rows)


@kernel
def remoteness(expected: Pose, dx: float, dy: float) -> float:
    """A cost for a distance in pixels that levels off, as some targets do jump."""
    squared = (dx * dx + dy * dy) / (expected.width * expected.height)
    return squared / (1 + _FAR * squared)


@kernel
def scan(sight: Sight, weights: Floats1, leaning: Leaning) -> Floats2:
    """The score of a box at every cell of the window."""
    rows, columns = sight.bins.shape[0] // 2, sight.bins.shape[1] // 2
    centre, cells = central(sight), np.empty(rows * columns * LANES, np.float32)
    describe(sight, centre, (rows, columns), cells)
    scores, objectness = correlate(cells, rows, columns, weights), sight.objectness
    for y in range(scores.shape[0]):
        dy = (y - (rows - GRID) / 2) * centre.height / CELLS
        for x in range(scores.shape[1]):
            dx = (x - (columns - GRID) / 2) * centre.width / CELLS
            likely = standing_out(
                objectness, 2.0 * x + GRID, 2.0 * y + GRID, 2.0 * CELLS, 2.0 * CELLS
            )
            scores[y, x] += leaning.objectness * likely - leaning.nearness * remoteness(
                centre, dx, dy
            )
    return scores


@lean
def take_peak(sight: Sight, scores: Floats2) -> Pose:
    """The best place of a scan, which is then struck out with its neighbours."""
    rows, columns = scores.shape
    best_y, best_x = rows // 2, columns // 2
    best = scores[best_y, best_x]
    for y in range(rows):
        for x in range(columns):
            if scores[y, x] > best:
                best, best_y, best_x = scores[y, x], y, x
    for y in range(max(best_y - 1, 0), min(best_y + 2, rows)):
        for x in range(max(best_x - 1, 0), min(best_x + 2, columns)):
            scores[y, x] = -np.inf
    across, down = (best_x - (columns - 1) / 2) / CELLS, (best_y - (rows - 1) / 2) / CELLS
    return moved(central(sight), across, down)


@kernel
def climb(sight: Sight, pose: Pose, weights: Floats1, leaning: Leaning) -> tuple[Pose, float]:
    """The nearby peak, to a fraction of a sample, and its score."""
    cells = np.empty(DESCRIPTION, np.float32)
    here = _score(sight, pose, weights, leaning, cells)
    for step in (0.5 / CELLS, 0.25 / CELLS):
        left = _score(sight, moved(pose, -step, 0.0), weights, leaning, cells)
        right = _score(sight, moved(pose, step, 0.0), weights, leaning, cells)
        up = _score(sight, moved(pose, 0.0, -step), weights, leaning, cells)
        down = _score(sight, moved(pose, 0.0, step), weights, leaning, cells)
        pose = moved(pose, step * vertex(left, here, right), step * vertex(up, here, down))
        here = _score(sight, pose, weights, leaning, cells)
    centre = central(sight)
    return pose, here - leaning.nearness * remoteness(centre, pose.x - centre.x, pose.y - centre.y)


@lean
def _score(sight: Sight, pose: Pose, weights: Floats1, leaning: Leaning, cells: Floats1) -> float:
    describe(sight, pose, SQUARE, cells)
    x, y, width, height = in_nodes(sight, pose)
    return dot(cells, weights) + leaning.objectness * standing_out(
        sight.objectness, x, y, width, height
    )
