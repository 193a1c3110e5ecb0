"""Compressive features: signed sums of random rectangles of the box (section 2.1)."""

import math

import numpy as np

from keepsight.native.arrays import Floats3, RandomState
from keepsight.native.chance import uniform
from keepsight.native.jit import entry

RECTANGLES = 4
LEFT, TOP, RIGHT, BOTTOM, WEIGHT = range(5)
_SUB_REGIONS = ((0.0, 0.0), (0.5, 0.0), (0.0, 0.5), (0.5, 0.5), (0.25, 0.25))


@entry
def draw_features(pool: Floats3, chance: RandomState, sub_regions: bool) -> None:
    """Fill pool (features × 4 × 5) with rectangles, in fractions of the box, and their weights.

    A feature has 2 to 4 rectangles; the others weigh 0.
    """
    span = 0.5 if sub_regions else 1.0
    for feature in range(len(pool)):
        corner = _SUB_REGIONS[feature % 5 if sub_regions else 0]
        count = 2 + int(3 * uniform(chance))
        for index in range(count):
            rectangle = pool[feature, index]
            for axis in range(2):
                start = uniform(chance)
                end = start + (1 - start) * uniform(chance)
                rectangle[LEFT + axis] = corner[axis] + span * start
                rectangle[RIGHT + axis] = corner[axis] + span * end
            rectangle[WEIGHT] = np.copysign(1 / math.sqrt(count), uniform(chance) - 0.5)
