"""What a target looks like, kept apart from either method so that it can check their results."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.features.channels import FOREGROUND, RED_GREEN, YELLOW_BLUE
from keepsight.features.colour import PALETTE, grey_palettes, palette
from keepsight.features.feature_map import (
    DESCRIPTOR_SIZE,
    GRID,
    SQUARE,
    FeatureMap,
    gaussian_taper,
    sample_cells,
    standardise,
)
from keepsight.features.grids import vertex
from keepsight.features.search_crop import in_nodes
from keepsight.model import StateArrays
from keepsight.native.arrays import Doubles1, Floats1, Floats2
from keepsight.native.jit import kernel, subroutine
from keepsight.native.simd import LANES, load, store
from keepsight.native.structs import Struct
from keepsight.native.vectors import copy, dot, mix
from keepsight.params import Params
from keepsight.pose import Pose

RECENT_RATE = 0.06  # how fast the recent template follows the target
TRUSTED_RATE = 0.02  # the same for the trusted one, on frames that are beyond doubt

# A belief rises from 0 to 1 as the similarity to one template goes between these two values.
TRUSTWORTHY = 0.45, 0.7  # to the trusted template: that a match may be learned from
CONFIRMED = 0.5, 0.7  # to the first template: that a change of aspect or angle is real
RIGID = 0.6, 0.85  # to the recent template: that the shape has not changed
RECOGNISABLE = 0.4, 0.6  # to the first template: that the size at which it matches is right

SIZE_RETURN = 1.5  # how fast a box grows back to that size, as a multiple of the method's rate
SIZE_PROBE = 0.1  # the step in log size at which the first template is tried
ASPECT_RETURN, ANGLE_RETURN = 0.02, 0.12  # how fast an unconfirmed change is undone
TAPER_WIDTH = 0.5  # in boxes: cells count less the further they lie from the centre

RECENT, TRUSTED, FIRST = range(3)
_TAPER = gaussian_taper(GRID, TAPER_WIDTH)


class Appearance(NamedTuple):
    descriptor: Floats1
    palette: Floats1


class Similarity(NamedTuple):
    """Normalised correlations with the three templates."""

    recent: float
    trusted: float
    first: float
    recent_colours: float
    """This and the next are Bhattacharyya coefficients of the colours in the box."""
    first_colours: float

    @kernel
    def rigidity(self) -> float:
        """From 0 to 1: how surely the target has kept its shape."""
        return _ramp(self.recent, *RIGID)

    @kernel
    def trust(self) -> float:
        """From 0 to 1: how far long-term memories may learn from the match."""
        return _ramp(self.trusted, *TRUSTWORTHY)


class Templates(Struct):
    """Three descriptors: of recent frames, of those that were beyond doubt, and of the first."""

    descriptors: Floats2
    _palettes: Floats2
    """The target's colours in recent frames, and in the first."""
    _first_aspect: Doubles1
    _size_return: float
    _aspect_return: float

    def __init__(self, params: Params, arrays: StateArrays) -> None:
        self._size_return = min(SIZE_RETURN * params.shape_rates[0], 1.0)
        self._aspect_return = ASPECT_RETURN * bool(params.shape_rates[1])
        self.descriptors = arrays.allocate("target_templates", (3, DESCRIPTOR_SIZE), -2, 2)
        self._palettes = arrays.allocate("palettes", (2, PALETTE), 0, 2)
        self._first_aspect = arrays.allocate("first_log_aspect", (1,), -25, 25, "f8")

    @subroutine
    def compare(self, feature_map: FeatureMap, pose: Pose) -> tuple[Appearance, Similarity]:
        templates, palettes, crop = self.descriptors, self._palettes, feature_map.crop
        if crop.grey:
            templates, palettes = _without_colours(templates), grey_palettes(palettes)
        cells, colours = descriptor_at(feature_map, pose), palette(crop.bins, in_nodes(crop, pose))
        return Appearance(cells, colours), Similarity(
            _cosine(cells, templates[RECENT]),
            _cosine(cells, templates[TRUSTED]),
            _cosine(cells, templates[FIRST]),
            _cosine(colours, palettes[0]) if dot(palettes[0], palettes[0]) else 1.0,
            _cosine(colours, palettes[1]) if dot(palettes[1], palettes[1]) else 1.0,
        )

    @kernel
    def start(self, feature_map: FeatureMap, pose: Pose) -> None:
        seen, _ = self.compare(feature_map, pose)
        for kind in range(len(self.descriptors)):
            copy(self.descriptors[kind], seen.descriptor)
        for kind in range(len(self._palettes)):
            copy(self._palettes[kind], seen.palette)
        self.reframe(pose)

    @kernel
    def reframe(self, pose: Pose) -> None:
        """Take a box's aspect ratio as the one to return to."""
        self._first_aspect[0] = math.log(pose.width / pose.height)

    @kernel
    def learn(self, seen: Appearance, trust: float) -> None:
        templates, palettes, trusted = self.descriptors, self._palettes, TRUSTED_RATE * trust
        mix(templates[RECENT], 1 - RECENT_RATE, seen.descriptor, RECENT_RATE)
        mix(templates[TRUSTED], 1 - trusted, seen.descriptor, trusted)
        for kind, rate in enumerate((RECENT_RATE, 0.0)):
            rate = rate if dot(palettes[kind], palettes[kind]) else 1.0  # blank after a migration
            mix(palettes[kind], 1 - rate, seen.palette, rate)

    @kernel
    def anchor(self, feature_map: FeatureMap, pose: Pose, similarity: Similarity) -> Pose:
        """Undo drift. While the first template matches, the box may not shrink below its size.

        Other cues would draw a loose box in to the object. Once the template no longer matches,
        aspect and angle ease back to the first box's.
        """
        doubt, (x, y, width, height, angle) = 1 - _ramp(similarity.first, *CONFIRMED), pose
        excess = math.log(width / height) - self._first_aspect[0]
        wider, larger = math.exp(-self._aspect_return * doubt * excess / 2), 1.0
        rate = self._size_return * _ramp(similarity.first, *RECOGNISABLE)
        if rate:
            larger = math.exp(rate * max(_size_error(self.descriptors, feature_map, pose), 0.0))
        width, height = width * larger * wider, height * larger / wider
        return Pose(x, y, width, height, angle * (1 - ANGLE_RETURN * doubt))


@kernel
def _ramp(value: float, none: float, full: float) -> float:
    """0 at `none`, 1 at `full`, and straight between them."""
    return min(max((value - none) / (full - none), 0.0), 1.0)


@kernel
def normalise(cells: Floats1) -> None:
    """Make a descriptor comparable. Foreground is left out: it follows whatever is tracked."""
    for i in range(FOREGROUND, DESCRIPTOR_SIZE, LANES):
        cells[i] = 0
    standardise(cells, _TAPER, 1.0)


@subroutine
def descriptor_at(feature_map: FeatureMap, pose: Pose) -> Floats1:
    cells = np.empty(DESCRIPTOR_SIZE, np.float32)
    sample_cells(feature_map, pose, SQUARE, cells)
    normalise(cells)
    return cells


@kernel
def blend(templates: Floats2) -> Floats1:
    """The mean of the trusted and recent templates, at unit length."""
    blended: Floats1 = templates[TRUSTED].copy()
    mix(blended, 0.5, templates[RECENT], 0.5)
    mix(blended, 1 / math.sqrt(dot(blended, blended) + 1e-6), blended, 0.0)
    return blended


@kernel
def as_filter(template: Floats1) -> Floats1:
    """A filter over raw cells. Its response is the similarity to a template, not normalised."""
    weights = np.empty(DESCRIPTOR_SIZE, np.float32)
    for cell in range(len(_TAPER)):
        store(weights, cell * LANES, load(template, cell * LANES) * _TAPER[cell])
    return weights


@kernel
def _without_colours(templates: Floats2) -> Floats2:
    grey: Floats2 = templates.copy()
    for kind in range(len(grey)):
        for cell in range(0, DESCRIPTOR_SIZE, LANES):
            grey[kind, cell + RED_GREEN] = grey[kind, cell + YELLOW_BLUE] = 0
    return grey


@kernel
def _cosine(unit: Floats1, other: Floats1) -> float:
    return dot(unit, other) / math.sqrt(dot(other, other) + 1e-6)


@kernel
def _size_error(templates: Floats2, feature_map: FeatureMap, pose: Pose) -> float:
    """The change in log size at which the first template matches best."""
    first, factor = templates[FIRST], math.exp(SIZE_PROBE)
    less = dot(descriptor_at(feature_map, pose.enlarged(1 / factor, 1 / factor)), first)
    more = dot(descriptor_at(feature_map, pose.enlarged(factor, factor)), first)
    return SIZE_PROBE * vertex(less, dot(descriptor_at(feature_map, pose), first), more)
