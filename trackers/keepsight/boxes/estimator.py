"""The stage that fits a method's box to the target, with the network."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.boxes.crops import SIDE, crop_at, edges_of
from keepsight.boxes.design import KEPT, KEYS
from keepsight.boxes.network import Output, Quality, infer, keys_of, packed_weights
from keepsight.features.grids import moved
from keepsight.features.search_crop import SearchCrop
from keepsight.geometry import Size
from keepsight.model import StateArrays
from keepsight.native.arrays import Doubles1, Floats1, Floats2, Floats3, Pictures
from keepsight.native.jit import entry, kernel, subroutine
from keepsight.native.structs import Struct
from keepsight.native.vectors import copy
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.target import TargetState

HALF_ERROR = 0.18  # in boxes: an edge that is expected to be this far off counts half
MARGIN = 0.1  # edges move out by this share of their expected error, as thin parts get missed
RIGID_DISCOUNT = 0.7  # the share of a correction that is dropped if the target looks unchanged
SIGNIFICANT = 5.0  # a correction of this many expected errors gets half of that discount
SHAPE_STEPS = 3  # an estimate of size or aspect counts as this many of the method's own steps
AT_BORDER = 0.08  # in boxes: an edge this near the frame's is taken as cut off by it
OVERHANG_DECAY = 0.03  # how fast the part of a box beyond the frame shrinks, as it is not seen
SETTLED = 0.04  # in boxes: after a smaller correction, the network skips one frame
REFERENCE_AGE = 8  # frames after which the recent reference is replaced

FIRST, RECENT = range(2)
UNCHECKED = math.inf


class BoxEstimate(NamedTuple):
    pose: Pose
    has_quality: bool
    """False without the network."""
    quality: Quality
    correction: float
    """In boxes: the furthest that an edge was moved. UNCHECKED if the network was skipped."""


class BoxEstimator(Struct):
    """The network compares a crop with two references: the first frame's and a recent one.

    They are stored as pictures, which stay valid when the weights change.
    """

    _enabled: bool
    _weights: Floats1
    _gains: tuple[float, float]
    """How far a box's scale and its aspect move towards a sure estimate in a frame."""
    _images: Pictures
    _boxes: Floats2
    _keys: Floats3
    _last: Doubles1
    """The last estimate's quality, and whether that estimate left the box settled."""

    def __init__(self, params: Params, arrays: StateArrays) -> None:
        self._enabled, self._weights = params.estimate_box, packed_weights()
        scale, aspect = (1 - (1 - rate) ** SHAPE_STEPS for rate in params.shape_rates)
        self._gains = scale, aspect
        self._images = arrays.allocate("reference_images", (2, 3, SIDE, SIDE), 0, 255, "u1")
        self._boxes = arrays.allocate("reference_boxes", (2, 4), -4, 4)
        self._last = arrays.allocate("last_verdict", (len(Quality._fields) + 1,), -10, 10, "f8")
        self._keys = np.zeros((2, len(KEPT), KEYS), np.float32)

    @kernel
    def start(self, search_crop: SearchCrop, pose: Pose) -> None:
        if self._enabled:
            self._remember(search_crop, pose, FIRST)

    @entry
    def embed(self, slot: int) -> None:
        """Work out a reference's keys from its picture."""
        stored, image = self._images[slot].reshape(-1), np.empty((3, SIDE, SIDE), np.float32)
        samples = image.reshape(-1)
        for i in range(len(samples)):
            samples[i] = np.float32(stored[i]) / np.float32(255)
        copy(self._keys[slot], keys_of(self._weights, image))

    @kernel
    def may_rest(self, target: TargetState) -> bool:
        return bool(self._last[-1] > 0 and not target.misses)

    @kernel
    def rest(self, pose: Pose) -> BoxEstimate:
        """The pose as it is, with the last frame's quality."""
        last = self._last
        return BoxEstimate(pose, True, Quality(last[0], last[1], last[2], last[3]), UNCHECKED)

    @kernel
    def estimate(
        self, search_crop: SearchCrop, pose: Pose, frame: Size, rigidity: float
    ) -> BoxEstimate:
        """`rigidity`, from 0 to 1, is how surely the target has kept its shape."""
        if not (self._enabled and self._has_references()):
            return BoxEstimate(pose, False, Quality(0.0, 0.0, 0.0, 0.0), 0.0)
        output = infer(self._weights, self._keys, self._boxes, search_crop, pose)
        pose, correction = _fuse(pose, output, self._gains, RIGID_DISCOUNT * rigidity, frame)
        return BoxEstimate(pose, True, output.quality, correction)

    @kernel
    def learn(
        self, search_crop: SearchCrop, estimate: BoxEstimate, target: TargetState, clear: bool
    ) -> None:
        if not estimate.has_quality:
            self.start(search_crop, target.pose)  # restored from a snapshot that had no references
            return
        last = self._last
        last[0], last[1], last[2], last[3] = estimate.quality
        last[4] = estimate.correction < SETTLED
        if clear and target.hits % REFERENCE_AGE == 0:
            self._remember(search_crop, target.pose, RECENT)

    @kernel
    def _has_references(self) -> bool:
        return bool(self._boxes.any())

    @subroutine
    def _remember(self, search_crop: SearchCrop, pose: Pose, first_slot: int) -> None:
        """Store a reference in a slot, and in the slots after it."""
        crop = crop_at(search_crop, pose)
        samples, edges = crop.image.reshape(-1), edges_of(crop.box, pose)
        for slot in range(first_slot, RECENT + 1):
            stored = self._images[slot].reshape(-1)
            for i in range(len(samples)):
                stored[i] = np.int32(samples[i] * np.float32(255) + np.float32(0.5))
            for i in range(len(edges)):
                self._boxes[slot, i] = min(max(edges[i], -4.0), 4.0)
            self.embed(slot)


@kernel
def _fuse(
    pose: Pose, output: Output, gains: tuple[float, float], discount: float, frame: Size
) -> tuple[Pose, float]:
    """Move each edge of `pose` towards the estimate's, the further the surer that is."""
    box, edges, errors, quality = output
    own, shifts = edges_of(box, pose), np.empty((2, 2))
    presence = 1 / (1 + math.exp(-quality.presence))
    for axis in range(2):
        start = edges[axis] - MARGIN * errors[axis]
        end = edges[axis + 2] + MARGIN * errors[axis + 2]
        limits = -box[axis] / box[axis + 2], (frame[axis] - box[axis]) / box[axis + 2]
        span = _uncut(start, end, own[axis + 2] - own[axis], limits)
        for side in range(2):
            edge = axis + 2 * side
            shift, error = span[side] - own[edge], errors[edge]
            weight = 1 - discount / (1 + (shift / (SIGNIFICANT * error)) ** 2)
            shifts[axis, side] = shift * weight * presence / (1 + (error / HALF_ERROR) ** 2)
    wider = math.log(max(1 + (shifts[0, 1] - shifts[0, 0]) / (own[2] - own[0]), 0.3))
    taller = math.log(max(1 + (shifts[1, 1] - shifts[1, 0]) / (own[3] - own[1]), 0.3))
    scale, aspect = gains[0] * (wider + taller) / 2, gains[1] * (wider - taller) / 2
    across = (shifts[0, 0] + shifts[0, 1]) / 2
    down = (shifts[1, 0] + shifts[1, 1]) / 2
    x, y, width, height, angle = moved(pose, across, down)
    fitted = Pose(x, y, width * math.exp(scale + aspect), height * math.exp(scale - aspect), angle)
    return fitted, max(abs(across) + abs(scale + aspect) / 2, abs(down) + abs(scale - aspect) / 2)


@kernel
def _uncut(
    start: float, end: float, length: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """The network sees only a target's part in the frame. Beyond it, the box keeps its `length`."""
    hidden = max(length - (end - start), 0.0) * (1 - OVERHANG_DECAY)
    cut_start, cut_end = start < limits[0] + AT_BORDER, end > limits[1] - AT_BORDER
    if cut_start == cut_end:
        return start, end
    return (start - hidden, end) if cut_start else (start, end + hidden)
