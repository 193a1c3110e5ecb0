"""What else was in view while the target was seen, and so cannot be the target."""

import numpy as np
from numpy import float32

from keepsight.features.feature_map import DESCRIPTOR_SIZE
from keepsight.geometry import Size
from keepsight.model import StateArrays
from keepsight.native.arrays import Bytes2, Floats1, Floats2
from keepsight.native.jit import kernel, subroutine
from keepsight.native.structs import Struct
from keepsight.pose import Pose
from keepsight.target import clamp

COUNT = 7  # kept at a time: those most like the target
SAME = 0.7  # the similarity at which two descriptors are taken for one object
UNMOVED = 0.5  # the IoU at which a box is where a distractor stood
FADING = 0.99  # multiplies each one's threat whenever another is offered, so old ones give way
_LEVELS = 500.0  # scales a descriptor to bytes; its entries are seldom over a quarter
_THREAT, _ACROSS, _DOWN = range(3)


class Distractors(Struct):
    _descriptors: Bytes2
    _notes: Floats2

    def __init__(self, arrays: StateArrays) -> None:
        self._descriptors = arrays.allocate(
            "distractors", (COUNT, DESCRIPTOR_SIZE), -128, 127, "i1"
        )
        self._notes = arrays.allocate("distractor_notes", (COUNT, 3), 0, 1)

    @subroutine
    def nearest(self, descriptor: Floats1) -> tuple[int, float]:
        """The slot of the distractor that is most like a descriptor, and their similarity."""
        descriptors, best, best_slot = self._descriptors, 0.0, 0
        for slot in range(COUNT):
            product = float32(0)
            for i in range(len(descriptor)):
                product += float32(descriptors[slot, i]) * descriptor[i]
            if product / _LEVELS > best:
                best, best_slot = np.float64(product) / _LEVELS, slot
        return best_slot, min(best, 1.0)

    @kernel
    def stood_at(self, slot: int, pose: Pose, frame: Size) -> bool:
        x, y = self._notes[slot, _ACROSS] * frame.width, self._notes[slot, _DOWN] * frame.height
        return pose.overlap(Pose(x, y, pose.width, pose.height, pose.angle)) > UNMOVED

    @kernel
    def has_room_for(self, threat: float) -> bool:
        """Whether an object is more like the target than one that is kept. Each call fades them."""
        for slot in range(COUNT):
            self._notes[slot, _THREAT] *= FADING
        return bool(threat > self._notes[self._least_threat(), _THREAT])

    @subroutine
    def learn(self, descriptor: Floats1, pose: Pose, frame: Size, threat: float) -> None:
        """Keep a distractor, in place of an older view of it or else of the least threat."""
        slot, similarity = self.nearest(descriptor)
        slot = slot if similarity > SAME else self._least_threat()
        stored, note = self._descriptors[slot], self._notes[slot]
        for i in range(len(descriptor)):
            stored[i] = clamp(np.rint(descriptor[i] * _LEVELS), -128.0, 127.0)
        note[_THREAT] = clamp(threat, 0.0, 1.0)
        note[_ACROSS] = clamp(pose.x / frame.width, 0.0, 1.0)
        note[_DOWN] = clamp(pose.y / frame.height, 0.0, 1.0)

    @kernel
    def _least_threat(self) -> int:
        least = 0
        for slot in range(COUNT):
            if self._notes[slot, _THREAT] < self._notes[least, _THREAT]:
                least = slot
        return least
