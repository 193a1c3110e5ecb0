"""Sparse-PF over 8 × 8 cells of 16 channels, as the `robust` preset runs it."""

import math

import numpy as np

from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.chance import uniform
from keepsight.native.jit import entry, kernel, lean
from keepsight.native.vectors import dot, mix
from keepsight.sparse_pf.coding import PATCH, RMS, make_coder, project, represent
from keepsight.sparse_pf.params import SparsePfParams
from keepsight.sparse_pf.particles import (
    ACROSS,
    DIMENSIONS,
    DOWN,
    pose_of,
    recentre,
    resample,
    scatter,
)
from keepsight.sparse_pf.state import State, allocate_state
from keepsight.sparse_pf.templates import renew
from keepsight.vision.grids import moved, offset, scaled
from keepsight.vision.matching import Leaning, central, remoteness, scan, take_peak
from keepsight.vision.memory import Memory, likeness_filter
from keepsight.vision.pose import Pose
from keepsight.vision.sight import (
    Sight,
    describe,
    fit_of,
    in_nodes,
    standardise,
    standing_out,
    taper_of,
)
from keepsight.watch import WatchedModel

_SIDE = 8
_TAPER = taper_of(_SIDE, 0.35)
_CONTEXT = 1.1
_BACKGROUNDS = 12
_MEANS = 3
_PF_OBJECTNESS = 12.0
_PF_FIT = 1.5
_PF_NEARNESS = 2.0
_PF_GROWTH = 0.8
_SCAN_OBJECTNESS = 1.5
_SCAN_NEARNESS = 1.0
_FAST_RATE = 0.05
_SLOW_RATE = 0.008
_RENEW_TRUST = 0.3
_SHAPE_RATE = 0.3
_PF_HOPELESS = 1.1
_ANCHOR = 0.4


@lean
def _read_patch(sight: Sight, pose: Pose, patch: Floats1) -> None:
    describe(sight, scaled(pose, _CONTEXT, _CONTEXT), _SIDE, _SIDE, patch)
    standardise(patch, _TAPER, RMS * math.sqrt(PATCH))


@entry
def locate(
    state: State,
    backgrounds: Floats2,
    memory: Memory,
    sight: Sight,
    background_weight: float,
    nearness: float,
) -> tuple[Pose, float]:
    particles, motion, centre = state.particles, state.motion, central(sight)
    coder = make_coder(state.templates, state.coding)
    patch, distances = np.empty(PATCH, np.float32), np.empty(len(particles), np.float32)
    dots = np.empty(len(backgrounds), np.float32)
    _propose(particles, memory, sight, nearness)
    best = np.inf
    for stage in range(motion.rounds):
        scatter(particles, centre, motion, 1.0, stage, state.chance)
        for i in range(len(particles)):
            pose = pose_of(particles[i], centre)
            _read_patch(sight, pose, patch)
            distance = represent(patch, coder, best * _PF_HOPELESS)
            best = min(best, distance)
            project(patch, backgrounds, dots)
            nearest = 0.0
            for value in dots:
                nearest = max(nearest, value)
            x, y, width, height = in_nodes(sight, pose)
            distances[i] = (
                distance
                + background_weight * 0.25 * nearest
                - _PF_OBJECTNESS * standing_out(sight.objectness, x, y, 16.0, 16.0)
                - _ANCHOR * coder.dots[1]
                - _PF_FIT * fit_of(sight, pose)
                - _PF_GROWTH * (particles[i, 2] + particles[i, 3])
                + _PF_NEARNESS * nearness * remoteness(centre, pose.x - centre.x, pose.y - centre.y)
            )
        resample(particles, distances, motion.sharpness, state.chance)
    result = _mean_around_likeliest(particles)
    recentre(particles, result)
    _read_patch(sight, pose_of(result, centre), patch)
    represent(patch, coder, np.inf)
    for axis in range(2, DIMENSIONS):
        result[axis] *= _SHAPE_RATE
    score = 0.0
    for t in range(1, _MEANS):
        score = max(score, dot(patch, state.templates[t]) / (RMS * RMS * PATCH))
    return pose_of(result, centre), score


@kernel
def _propose(particles: Floats2, memory: Memory, sight: Sight, nearness: float) -> None:
    """Move three quarters of the particles to the window's most promising places.

    A walk alone would need thousands of particles to cover the whole window.
    """
    leaning = Leaning(_SCAN_OBJECTNESS, _SCAN_NEARNESS * nearness)
    scores = scan(sight, likeness_filter(memory, 0.5), leaning)
    for quarter in range(1, 4):
        across, down = offset(central(sight), take_peak(sight, scores))
        for i in range(quarter, len(particles), 4):
            particles[i, ACROSS], particles[i, DOWN] = across, down


@kernel
def _mean_around_likeliest(particles: Floats2) -> Floats1:
    """Steadier than the likeliest particle alone, and not pulled by those on a look-alike."""
    mean, count = np.zeros(DIMENSIONS, np.float32), 0
    for i in range(len(particles)):
        across = particles[i, ACROSS] - particles[0, ACROSS]
        if math.hypot(across, particles[i, DOWN] - particles[0, DOWN]) < 0.15:
            count += 1
            for axis in range(DIMENSIONS):
                mean[axis] += (particles[i, axis] - mean[axis]) / count
    return mean


@entry
def learn(
    state: State, backgrounds: Floats2, sight: Sight, pose: Pose, trust: float, first: bool
) -> None:
    """The first three templates are the first patch, and a slow and a fast mean of the results."""
    templates, patch = state.templates, np.empty(PATCH, np.float32)
    _read_patch(sight, pose, patch)
    if first:
        for t in range(len(templates)):
            mix(templates[t], 0.0, patch, 1.0)
            state.weights[t] = 1 / len(templates)
    elif trust >= _RENEW_TRUST:
        renew(patch, make_coder(templates, state.coding), state.weights, state.renewal, _MEANS)
    for t, rate in ((1, _SLOW_RATE * (1 + trust) / 2), (2, _FAST_RATE)):
        mix(templates[t], 1 - rate, patch, rate)
    turn = uniform(state.chance)
    for b in range(len(backgrounds)):
        bearing, distance = (
            2 * math.pi * (turn + b / len(backgrounds)),
            0.35 + 0.65 * uniform(state.chance),
        )
        _read_patch(
            sight,
            moved(pose, distance * math.cos(bearing), distance * math.sin(bearing)),
            backgrounds[b],
        )


class ChannelModel(WatchedModel):
    def __init__(self, params: SparsePfParams) -> None:
        super().__init__(params)
        self._state, self._background_weight = (
            allocate_state(self, params),
            float(params.background_weight),
        )
        self._backgrounds = self.allocate("backgrounds", (_BACKGROUNDS, PATCH), -10, 10)

    def locate(self, sight: Sight, usual: float, nearness: float) -> tuple[Pose, float]:
        return locate(
            self._state, self._backgrounds, self.memory, sight, self._background_weight, nearness
        )

    def learn(self, sight: Sight, pose: Pose, trust: float, first: bool) -> None:
        learn(self._state, self._backgrounds, sight, pose, trust, first)


build = ChannelModel
