"""A discriminative correlation filter, fitted in the space of the compressive features.

The weights make the score of every shifted box match a narrow Gaussian of its shift, by ridge
regression on two samples: this frame's surroundings and their long-run mean. Features are linear in
the cells, so their weighted sum folds into one filter, and no box needs its features worked out.
"""

import numpy as np

from keepsight.features.correlation import correlate
from keepsight.features.feature_map import DESCRIPTOR_SIZE, GRID
from keepsight.methods.fssl_ct.projection import Projection, fold, measure
from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import kernel
from keepsight.native.simd import LANES, load, splat, store
from keepsight.native.vectors import dot, mix

SHIFTS = 12
"""Boxes along each side of a sample, a cell apart."""
SIDE = GRID + SHIFTS
"""Cells along each side of a sample."""

LABEL_WIDTH = 0.7  # in cells, of the Gaussian that the response should be
RIDGE = 1.0  # the penalty on large weights
INERTIA = 200.0  # the penalty on changing them in one step
MEAN_WEIGHT = 3.0  # the weight of the long-run mean, where this frame weighs 1


@kernel
def descend(
    weights: Floats1, gains: Floats1, projection: Projection, now: Floats1, mean: Floats1
) -> None:
    """One step of steepest descent, shortened by inertia. A feature of gain 0 takes no part."""
    folded = fold(projection, weights, gains)
    slope = np.zeros(DESCRIPTOR_SIZE, np.float32)
    for sample, importance in ((now, 1.0), (mean, MEAN_WEIGHT)):
        errors = correlate(sample, SIDE, SIDE, folded)
        for y in range(SHIFTS + 1):
            for x in range(SHIFTS + 1):
                squared = (y - SHIFTS // 2) ** 2 + (x - SHIFTS // 2) ** 2
                if squared < 16:  # the label is next to nothing further out
                    errors[y, x] -= np.exp(-squared / (2 * LABEL_WIDTH**2))
        _spread_back(errors, sample, importance, slope)
    direction = measure(projection, slope)
    for i in range(len(direction)):
        direction[i] = direction[i] * gains[i] + np.float32(RIDGE) * weights[i]
    length = dot(direction, direction)
    curvature = (RIDGE + INERTIA) * length + 1e-12
    folded = fold(projection, direction, gains)
    for sample, importance in ((now, 1.0), (mean, MEAN_WEIGHT)):
        for change in correlate(sample, SIDE, SIDE, folded).reshape(-1):
            curvature += importance * float(change * change)
    mix(weights, 1.0, direction, -length / curvature)


@kernel
def _spread_back(errors: Floats2, sample: Floats1, importance: float, slope: Floats1) -> None:
    """The transpose of `correlate`: add each box's cells to `slope`, weighted by its error."""
    for row in range(GRID):
        for column in range(0, GRID, 5):  # five cells share each read of an error
            a = b = c = d = e = splat(0.0)
            for y in range(SHIFTS + 1):
                for x in range(SHIFTS + 1):
                    error, at = errors[y, x], ((y + row) * SIDE + x + column) * LANES
                    a += error * load(sample, at)
                    b += error * load(sample, at + LANES)
                    c += error * load(sample, at + 2 * LANES)
                    d += error * load(sample, at + 3 * LANES)
                    e += error * load(sample, at + 4 * LANES)
            for i, summed in enumerate((a, b, c, d, e)):
                at = (row * GRID + column + i) * LANES
                store(slope, at, load(slope, at) + summed * importance)
