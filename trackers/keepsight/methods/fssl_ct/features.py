"""Compressive features: signed sums of 2 to 4 random rectangles of the box (section 2.1)."""

import math

from keepsight.native.arrays import Floats3, RandomState
from keepsight.native.jit import entry, kernel
from keepsight.native.rng import uniform

RECTANGLES = 4
LEFT, TOP, WIDTH, HEIGHT, WEIGHT = range(5)
_SUB_REGIONS = ((0.0, 0.0), (0.5, 0.0), (0.0, 0.5), (0.5, 0.5), (0.25, 0.25))


@entry
def draw_features(pool: Floats3, rng: RandomState, sub_regions: bool, largest: float) -> None:
    """Fill pool (features × 4 × 5) with rectangles, in fractions of the box, and their weights.

    No side of a rectangle is over `largest`. The rectangles that a feature does not use weigh 0.
    """
    span = 0.5 if sub_regions else 1.0
    for feature in range(len(pool)):
        corner = _SUB_REGIONS[feature % 5 if sub_regions else 0]
        count = 2 + int(3 * uniform(rng))
        for index in range(count):
            rectangle = pool[feature, index]
            for axis in range(2):
                length = min(largest, span) * uniform(rng)
                rectangle[LEFT + axis] = corner[axis] + (span - length) * uniform(rng)
                rectangle[WIDTH + axis] = length
            rectangle[WEIGHT] = (1 if uniform(rng) < 0.5 else -1) / math.sqrt(count)


@kernel
def extent(start: float, length: float, size: int) -> tuple[int, int]:
    """The whole steps that a rectangle's side touches, out of `size`: always at least one."""
    first = min(max(int(start * size), 0), size - 1)
    return first, min(max(math.ceil((start + length) * size), first + 1), size)
