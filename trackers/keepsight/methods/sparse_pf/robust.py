"""Sparse-PF over 8 × 8 cells of the feature map, as the `robust` preset runs it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from keepsight.features.correlation import Priors, centre_of, distance_penalty, pop_place, scan
from keepsight.features.feature_map import (
    FeatureMap,
    foreground_contrast,
    foreground_fit,
    gaussian_taper,
    sample_cells,
    standardise,
)
from keepsight.features.grids import offset, on_ring
from keepsight.features.search_crop import CELLS, in_nodes
from keepsight.longterm.localiser import Localiser
from keepsight.longterm.templates import Templates, as_filter, blend
from keepsight.longterm.tracker import LongTermTracker
from keepsight.methods.sparse_pf.coding import PATCH, RMS, Coder, make_coder, project, represent
from keepsight.methods.sparse_pf.params import SparsePfParams
from keepsight.methods.sparse_pf.particles import (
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
from keepsight.methods.sparse_pf.state import State, allocate_state
from keepsight.methods.sparse_pf.templates import renew
from keepsight.model import StateArrays
from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import kernel, subroutine
from keepsight.native.rng import uniform
from keepsight.native.vectors import dot, mix
from keepsight.pose import Pose

_FOCUS = 0.35  # in boxes: cells count less the further they lie from the centre
_CONTEXT = 1.1  # a patch's size, in boxes
_BACKGROUNDS = 4  # patches from around the target, sampled anew on each frame
_BACKGROUND_RING = 0.35, 1.0  # their least and greatest distance, in boxes
_SLOW_RATE, _FAST_RATE = 0.008, 0.05  # how fast the two running means follow the results
_RENEW_TRUST = 0.3  # a result with less trust never becomes a template
_PROPOSAL_FOREGROUND = 1.5  # how much colour and motion count in placing the particles
_SHAPE_RATE = 0.3  # the share taken of a change in size or angle, which is noisier than position

# What is added to a candidate's distance, or taken from it, for each unit of:
_ANCHOR = 0.4  # similarity to the slow mean; nearest templates alone would follow any drift
_BACKGROUND = 0.25  # similarity to the nearest background patch
_FOREGROUND = 12.0  # contrast of colour and motion with its surroundings
_FIT = 1.5  # how well it encloses that foreground
_GROWTH = 0.4  # log area, as a target that turns away seems to shrink
_PROXIMITY = 2.0  # the penalty on distance from the predicted place

_TAPER = gaussian_taper(CELLS, _FOCUS)
_FIRST, _SLOW, _FAST = range(3)
"""The templates that are never replaced: the first patch, and two running means of the results."""


class Backgrounds(NamedTuple):
    templates: Floats2
    weight: float


class ParticleLocaliser(Localiser):
    _state: State
    _backgrounds: Backgrounds
    _templates: Floats2
    """The long-term tracker's templates, as distinct from this method's in `_state`."""

    def __init__(self, params: SparsePfParams, arrays: StateArrays, templates: Templates) -> None:
        self._templates = templates.descriptors
        self._state = allocate_state(arrays, params)
        backgrounds = arrays.allocate("backgrounds", (_BACKGROUNDS, PATCH), -10, 10)
        self._backgrounds = Backgrounds(backgrounds, params.background_weight)

    @subroutine
    def locate(self, feature_map: FeatureMap, usual: float, proximity: float) -> tuple[Pose, float]:
        """Section 4, in narrowing rounds. The score is the correlation with a running mean."""
        particles, templates, _, rng, motion, coding, _ = self._state
        coder, dots = make_coder(templates, coding), np.empty(_BACKGROUNDS, np.float32)
        centre = centre_of(feature_map)
        patch, distances = np.empty(PATCH, np.float32), np.empty(len(particles), np.float32)
        _propose(particles, self._templates, feature_map, proximity)
        best = np.inf
        for stage in range(motion.rounds):
            scatter(particles, centre, motion, 1.0, stage, rng)
            for i in range(len(particles)):
                pose = pose_of(particles[i], centre)
                _read_patch(feature_map, pose, patch)
                distance = represent(patch, coder, best)
                best = min(best, distance)
                distance += _unlike(patch, coder, self._backgrounds, dots)
                distances[i] = distance + _unlikely(feature_map, centre, pose, proximity)
            resample(particles, distances, motion.sharpness, rng)

        result = local_mean(particles)
        recentre(particles, result)
        _read_patch(feature_map, pose_of(result, centre), patch)
        score = max(dot(patch, templates[_SLOW]), dot(patch, templates[_FAST]))
        for axis in range(LOG_WIDTH, DIMENSIONS):
            result[axis] *= _SHAPE_RATE
        return pose_of(result, centre), score / (RMS * RMS * PATCH)

    @subroutine
    def learn(self, feature_map: FeatureMap, pose: Pose, trust: float, first: bool) -> None:
        _, templates, weights, rng, _, coding, renewal = self._state
        patch = np.empty(PATCH, np.float32)
        _read_patch(feature_map, pose, patch)
        if first:
            for t in range(len(templates)):
                mix(templates[t], 0.0, patch, 1.0)
                weights[t] = 1 / len(templates)
        elif trust >= _RENEW_TRUST:
            renew(
                patch,
                make_coder(templates, coding),
                weights,
                renewal,
                _FAST + 1,
            )
        for t, rate in ((_SLOW, _SLOW_RATE * (1 + trust) / 2), (_FAST, _FAST_RATE)):
            mix(templates[t], 1 - rate, patch, rate)
        turn, (near, far) = uniform(rng), _BACKGROUND_RING
        for b in range(_BACKGROUNDS):
            beside = on_ring(pose, near + (far - near) * uniform(rng), turn + b / _BACKGROUNDS)
            _read_patch(feature_map, beside, self._backgrounds.templates[b])


@kernel
def _propose(
    particles: Floats2, templates: Floats2, feature_map: FeatureMap, proximity: float
) -> None:
    """Move three quarters of the particles to the window's most promising places.

    A walk alone would need thousands of particles to cover the whole window.
    """
    scores = scan(feature_map, as_filter(blend(templates)), Priors(_PROPOSAL_FOREGROUND, proximity))
    for quarter in range(1, 4):
        across, down = offset(centre_of(feature_map), pop_place(feature_map, scores))
        for i in range(quarter, len(particles), 4):
            particles[i, ACROSS], particles[i, DOWN] = across, down


@kernel
def _read_patch(feature_map: FeatureMap, pose: Pose, patch: Floats1) -> None:
    sample_cells(feature_map, pose.enlarged(_CONTEXT, _CONTEXT), (CELLS, CELLS), patch)
    standardise(patch, _TAPER, RMS * math.sqrt(PATCH))


@kernel
def _unlike(patch: Floats1, coder: Coder, backgrounds: Backgrounds, dots: Floats1) -> float:
    """How much more a patch, just coded, is like the background than like the slow mean."""
    project(patch, backgrounds.templates, dots)
    nearest = 0.0
    for i in range(len(dots)):
        nearest = max(nearest, dots[i])
    return _BACKGROUND * backgrounds.weight * nearest - _ANCHOR * float(coder.dots[_SLOW])


@kernel
def _unlikely(feature_map: FeatureMap, centre: Pose, pose: Pose, proximity: float) -> float:
    """What speaks against a pose, apart from its patch."""
    x, y, _, _ = in_nodes(feature_map.crop, pose)
    return (
        _PROXIMITY * proximity * distance_penalty(centre, pose.x - centre.x, pose.y - centre.y)
        - _FOREGROUND * foreground_contrast(feature_map.foreground, x, y, 2.0 * CELLS)
        - _FIT * foreground_fit(feature_map, pose)
        - _GROWTH * math.log(pose.width * pose.height / (centre.width * centre.height))
    )


def build(params: SparsePfParams) -> LongTermTracker:
    return LongTermTracker(params, partial(ParticleLocaliser, params))
