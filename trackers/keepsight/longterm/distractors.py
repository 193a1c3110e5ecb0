"""What else was in view while the target was seen, and so cannot be the target."""

import numpy as np
from numpy import float32

from keepsight.features.feature_map import DESCRIPTOR_SIZE
from keepsight.geometry import Size
from keepsight.model import Store
from keepsight.native.arrays import Bytes2, Floats1
from keepsight.native.jit import brief_entry
from keepsight.pose import Pose

COUNT = 7  # kept at a time: those most like the target
SAME = 0.7  # the similarity at which two descriptors are taken for one object
UNMOVED = 0.5  # the IoU at which a box is where a distractor stood
FADING = 0.99  # of each one's claim to its place, whenever another is offered
_LEVELS = 500.0  # for each unit of a descriptor, whose entries are seldom over a quarter


class Distractors:
    def __init__(self, store: Store) -> None:
        self.descriptors = store.allocate("distractors", (COUNT, DESCRIPTOR_SIZE), -128, 127, "i1")
        notes = store.allocate("distractor_notes", (COUNT, 3), 0, 1)
        self._threats, self._places = notes[:, 0], notes[:, 1:]

    def nearest(self, descriptor: Floats1) -> tuple[int, float]:
        """The one that is most like a descriptor, and their similarity."""
        return nearest(self.descriptors, descriptor)

    def stood_at(self, slot: int, pose: Pose, frame: Size) -> bool:
        across, down = self._places[slot].tolist()
        return pose.overlap(Pose(across * frame.width, down * frame.height, *pose[2:])) > UNMOVED

    def has_room_for(self, threat: float) -> bool:
        """`threat` is how like the target it is. Asking weakens the claims of those kept."""
        self._threats *= FADING
        return bool(threat > self._threats.min())

    def learn(self, descriptor: Floats1, pose: Pose, frame: Size, threat: float) -> None:
        """It replaces an older view of the same object, or else the least threat."""
        slot, similarity = self.nearest(descriptor)
        slot = slot if similarity > SAME else int(self._threats.argmin())
        self.descriptors[slot] = np.rint(descriptor * _LEVELS).clip(-128, 127)
        self._threats[slot] = min(max(threat, 0.0), 1.0)
        self._places[slot] = np.clip((pose.x / frame.width, pose.y / frame.height), 0, 1)


@brief_entry
def nearest(descriptors: Bytes2, descriptor: Floats1) -> tuple[int, float]:
    best, best_slot = 0.0, 0
    for slot in range(len(descriptors)):
        product = float32(0)
        for i in range(len(descriptor)):
            product += float32(descriptors[slot, i]) * descriptor[i]
        if product / _LEVELS > best:
            best, best_slot = np.float64(product) / _LEVELS, slot
    return best_slot, min(best, 1.0)
