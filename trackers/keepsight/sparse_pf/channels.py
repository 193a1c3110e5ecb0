"""Sparse-PF over 8 × 8 cells of 16 channels, as the `robust` preset runs it."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.chance import uniform
from keepsight.native.jit import entry, kernel, lean
from keepsight.native.vectors import dot, mix
from keepsight.sparse_pf.coding import PATCH, RMS, Coder, make_coder, project, represent
from keepsight.sparse_pf.params import SparsePfParams
from keepsight.sparse_pf.particles import (
    ACROSS,
    DIMENSIONS,
    DOWN,
    LOG_WIDTH,
    local_mean,
    pose_of,
    recentre,
    resample,
    scatter,
)
from keepsight.sparse_pf.state import State, allocate_state
from keepsight.sparse_pf.templates import renew
from keepsight.vision.grids import offset, on_ring, scaled
from keepsight.vision.matching import Leaning, central, remoteness, scan, take_peak
from keepsight.vision.memory import Memory, likeness_filter
from keepsight.vision.pose import Pose
from keepsight.vision.sight import (
    CELLS,
    Sight,
    describe,
    fit_of,
    in_nodes,
    standardise,
    standing_out,
    taper_of,
)
from keepsight.watch import WatchedModel

_TAPER = taper_of(CELLS, 0.35)
_CONTEXT = 1.1  # a patch's size, in boxes
_BACKGROUNDS = 12

# The templates that are never replaced: the first patch, and two running means of the results.
_FIRST, _SLOW, _FAST = range(3)
_SLOW_RATE = 0.008
_FAST_RATE = 0.05
_RENEW_TRUST = 0.3

# What is added to a candidate's distance, or taken from it.
_ANCHOR = 0.4  # likeness to the slow mean: nearest templates alone would follow any drift
_BACKGROUND = 0.25
_OBJECTNESS = 12.0
_FIT = 1.5
_GROWTH = 0.4
_NEARNESS = 2.0

_SHAPE_RATE = 0.3  # of the estimated change in size and angle, which is noisier than position


class Backgrounds(NamedTuple):
    templates: Floats2
    weight: float


@entry
def locate(
    state: State, backgrounds: Backgrounds, memory: Memory, sight: Sight, nearness: float
) -> tuple[Pose, float]:
    """Section 4, in narrowing rounds. The score is the correlation with the better running mean."""
    particles, motion, centre = state.particles, state.motion, central(sight)
    coder, dots = make_coder(state.templates, state.coding), np.empty(_BACKGROUNDS, np.float32)
    patch, distances = np.empty(PATCH, np.float32), np.empty(len(particles), np.float32)
    _propose(particles, memory, sight, nearness)
    best = np.inf
    for stage in range(motion.rounds):
        scatter(particles, centre, motion, 1.0, stage, state.chance)
        for i in range(len(particles)):
            pose = pose_of(particles[i], centre)
            _read_patch(sight, pose, patch)
            distance = represent(patch, coder, best)
            best = min(best, distance)
            distance += _unlike(patch, coder, backgrounds, dots)
            distances[i] = distance + _unlikely(sight, centre, pose, nearness)
        resample(particles, distances, motion.sharpness, state.chance)

    result = local_mean(particles)
    recentre(particles, result)
    _read_patch(sight, pose_of(result, centre), patch)
    score = max(dot(patch, state.templates[_SLOW]), dot(patch, state.templates[_FAST]))
    for axis in range(LOG_WIDTH, DIMENSIONS):
        result[axis] *= _SHAPE_RATE
    return pose_of(result, centre), score / (RMS * RMS * PATCH)


@kernel
def _propose(particles: Floats2, memory: Memory, sight: Sight, nearness: float) -> None:
    """Move three quarters of the particles to the window's most promising places.

    A walk alone would need thousands of particles to cover the whole window.
    """
    scores = scan(sight, likeness_filter(memory, 0.5), Leaning(1.5, nearness))
    for quarter in range(1, 4):
        across, down = offset(central(sight), take_peak(sight, scores))
        for i in range(quarter, len(particles), 4):
            particles[i, ACROSS], particles[i, DOWN] = across, down


@lean
def _read_patch(sight: Sight, pose: Pose, patch: Floats1) -> None:
    describe(sight, scaled(pose, _CONTEXT, _CONTEXT), (CELLS, CELLS), patch)
    standardise(patch, _TAPER, RMS * math.sqrt(PATCH))


@lean
def _unlike(patch: Floats1, coder: Coder, backgrounds: Backgrounds, dots: Floats1) -> float:
    """How much more a patch, just coded, is like the background than like the slow mean."""
    project(patch, backgrounds.templates, dots)
    nearest = 0.0
    for i in range(len(dots)):
        nearest = max(nearest, dots[i])
    return _BACKGROUND * backgrounds.weight * nearest - _ANCHOR * float(coder.dots[_SLOW])


@lean
def _unlikely(sight: Sight, centre: Pose, pose: Pose, nearness: float) -> float:
    """What speaks against a pose, apart from its patch."""
    x, y, _, _ = in_nodes(sight, pose)
    return (
        _NEARNESS * nearness * remoteness(centre, pose.x - centre.x, pose.y - centre.y)
        - _OBJECTNESS * standing_out(sight.objectness, x, y, 2.0 * CELLS, 2.0 * CELLS)
        - _FIT * fit_of(sight, pose)
        - _GROWTH * math.log(pose.width * pose.height / (centre.width * centre.height))
    )


@entry
def learn(
    state: State, backgrounds: Backgrounds, sight: Sight, pose: Pose, trust: float, first: bool
) -> None:
    templates, patch = state.templates, np.empty(PATCH, np.float32)
    _read_patch(sight, pose, patch)
    if first:
        for t in range(len(templates)):
            mix(templates[t], 0.0, patch, 1.0)
            state.weights[t] = 1 / len(templates)
    elif trust >= _RENEW_TRUST:
        renew(patch, make_coder(templates, state.coding), state.weights, state.renewal, _FAST + 1)
    for t, rate in ((_SLOW, _SLOW_RATE * (1 + trust) / 2), (_FAST, _FAST_RATE)):
        mix(templates[t], 1 - rate, patch, rate)
    turn = uniform(state.chance)
    for b in range(_BACKGROUNDS):
        beside = on_ring(pose, 0.35 + 0.65 * uniform(state.chance), turn + b / _BACKGROUNDS)
        _read_patch(sight, beside, backgrounds.templates[b])


class ChannelModel(WatchedModel):
    def __init__(self, params: SparsePfParams) -> None:
        super().__init__(params)
        self._state = allocate_state(self, params)
        templates = self.allocate("backgrounds", (_BACKGROUNDS, PATCH), -10, 10)
        self._backgrounds = Backgrounds(templates, float(params.background_weight))

    def locate(self, sight: Sight, usual: float, nearness: float) -> tuple[Pose, float]:
        return locate(self._state, self._backgrounds, self.memory, sight, nearness)

    def learn(self, sight: Sight, pose: Pose, trust: float, first: bool) -> None:
        learn(self._state, self._backgrounds, sight, pose, trust, first)


build = ChannelModel
