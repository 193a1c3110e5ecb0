"""The stage that turns pixels into a feature map, with the colour and motion models it needs."""

import numpy as np

from keepsight.features import colour
from keepsight.features.channels import compute_channels
from keepsight.features.feature_map import FeatureMap, integrate
from keepsight.features.grids import overlay
from keepsight.features.motion import SHAKE, UNKNOWN, measure_motion
from keepsight.features.sampling import warp
from keepsight.features.search_crop import CELLS, SearchCrop, in_nodes, sample_search_crop
from keepsight.model import StateArrays
from keepsight.native.arrays import Floats2
from keepsight.native.jit import kernel, subroutine
from keepsight.native.simd import LANES, splat, store
from keepsight.native.structs import Struct
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.windows.views import Views

COLOUR_RATES = 0.02, 0.05  # how fast the histograms follow the target and what is around it
FIRST_COLOURS, NO_COLOURS = (1.0, 1.0), (0.0, 0.0)  # the same on the first frame, and in doubt
PATCH = 64  # nodes across the previous patch


class FeatureExtractor(Struct):
    _histograms: Floats2
    _previous_patch: Floats2
    """The brightness around the target in the last accepted frame."""
    _colour_weight: float
    _movement_weight: float

    def __init__(self, params: Params, arrays: StateArrays) -> None:
        self._histograms = arrays.allocate("histograms", (2, colour.BINS), 0, 2)
        self._previous_patch = arrays.allocate("previous_patch", (PATCH, PATCH), 2 * UNKNOWN, 2)
        self._colour_weight, self._movement_weight = params.colour_weight, params.movement_weight

    @subroutine
    def sample(self, views: Views, pose: Pose, cells: tuple[int, int]) -> SearchCrop:
        """Rows × columns `cells` around `pose`, without motion."""
        wider, taller = cells[1] / CELLS, cells[0] / CELLS
        pixels, corner, step = views.sharpest(pose, wider, taller)
        region = pose.enlarged(wider, taller)
        return sample_search_crop(pixels, corner, step, self._histograms, region, cells)

    @kernel
    def add_motion(self, crop: SearchCrop, pose: Pose, last: Pose) -> None:
        """Fill in the motion of a crop around `pose`, since the frame whose match was `last`."""
        (rows, columns), patch = crop.bins.shape, self._previous_patch
        before = np.empty((rows + 2 * SHAKE, columns + 2 * SHAKE), np.float32)
        padded = pose.enlarged((columns / 2 + SHAKE) / CELLS, (rows / 2 + SHAKE) / CELLS)
        warp(patch, overlay(padded, before.shape, _patch_area(last), patch.shape), UNKNOWN, before)
        measure_motion(crop.opponents[0], before, crop.motion)
        for row in range(rows):
            for i in range(columns):
                crop.motion[row, i] *= np.float32(crop.bins[row, i] != colour.OUTSIDE)

    @subroutine
    def extract(self, crop: SearchCrop) -> FeatureMap:
        (rows, columns), bins = crop.bins.shape, crop.bins
        by_colour, by_movement = np.float32(self._colour_weight), np.float32(self._movement_weight)
        foreground = np.empty((rows, columns), np.float32)
        for y in range(rows):
            for x in range(columns):
                foreground[y, x] = by_colour * crop.posterior[y, x]
        channels = compute_channels(crop.planes, crop.opponents, foreground)
        for y in range(rows):
            for x in range(columns):
                foreground[y, x] += by_movement * crop.motion[y, x]
            if bins[y, 0] == colour.OUTSIDE or bins[y, -1] == colour.OUTSIDE:
                for x in range(columns):
                    if bins[y, x] == colour.OUTSIDE:
                        store(channels, (y * columns + x) * LANES, splat(0.0))
        return FeatureMap(crop, channels, integrate(foreground))

    @subroutine
    def learn(self, crop: SearchCrop, pose: Pose, rates: tuple[float, float]) -> None:
        """Keep the patch for the next frame's motion, and move the two histograms by `rates`."""
        patch = self._previous_patch
        colour.learn_colours(self._histograms, crop.bins, in_nodes(crop, pose), rates)
        grid = overlay(_patch_area(pose), patch.shape, crop.region, crop.bins.shape)
        warp(crop.opponents[0], grid, UNKNOWN, patch)

    @kernel
    def standing_out(self, crop: SearchCrop, pose: Pose) -> tuple[float, float, float]:
        """How far a box stands out by colour and by motion, and how familiar its scene is."""
        known = colour.grey_histograms(self._histograms) if crop.grey else self._histograms
        box, scene = in_nodes(crop, pose), colour.scene_similarity(crop.bins, known)
        return _contrast(crop.posterior, crop, box), _contrast(crop.motion, crop, box), scene


@kernel
def _contrast(plane: Floats2, crop: SearchCrop, box: tuple[float, float, float, float]) -> float:
    """The mean inside the box less that around it, of the nodes in the frame."""
    x, y, width, height = box
    inside = around = 0.0
    inner = outer = 1e-3
    for row in range(max(int(y - height), 0), min(int(y + height), plane.shape[0]), 2):
        for i in range(max(int(x - width), 0), min(int(x + width), plane.shape[1])):
            known = crop.bins[row, i] != colour.OUTSIDE
            if abs(row + 0.5 - y) < height / 2 and abs(i + 0.5 - x) < width / 2:
                inside, inner = inside + plane[row, i], inner + known
            else:
                around, outer = around + plane[row, i], outer + known
    return inside / inner - around / outer


@kernel
def _patch_area(pose: Pose) -> Pose:
    return pose.enlarged(PATCH / (2 * CELLS), PATCH / (2 * CELLS))
