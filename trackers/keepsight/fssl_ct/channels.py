"""FSSL-CT over 16 channels of a window scaled to the target, as the `robust` preset runs it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import float32

from keepsight.fssl_ct.features import RECTANGLES, draw_features
from keepsight.fssl_ct.gaussians import (
    MEAN,
    VARIANCE,
    Classes,
    Learning,
    Selection,
    overlaps,
    select,
    update,
)
from keepsight.fssl_ct.params import FsslCtParams
from keepsight.fssl_ct.projection import Projection, fold, measure, project
from keepsight.fssl_ct.regression import SIDE, descend
from keepsight.fssl_ct.reshaping import Rates, reshape
from keepsight.native.arrays import Floats1, Floats2, Pixels, RandomState
from keepsight.native.chance import uniform
from keepsight.native.jit import entry, kernel
from keepsight.native.simd import LANES
from keepsight.native.vectors import dot, mix
from keepsight.vision.grids import on_ring
from keepsight.vision.matching import Leaning, climb, scan, take_peak
from keepsight.vision.memory import Memory
from keepsight.vision.pose import Pose
from keepsight.vision.sight import DESCRIPTION, GRID, SQUARE, Sight, describe, taper_of
from keepsight.watch import WatchedModel

_FOCUS = 0.42  # in boxes: features count less the further they lie from the centre
_OBJECTNESS = 1.7  # this and nearness are in usual scores
_NEARNESS = 0.6
_MEAN_RATE = 0.004
_FIRST_STEPS = 20


class State(NamedTuple):
    projection: Projection
    classes: Classes
    weights: Floats1
    surroundings: Floats1
    """The long-run mean of the cells around the target."""
    chance: RandomState
    selection: Selection


@entry
def locate(
    state: State, memory: Memory, sight: Sight, rates: Rates, usual: float, nearness: float
) -> tuple[Pose, float]:
    """Section 2.4. The second localisation starts from the two best places of the first."""
    weighted, coarse_share, fine_share = state.selection
    overlap = overlaps(state.classes.target, state.classes.background)
    coarse = fold(state.projection, state.weights, select(overlap, coarse_share, weighted))
    fine = fold(state.projection, state.weights, select(overlap, fine_share, weighted))
    leaning = Leaning(_OBJECTNESS * usual, _NEARNESS * usual * nearness)

    scores = scan(sight, coarse, leaning)
    pose, merit = climb(sight, take_peak(sight, scores), fine, leaning)
    rival, rival_merit = climb(sight, take_peak(sight, scores), fine, leaning)
    if rival_merit > merit:
        pose = rival

    cells = np.empty(DESCRIPTION, np.float32)
    describe(sight, pose, SQUARE, cells)
    score = float(dot(cells, fine))
    return reshape(memory, sight, pose, fine, rates, min(max(score / usual, 0.0), 1.0)), score


@entry
def learn(
    state: State, sight: Sight, pose: Pose, learning: Learning, trust: float, first: bool
) -> None:
    """Update the Gaussians (section 2.2), select features by them, and fit their weights."""
    repeats = 8 if first else 1
    target = _observe(state, sight, pose, 0.03, 0.06, 3 * repeats)
    background = _observe(state, sight, pose, 0.25, 1.0, 4 * repeats)
    update(state.classes, Classes(target, background), learning, first)
    overlap = overlaps(state.classes.target, state.classes.background)
    gains = select(overlap, state.selection.fine_share, state.selection.weighted)

    now = np.empty(len(state.surroundings), np.float32)
    describe(sight, pose, (SIDE, SIDE), now)
    rate = 1.0 if first else _MEAN_RATE * (1 + trust) / 2
    mix(state.surroundings, 1 - rate, now, rate)
    for _ in range(_FIRST_STEPS if first else 1):
        descend(state.weights, gains, state.projection, now, state.surroundings)


@kernel
def _observe(
    state: State, sight: Sight, pose: Pose, near: float, far: float, count: int
) -> Floats2:
    """The features' Gaussians over boxes in a ring around the pose, from `near` to `far` boxes."""
    cells = np.empty(DESCRIPTION, np.float32)
    seen = np.zeros(state.classes.target.shape, np.float32)
    turn, share = uniform(state.chance), float32(1 / count)
    for k in range(count):
        distance = near + (far - near) * uniform(state.chance)
        describe(sight, on_ring(pose, distance, turn + k / count), SQUARE, cells)
        values = measure(state.projection, cells)
        for i in range(len(values)):
            seen[MEAN, i] += values[i] * share
            seen[VARIANCE, i] += values[i] * values[i] * share
    for i in range(len(seen[MEAN])):
        seen[VARIANCE, i] = max(seen[VARIANCE, i] - seen[MEAN, i] ** 2, float32(0)) + float32(1e-4)
    return seen


class ChannelModel(WatchedModel):
    def __init__(self, params: FsslCtParams) -> None:
        super().__init__(params)
        self._shapes = params.sub_regions, params.largest_rectangle
        self._selection = params.as_settings(Selection)
        self._learning, self._rates = params.as_settings(Learning), params.as_settings(Rates)
        count = params.features * LANES
        self._pool = self.allocate("pool", (params.features, RECTANGLES, 5), -1, 1)
        self._classes = Classes(
            *(self.allocate(name, (2, count), -1e4, 1e4) for name in Classes._fields)
        )
        self._weights = self.allocate("weights", (count,), -1e3, 1e3)
        self._surroundings = self.allocate("surroundings", (SIDE * SIDE * LANES,), -100, 100)

    @cached_property
    def _state(self) -> State:
        """Made on first use, as the pool is filled by `start` or from a snapshot."""
        projection = project(self._pool, taper_of(GRID, _FOCUS))
        return State(
            projection,
            self._classes,
            self._weights,
            self._surroundings,
            self.chance,
            self._selection,
        )

    def start(self, pixels: Pixels, pose: Pose) -> None:
        draw_features(self._pool, self.chance, *self._shapes)
        super().start(pixels, pose)

    def locate(self, sight: Sight, usual: float, nearness: float) -> tuple[Pose, float]:
        return locate(self._state, self.memory, sight, self._rates, usual, nearness)

    def learn(self, sight: Sight, pose: Pose, trust: float, first: bool) -> None:
        learn(self._state, sight, pose, self._learning, trust, first)


build = ChannelModel
