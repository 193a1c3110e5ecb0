"""The stage that turns pixels into a feature map, with the colour and motion models it needs."""

from typing import NamedTuple

import numpy as np

from keepsight.features import colour
from keepsight.features.channels import compute_channels
from keepsight.features.cues import CELLS, Cues, in_nodes, sample_cues
from keepsight.features.feature_map import FeatureMap, integrate
from keepsight.features.grids import overlay, scaled
from keepsight.features.motion import SHAKE, UNKNOWN, measure_motion
from keepsight.features.sampling import warp
from keepsight.model import Store
from keepsight.native.arrays import Floats2, Pixels
from keepsight.native.jit import entry, kernel, lean
from keepsight.native.simd import LANES, splat, store
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.view import View

COLOUR_RATES = 0.02, 0.05  # how fast the histograms follow the target and what is around it
PATCH = 64  # nodes across the previous patch


class State(NamedTuple):
    histograms: Floats2
    previous_patch: Floats2
    """The brightness around the target in the last accepted frame."""


class FeatureExtractor:
    def __init__(self, params: Params, store: Store) -> None:
        self.histograms = store.allocate("histograms", (2, colour.BINS), 0, 2)
        patch = store.allocate("previous_patch", (PATCH, PATCH), 2 * UNKNOWN, 2)
        self._state = State(self.histograms, patch)
        self._weights = float(params.colour_weight), float(params.movement_weight)

    def sample(
        self, view: View, pose: Pose, cells: tuple[int, int], last: Pose | None = None
    ) -> Cues:
        """Rows × columns `cells` around `pose`, with any motion since the `last` accepted pose."""
        pixels, corner, step, _ = view.sharpest(pose, cells[1] / CELLS, cells[0] / CELLS)
        return _sample(
            self._state, pixels, corner, step, pose, cells, last or pose, last is not None
        )

    def extract(self, cues: Cues) -> FeatureMap:
        return _extract(cues, self._weights)

    def start(self, cues: Cues, pose: Pose) -> None:
        self.learn_at(cues, pose, (1.0, 1.0))

    def learn(self, cues: Cues, pose: Pose, *, colours: bool) -> None:
        self.learn_at(cues, pose, COLOUR_RATES if colours else (0.0, 0.0))

    def learn_at(self, cues: Cues, pose: Pose, rates: tuple[float, float]) -> None:
        """Keep the patch for the next frame's motion, and move the two histograms by `rates`."""
        _learn(self._state, cues, pose, rates)


@entry
def _sample(
    state: State,
    pixels: Pixels,
    corner: tuple[float, float],
    step: tuple[float, float],
    pose: Pose,
    cells: tuple[int, int],
    last: Pose,
    near: bool,
) -> Cues:
    rows, columns = cells
    cues = sample_cues(
        pixels, corner, step, state.histograms, scaled(pose, columns / CELLS, rows / CELLS), cells
    )
    if near:
        before = np.empty((2 * (rows + SHAKE), 2 * (columns + SHAKE)), np.float32)
        padded = scaled(pose, (columns + SHAKE) / CELLS, (rows + SHAKE) / CELLS)
        grid = overlay(padded, before.shape, _patch_area(last), state.previous_patch.shape)
        warp(state.previous_patch, grid, UNKNOWN, before)
        measure_motion(cues.opponents[0], before, cues.motion)
        for row in range(2 * rows):
            for i in range(2 * columns):
                cues.motion[row, i] *= np.float32(cues.bins[row, i] != colour.OUTSIDE)
    return cues


@entry
def _extract(cues: Cues, weights: tuple[float, float]) -> FeatureMap:
    (rows, columns), bins = cues.bins.shape, cues.bins
    foreground = np.empty((rows, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            foreground[y, x] = np.float32(weights[0]) * cues.posterior[y, x]
    channels = compute_channels(cues.planes, cues.opponents, foreground)
    for y in range(rows):
        for x in range(columns):
            foreground[y, x] += np.float32(weights[1]) * cues.motion[y, x]
        if bins[y, 0] == colour.OUTSIDE or bins[y, -1] == colour.OUTSIDE:
            for x in range(columns):
                if bins[y, x] == colour.OUTSIDE:
                    store(channels, (y * columns + x) * LANES, splat(0.0))
    return FeatureMap(cues, channels, integrate(foreground))


@kernel
def standing_out(histograms: Floats2, cues: Cues, pose: Pose) -> tuple[float, float, float]:
    """How far a box stands out by colour and by motion, and how familiar its scene is."""
    box, scene = in_nodes(cues, pose), colour.scene_similarity(cues.bins, histograms)
    return _contrast(cues.posterior, cues, box), _contrast(cues.motion, cues, box), scene


@lean
def _contrast(plane: Floats2, cues: Cues, box: tuple[float, float, float, float]) -> float:
    """The mean inside the box less that around it, of the nodes in the frame."""
    x, y, width, height = box
    inside = around = 0.0
    inner = outer = 1e-3
    for row in range(max(int(y - height), 0), min(int(y + height), plane.shape[0]), 2):
        for i in range(max(int(x - width), 0), min(int(x + width), plane.shape[1])):
            known = cues.bins[row, i] != colour.OUTSIDE
            if abs(row + 0.5 - y) < height / 2 and abs(i + 0.5 - x) < width / 2:
                inside, inner = inside + plane[row, i], inner + known
            else:
                around, outer = around + plane[row, i], outer + known
    return inside / inner - around / outer


@entry
def _learn(state: State, cues: Cues, pose: Pose, rates: tuple[float, float]) -> None:
    patch = state.previous_patch
    colour.learn_colours(state.histograms, cues.bins, in_nodes(cues, pose), rates)
    grid = overlay(_patch_area(pose), patch.shape, cues.region, cues.bins.shape)
    warp(cues.opponents[0], grid, UNKNOWN, patch)


@kernel
def _patch_area(pose: Pose) -> Pose:
    return scaled(pose, PATCH / (2 * CELLS), PATCH / (2 * CELLS))
