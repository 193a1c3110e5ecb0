"""The end of the second localisation: size, aspect and angle, which the paper leaves fixed."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.native.arrays import Floats1
from keepsight.native.jit import kernel, lean
from keepsight.native.vectors import dot
from keepsight.vision.grids import turnability, vertex
from keepsight.vision.memory import Memory, blended_likeness, sign
from keepsight.vision.pose import Pose
from keepsight.vision.sight import DESCRIPTION, SQUARE, Sight, describe, fit_of

_PROBE = 0.06  # of log size; the probe of angle is 1.5 times this, in radians
_DEAD_ZONE = 0.008  # smaller changes are noise, and would add up to drift
_LIKENESS = 0.5
_FIT = 0.4
_GROWTH = 0.11  # a target that turns away seems to shrink, so a tie goes to the larger box


class Rates(NamedTuple):
    scale_rate: float
    aspect_rate: float
    angle_rate: float


@kernel
def reshape(
    memory: Memory, sight: Sight, pose: Pose, weights: Floats1, rates: Rates, boldness: float
) -> Pose:
    """Probe each of the three both ways, and go part of the way to the peak between."""
    cells, wanted = np.empty(DESCRIPTION, np.float32), blended_likeness(memory, 0.5)
    here = _merit(sight, pose, weights, wanted, cells)
    reshaped = pose
    for axis, rate in enumerate(rates):
        less = _merit(sight, _changed(pose, axis, -_PROBE), weights, wanted, cells)
        more = _merit(sight, _changed(pose, axis, _PROBE), weights, wanted, cells)
        lean = _GROWTH * _PROBE * (axis == 0)
        step = _PROBE * vertex(less - lean, here, more + lean)
        step -= min(max(step, -_DEAD_ZONE), _DEAD_ZONE)
        reshaped = _changed(reshaped, axis, step * rate * boldness)
    return reshaped


@kernel
def _changed(pose: Pose, axis: int, step: float) -> Pose:
    x, y, width, height, angle = pose
    if axis == 2:
        return Pose(x, y, width, height, angle + 1.5 * step * turnability(pose))
    return Pose(x, y, width * math.exp(step), height * math.exp(-step if axis else step), angle)


@lean
def _merit(sight: Sight, pose: Pose, weights: Floats1, wanted: Floats1, cells: Floats1) -> float:
    describe(sight, pose, SQUARE, cells)
    response = dot(cells, weights)
    sign(cells)
    return response + _LIKENESS * dot(cells, wanted) + _FIT * fit_of(sight, pose)
