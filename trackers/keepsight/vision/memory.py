"""What a target looks like, kept apart from either method so that it can judge their results."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.native.arrays import Floats1, Floats2, Pixels
from keepsight.native.jit import entry, kernel, lean
from keepsight.native.simd import LANES, load, store
from keepsight.native.vectors import dot, mix
from keepsight.vision.channels import OBJECTNESS, channels_of, tones_of
from keepsight.vision.colour import bins_of, familiarity, learn_colours, posterior
from keepsight.vision.grids import overlay, scaled
from keepsight.vision.matching import Leaning, climb, scan, take_peak
from keepsight.vision.movement import SHAKE, UNKNOWN, is_still, movement
from keepsight.vision.pose import Pose
from keepsight.vision.sampling import resample, warp
from keepsight.vision.sight import (
    CELLS,
    DESCRIPTION,
    GRID,
    SQUARE,
    Sight,
    describe,
    in_nodes,
    integrate,
    standardise,
    taper_of,
)

RECENT, TRUSTED, FIRST = range(3)
BACKDROP = 64
"""Nodes across the remembered window."""

_TAPER = taper_of(GRID, 0.5)
_RECENT_RATE = 0.06
_TRUSTED_RATE = 0.02
_COLOUR_RATE = 0.02
_SURROUND_RATE = 0.05
_SEARCH_OBJECTNESS = 2.0
_SEARCH_PEAKS = 3


class Memory(NamedTuple):
    colours: Floats2
    likenesses: Floats2
    """Three descriptions: of recent frames, of those that were beyond doubt, and of the first."""
    backdrop: Floats2
    """The brightness around the target in the last accepted frame."""


class Cues(NamedTuple):
    colour_weight: float
    movement_weight: float


class Likeness(NamedTuple):
    """Correlations with the three remembered descriptions."""

    recent: float
    trusted: float
    first: float
    scene: float
    """How far the window's colours are those seen around the target."""


@entry
def look(
    memory: Memory,
    cues: Cues,
    pixels: Pixels,
    pose: Pose,
    cells: tuple[int, int],
    last: Pose,
    near: bool,
) -> tuple[Sight, bool]:
    """A window of rows × columns `cells` around `pose`, and whether the target stood still.

    Only a window `near` the `last` accepted pose can show movement.
    """
    rows, columns = cells
    region = scaled(pose, columns / CELLS, rows / CELLS)
    planes = resample(pixels, region, 4 * rows, 4 * columns)
    tones = tones_of(planes)
    bins, brightness = bins_of(tones), tones[0]
    objectness = posterior(bins, memory.colours, cues.colour_weight)
    channels = channels_of(planes, tones, objectness)
    still = False
    if near:
        before = np.empty((2 * (rows + SHAKE), 2 * (columns + SHAKE)), np.float32)
        padded = scaled(pose, (columns + SHAKE) / CELLS, (rows + SHAKE) / CELLS)
        grid = overlay(padded, before.shape, _behind(last), memory.backdrop.shape)
        warp(memory.backdrop, grid, UNKNOWN, before)
        still = is_still(brightness, before, 2 * GRID)
        mix(objectness, 1.0, movement(brightness, before), cues.movement_weight)
    return Sight(region, channels, integrate(objectness), bins, brightness), still


@kernel
def _behind(pose: Pose) -> Pose:
    return scaled(pose, BACKDROP / (2 * CELLS), BACKDROP / (2 * CELLS))


@lean
def sign(cells: Floats1) -> None:
    """Make a description comparable. Objectness is left out: it follows whatever is tracked."""
    for i in range(OBJECTNESS, DESCRIPTION, LANES):
        cells[i] = 0
    standardise(cells, _TAPER, 1.0)


@kernel
def signature(sight: Sight, pose: Pose) -> Floats1:
    cells = np.empty(DESCRIPTION, np.float32)
    describe(sight, pose, SQUARE, cells)
    sign(cells)
    return cells


@entry
def compare(memory: Memory, sight: Sight, pose: Pose) -> Likeness:
    cells, known = signature(sight, pose), memory.likenesses
    recent, trusted = _cosine(cells, known[RECENT]), _cosine(cells, known[TRUSTED])
    scene = familiarity(sight.bins, memory.colours)
    return Likeness(recent, trusted, _cosine(cells, known[FIRST]), scene)


@lean
def _cosine(unit: Floats1, other: Floats1) -> float:
    return dot(unit, other) / math.sqrt(dot(other, other) + 1e-6)


@kernel
def blended_likeness(memory: Memory, recent_share: float) -> Floats1:
    """The trusted and recent descriptions mixed, at unit length."""
    weights: Floats1 = memory.likenesses[TRUSTED].copy()
    mix(weights, 1 - recent_share, memory.likenesses[RECENT], recent_share)
    mix(weights, 1 / math.sqrt(dot(weights, weights) + 1e-6), weights, 0.0)
    return weights


@kernel
def likeness_filter(memory: Memory, recent_share: float) -> Floats1:
    """Weights over raw cells whose response is the blended likeness, but for its normalisation."""
    weights = blended_likeness(memory, recent_share)
    for cell in range(len(_TAPER)):
        store(weights, cell * LANES, load(weights, cell * LANES) * _TAPER[cell])
    return weights


@entry
def search(memory: Memory, sight: Sight, recent_share: float) -> tuple[Pose, float]:
    """The place in the window that is most like a blend of the trusted and recent descriptions."""
    wanted = blended_likeness(memory, recent_share)
    weights = likeness_filter(memory, recent_share)
    leaning = Leaning(_SEARCH_OBJECTNESS, 0.0)
    scores = scan(sight, weights, leaning)
    best, best_pose = -2.0, sight.region
    for _ in range(_SEARCH_PEAKS):
        pose = climb(sight, take_peak(sight, scores), weights, leaning)[0]
        likeness = dot(signature(sight, pose), wanted)
        if likeness > best:
            best, best_pose = likeness, pose
    return best_pose, best


@entry
def remember(memory: Memory, sight: Sight, pose: Pose, trust: float, first: bool) -> None:
    """Learn from an accepted frame. `trust`, from 0 to 1, is how sure it is to show the target."""
    cells = signature(sight, pose)
    for kind, usual in enumerate((_RECENT_RATE, _TRUSTED_RATE * trust, 0.0)):
        rate = 1.0 if first else usual
        mix(memory.likenesses[kind], 1 - rate, cells, rate)
    rates = (1.0, 1.0) if first else (_COLOUR_RATE, _SURROUND_RATE)
    learn_colours(memory.colours, sight.bins, in_nodes(sight, pose), rates)
    grid = overlay(_behind(pose), memory.backdrop.shape, sight.region, sight.bins.shape)
    warp(sight.brightness, grid, UNKNOWN, memory.backdrop)
