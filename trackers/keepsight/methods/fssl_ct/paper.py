"""FSSL-CT as published: grey pixels at their own resolution, a fixed box, and naive Bayes."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from keepsight.methods.fssl_ct.features import RECTANGLES, draw_features
from keepsight.methods.fssl_ct.gaussians import (
    MEAN,
    VARIANCE,
    Classes,
    Learning,
    Selection,
    bhattacharyya,
    select,
    update,
)
from keepsight.methods.fssl_ct.integral import Reader, integrate_grey, make_reader, read
from keepsight.methods.fssl_ct.params import FsslCtParams
from keepsight.model import PaperModel
from keepsight.native.arrays import Floats1, Floats2, Floats3, Pixels, RandomState, Words1
from keepsight.native.jit import entry, kernel
from keepsight.native.rng import uniform
from keepsight.pose import Pose

_TARGET_RADIUS = 4
_BACKGROUND_GAP = 8
_BACKGROUND_SAMPLES = 50
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_PIXEL_NOISE = 5.0  # grey levels; the least standard deviation of a feature
SUREST = 10.0  # caps the evidence of one feature against a box, as when it is occluded


class Radii(NamedTuple):
    search_radius: int
    coarse_step: int
    background_radius: int


class State(NamedTuple):
    pool: Floats3
    classes: Classes
    rng: RandomState
    selection: Selection
    learning: Learning
    radii: Radii


@entry
def step(
    state: State, pixels: Pixels, pose: Pose, spread: float, first: bool
) -> tuple[Pose, float]:
    """Section 2.5."""
    classes, (weighted, coarse_share, fine_share) = state.classes, state.selection
    radius, coarse_step, outer = state.radii
    radius = int(radius * spread)
    margin = max(radius, outer) + coarse_step
    reader, place = _reader_around(state.pool, pixels, pose, margin)

    if not first:
        overlap = bhattacharyya(classes.target, classes.background)
        grid = disc(place, reader.stride, radius, coarse_step)
        place = _likeliest(reader, classes, select(overlap, coarse_share, weighted), grid)
        grid = disc(place, reader.stride, coarse_step, 1)
        place = _likeliest(reader, classes, select(overlap, fine_share, weighted), grid)
        dx, dy = place % reader.stride - margin, place // reader.stride - margin
        pose = Pose(pose.x + dx, pose.y + dy, pose.width, pose.height, pose.angle)
        if max(abs(dx), abs(dy)) + outer > margin:
            reader, place = _reader_around(state.pool, pixels, pose, outer)

    target = _observe(reader, disc(place, reader.stride, _TARGET_RADIUS, 1))
    background = _observe(reader, _ring(place, reader.stride, outer, state.rng))
    return pose, update(classes, Classes(target, background), state.learning, first)


@kernel
def _reader_around(pool: Floats3, pixels: Pixels, pose: Pose, margin: int) -> tuple[Reader, int]:
    width, height = round(pose.width), round(pose.height)
    left = math.floor(pose.x - width / 2 + 0.5) - margin
    top = math.floor(pose.y - height / 2 + 0.5) - margin
    integral = integrate_grey(pixels, left, top, width + 2 * margin, height + 2 * margin)
    return make_reader(integral, pool, width, height), margin * integral.shape[1] + margin


@kernel
def disc(centre: int, stride: int, radius: int, step: int) -> Words1:
    """The places of a grid within a circle, row by row."""
    steps = radius // step
    places, count = np.empty((2 * steps + 1) ** 2, np.uint32), 0
    for y in range(-steps, steps + 1):
        for x in range(-steps, steps + 1):
            if x * x + y * y <= steps * steps:
                places[count] = centre + (y * stride + x) * step
                count += 1
    return places[:count]


@kernel
def _ring(centre: int, stride: int, outer: int, rng: RandomState) -> Words1:
    """Places spread evenly over the background's ring, along a spiral turned at random."""
    places, turn = np.empty(_BACKGROUND_SAMPLES, np.uint32), 2 * math.pi * uniform(rng)
    for i in range(len(places)):
        distance = math.sqrt(_BACKGROUND_GAP**2 + (outer**2 - _BACKGROUND_GAP**2) * i / len(places))
        bearing = turn + i * _GOLDEN_ANGLE
        x, y = int(distance * math.cos(bearing)), int(distance * math.sin(bearing))
        places[i] = centre + y * stride + x
    return places


@kernel
def _observe(reader: Reader, places: Words1) -> Floats2:
    """The features' Gaussians over some boxes."""
    values = read(reader, np.ones(len(reader.weights), np.float32), places)
    seen = np.empty((2, len(values)), np.float32)
    for f in range(len(values)):
        mean = square = float32(0)
        for i in range(len(places)):
            change = values[f, i] - values[f, 0]
            mean += change
            square += change * change
        seen[MEAN, f] = values[f, 0] + mean / len(places)
        seen[VARIANCE, f] = square / len(places) - (mean / len(places)) ** 2 + _PIXEL_NOISE**2
    return seen


@kernel
def classify(values: Floats2, count: int, classes: Classes, weights: Floats1) -> Floats1:
    """Equation 13: the weighted sum of log-likelihood ratios, for the first `count` boxes."""
    (target, background), scores = classes, np.zeros(count, np.float32)
    for f in range(len(weights)):
        if weights[f] == 0:
            continue
        near = float32(0.5) / max(target[VARIANCE, f], float32(1e-3))
        far = float32(0.5) / max(background[VARIANCE, f], float32(1e-3))
        bias, weight = float32(0.5) * np.log(near / far), weights[f]
        target_mean, background_mean = target[MEAN, f], background[MEAN, f]
        for i in range(count):
            ratio = (
                bias
                + far * (values[f, i] - background_mean) ** 2
                - near * (values[f, i] - target_mean) ** 2
            )
            scores[i] += weight * max(ratio, float32(-SUREST))
    return scores


@kernel
def _likeliest(reader: Reader, classes: Classes, weights: Floats1, places: Words1) -> int:
    scores = classify(read(reader, weights, places), len(places), classes, weights)
    best = len(places) // 2  # a tie stays in the middle
    for i in range(len(places)):
        if scores[i] > scores[best]:
            best = i
    return int(places[best])


class PaperTracker(PaperModel):
    def __init__(self, params: FsslCtParams) -> None:
        super().__init__()
        self._params = params
        self._state = State(
            self.arrays.allocate("pool", (params.features, RECTANGLES, 5), -1, 1),
            Classes(
                *(
                    self.arrays.allocate(name, (2, params.features), -1e6, 1e6)
                    for name in Classes._fields
                )
            ),
            self.arrays.rng,
            params.as_settings(Selection),
            params.as_settings(Learning),
            params.as_settings(Radii),
        )

    def start(self, pixels: Pixels, pose: Pose) -> None:
        draw_features(
            self._state.pool,
            self.arrays.rng,
            self._params.sub_regions,
            self._params.largest_rectangle,
        )
        step(self._state, pixels, pose, 1.0, True)

    def region(self, pose: Pose, spread: float) -> Pose:
        radius, coarse_step, outer = self._state.radii
        margin = radius * spread + coarse_step + outer
        x, y, width, height, _ = pose
        return Pose(x, y, width + 2 * margin, height + 2 * margin, 0.0)

    def step(self, pixels: Pixels, pose: Pose, spread: float) -> tuple[Pose, float]:
        return step(self._state, pixels, pose, spread, False)


build = PaperTracker
