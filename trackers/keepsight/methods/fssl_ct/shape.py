"""The end of the second localisation: size, aspect and angle, which the paper leaves fixed."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.features.feature_map import (
    DESCRIPTOR_SIZE,
    SQUARE,
    FeatureMap,
    foreground_fit,
    sample_cells,
)
from keepsight.features.grids import angle_gain, vertex
from keepsight.longterm.templates import blend, normalise
from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import kernel
from keepsight.native.vectors import dot
from keepsight.pose import Pose

_PROBE = 0.06  # the step tried in log size; that of the angle is 1.5 times this, in radians
_DEAD_ZONE = 0.008  # smaller changes are noise, and would add up to drift
_SIMILARITY = 0.5  # how much the templates count beside the filter
_FIT = 0.4  # the same for how well the box encloses the foreground
_GROWTH = 0.11  # a target that turns away seems to shrink, so a tie goes to the larger box


class Rates(NamedTuple):
    scale_rate: float
    aspect_rate: float
    angle_rate: float


@kernel
def reshape(
    templates: Floats2,
    feature_map: FeatureMap,
    pose: Pose,
    weights: Floats1,
    rates: Rates,
    boldness: float,
) -> Pose:
    """Try more and less of size, aspect and angle, and move each part of the way to its peak."""
    cells, wanted = np.empty(DESCRIPTOR_SIZE, np.float32), blend(templates)
    here = _merit(feature_map, pose, weights, wanted, cells)
    reshaped = pose
    for axis, rate in enumerate(rates):
        if not rate:
            continue
        less = _merit(feature_map, _changed(pose, axis, -_PROBE), weights, wanted, cells)
        more = _merit(feature_map, _changed(pose, axis, _PROBE), weights, wanted, cells)
        bias = _GROWTH * _PROBE * (axis == 0)
        step = _PROBE * vertex(less - bias, here, more + bias)
        step -= min(max(step, -_DEAD_ZONE), _DEAD_ZONE)
        reshaped = _changed(reshaped, axis, step * rate * boldness)
    return reshaped


@kernel
def _changed(pose: Pose, axis: int, step: float) -> Pose:
    x, y, width, height, angle = pose
    if axis == 2:
        return Pose(x, y, width, height, angle + 1.5 * step * angle_gain(pose))
    return Pose(x, y, width * math.exp(step), height * math.exp(-step if axis else step), angle)


@kernel
def _merit(
    feature_map: FeatureMap, pose: Pose, weights: Floats1, wanted: Floats1, cells: Floats1
) -> float:
    sample_cells(feature_map, pose, SQUARE, cells)
    response = dot(cells, weights)
    normalise(cells)
    return response + _SIMILARITY * dot(cells, wanted) + _FIT * foreground_fit(feature_map, pose)
