"""What a method gives the tracker that surrounds it."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from keepsight.native.arrays import Pixels
from keepsight.pose import Pose
from keepsight.result import Status
from keepsight.target import TargetState
from keepsight.view import View


class StoredArray(NamedTuple):
    values: NDArray[Any]
    low: float
    high: float


class Store(dict[str, StoredArray]):
    """The arrays that a model learns in, by name. Snapshots hold them all."""

    def __init__(self) -> None:
        self.rng = self.allocate("rng", (1,), 0, 2**64, np.uint64)

    def allocate(
        self, name: str, shape: tuple[int, ...], low: float, high: float, dtype: DTypeLike = "f4"
    ) -> NDArray[Any]:
        """Any values from `low` to `high` must be safe to use."""
        self[name] = StoredArray(np.zeros(shape, dtype), low, high)
        return self[name].values


class Model(ABC):
    """A target's appearance, and the way to follow it."""

    def __init__(self) -> None:
        self.store = Store()

    @abstractmethod
    def start(self, pixels: Pixels, pose: Pose) -> None:
        """Learn the target from its first frame, which is whole."""

    @abstractmethod
    def region(self, target: TargetState, elapsed: int) -> Pose:
        """All that `update` will read."""

    @abstractmethod
    def update(self, view: View, target: TargetState, elapsed: int) -> None:
        """Bring the target up to date from the pixels of a window."""


class PaperModel(Model):
    """As published: the best match is always taken, so a target is never lost."""

    @abstractmethod
    def step(self, pixels: Pixels, pose: Pose, spread: float) -> tuple[Pose, float]:
        """Locate and learn; returns the pose, and the share of the target that looks right."""

    def update(self, view: View, target: TargetState, elapsed: int) -> None:
        left, top = view.corner
        last = target.pose.shifted(-left, -top)
        pose, target.confidence = self.step(view.pixels, last, spread_after(elapsed))
        target.accept(pose.shifted(left, top), elapsed)
        if target.confidence < 0.5:
            target.status = Status.OCCLUDED


def spread_after(frames: int) -> float:
    """How many times further than in one frame a target may have wandered."""
    return math.sqrt(min(frames, 5))
