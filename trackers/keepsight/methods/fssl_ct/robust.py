"""FSSL-CT as the `robust` preset runs it: a correlation filter over compressive features."""

from functools import partial

import numpy as np
from numpy import float32

from keepsight.features.correlation import Priors, pop_place, refine_peak, scan
from keepsight.features.feature_map import (
    DESCRIPTOR_SIZE,
    GRID,
    SQUARE,
    FeatureMap,
    gaussian_taper,
    sample_cells,
)
from keepsight.features.grids import on_ring
from keepsight.longterm.localiser import Localiser
from keepsight.longterm.templates import Templates
from keepsight.longterm.tracker import LongTermTracker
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
from keepsight.methods.fssl_ct.params import FsslCtParams
from keepsight.methods.fssl_ct.projection import Projection, fold, measure, project
from keepsight.methods.fssl_ct.regression import SIDE, descend
from keepsight.methods.fssl_ct.shape import Rates, reshape
from keepsight.model import StateArrays
from keepsight.native.arrays import Floats1, Floats2, RandomState
from keepsight.native.jit import kernel, subroutine
from keepsight.native.rng import uniform
from keepsight.native.simd import LANES
from keepsight.native.vectors import dot, mix
from keepsight.pose import Pose

_FOCUS = 0.42  # in boxes: features count less the further they lie from the centre
_FOREGROUND = 1.7  # in usual scores: how much colour and motion count beside the filter
_PROXIMITY = 0.6  # the same for distance from the predicted place
_MEAN_RATE = 0.004  # how fast the long-run mean of the surroundings follows them
_FIRST_STEPS = 20  # steps of descent on the first frame; each later frame takes one
_TARGET_RING = 0.03, 0.06, 3  # the nearest and furthest of the target's samples, and how many
_BACKGROUND_RING = 0.25, 1.0, 4  # the same for the background's
_FIRST_REPEATS = 8  # times as many samples on the first frame


class CorrelationLocaliser(Localiser):
    _projection: Projection
    _classes: Classes
    _weights: Floats1
    _surroundings: Floats1
    """The long-run mean of the cells around the target."""
    _templates: Floats2
    _rng: RandomState
    _selection: Selection
    _learning: Learning
    _rates: Rates

    def __init__(self, params: FsslCtParams, arrays: StateArrays, templates: Templates) -> None:
        self._rng, self._templates = arrays.rng, templates.descriptors
        self._shapes = params.sub_regions, params.largest_rectangle
        self._selection = params.as_settings(Selection)
        self._learning, self._rates = params.as_settings(Learning), params.as_settings(Rates)
        count = params.features * LANES
        self._pool = arrays.allocate("pool", (params.features, RECTANGLES, 5), -1, 1)
        self._classes = Classes(
            *(arrays.allocate(name, (2, count), -1e4, 1e4) for name in Classes._fields)
        )
        self._weights = arrays.allocate("weights", (count,), -1e3, 1e3)
        self._surroundings = arrays.allocate("surroundings", (SIDE * SIDE * LANES,), -100, 100)

    def start(self) -> None:
        draw_features(self._pool, self._rng, *self._shapes)
        self.resume()

    def resume(self) -> None:
        self._projection = project(self._pool, gaussian_taper(GRID, _FOCUS))

    @subroutine
    def locate(self, feature_map: FeatureMap, usual: float, proximity: float) -> tuple[Pose, float]:
        """Section 2.4. The second localisation starts from the two best places of the first."""
        weighted, coarse_share, fine_share = self._selection
        overlap = bhattacharyya(self._classes.target, self._classes.background)
        coarse = fold(self._projection, self._weights, select(overlap, coarse_share, weighted))
        fine = fold(self._projection, self._weights, select(overlap, fine_share, weighted))
        priors = Priors(_FOREGROUND * usual, _PROXIMITY * usual * proximity)

        scores = scan(feature_map, coarse, priors)
        pose, merit = refine_peak(feature_map, pop_place(feature_map, scores), fine, priors)
        rival, rival_merit = refine_peak(feature_map, pop_place(feature_map, scores), fine, priors)
        if rival_merit > merit:
            pose = rival

        cells = np.empty(DESCRIPTOR_SIZE, np.float32)
        sample_cells(feature_map, pose, SQUARE, cells)
        score = dot(cells, fine)
        boldness = min(max(score / usual, 0.0), 1.0)
        return reshape(self._templates, feature_map, pose, fine, self._rates, boldness), score

    @subroutine
    def learn(self, feature_map: FeatureMap, pose: Pose, trust: float, first: bool) -> None:
        """Update the Gaussians (section 2.2), select features by them, and fit their weights."""
        repeats = _FIRST_REPEATS if first else 1
        target = self._observe(feature_map, pose, _TARGET_RING, repeats)
        background = self._observe(feature_map, pose, _BACKGROUND_RING, repeats)
        update(self._classes, Classes(target, background), self._learning, first)
        overlap = bhattacharyya(self._classes.target, self._classes.background)
        gains = select(overlap, self._selection.fine_share, self._selection.weighted)

        now = np.empty(len(self._surroundings), np.float32)
        sample_cells(feature_map, pose, (SIDE, SIDE), now)
        rate = 1.0 if first else _MEAN_RATE * (1 + trust) / 2
        mix(self._surroundings, 1 - rate, now, rate)
        for _ in range(_FIRST_STEPS if first else 1):
            descend(self._weights, gains, self._projection, now, self._surroundings)

    @kernel
    def _observe(
        self, feature_map: FeatureMap, pose: Pose, ring: tuple[float, float, int], repeats: int
    ) -> Floats2:
        """The features' Gaussians over boxes in a ring around the pose."""
        near, far, count = ring[0], ring[1], ring[2] * repeats
        cells = np.empty(DESCRIPTOR_SIZE, np.float32)
        seen = np.zeros(self._classes.target.shape, np.float32)
        turn, share = uniform(self._rng), float32(1 / count)
        for k in range(count):
            distance = near + (far - near) * uniform(self._rng)
            sample_cells(feature_map, on_ring(pose, distance, turn + k / count), SQUARE, cells)
            values = measure(self._projection, cells)
            for i in range(len(values)):
                seen[MEAN, i] += values[i] * share
                seen[VARIANCE, i] += values[i] * values[i] * share
        for i in range(len(seen[MEAN])):
            spread = max(seen[VARIANCE, i] - seen[MEAN, i] ** 2, float32(0))
            seen[VARIANCE, i] = spread + float32(1e-4)
        return seen


def build(params: FsslCtParams) -> LongTermTracker:
    return LongTermTracker(params, partial(CorrelationLocaliser, params))
