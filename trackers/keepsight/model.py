"""What a method gives the tracker that surrounds it."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from keepsight.geometry import Window
from keepsight.native.arrays import Pixels
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.windows.part import PartPair
from keepsight.windows.scaling import Windows, scaled
from keepsight.windows.views import view_of


class StoredArray(NamedTuple):
    values: NDArray[Any]
    low: float
    high: float


class StateArrays(dict[str, StoredArray]):
    """The arrays that a model learns in, by name. Snapshots hold them all."""

    def __init__(self) -> None:
        self.rng = self.allocate("rng", (1,), 0, 2**64, np.uint64)

    def allocate(
        self, name: str, shape: tuple[int, ...], low: float, high: float, dtype: DTypeLike = "f4"
    ) -> NDArray[Any]:
        """A new array of zeros. A snapshot may fill it with any values from `low` to `high`."""
        self[name] = StoredArray(np.zeros(shape, dtype), low, high)
        return self[name].values


class Model(ABC):
    """A target's appearance, and the way to follow it."""

    def __init__(self) -> None:
        self.arrays = StateArrays()

    @abstractmethod
    def start(self, pixels: Pixels, pose: Pose) -> None:
        """Learn the target from its first frame, which is whole."""

    def resume(self) -> None:  # noqa: B027 (most have nothing to do)
        """The arrays have been filled from a snapshot: work out what follows from them."""

    @abstractmethod
    def windows(self, target: TargetState, elapsed: int) -> Windows:
        """The windows of the frame that `update` will read."""

    @abstractmethod
    def update(self, parts: PartPair, target: TargetState, elapsed: int) -> TargetState:
        """The target in the next frame."""


class PaperModel(Model):
    """As published: the best match is always taken, so a target is never lost."""

    @abstractmethod
    def step(self, pixels: Pixels, pose: Pose, spread: float) -> tuple[Pose, float]:
        """Locate and learn; returns the pose, and the share of the target that looks right."""

    @abstractmethod
    def region(self, pose: Pose, spread: float) -> Pose:
        """The area of the frame that `step` will read."""

    def windows(self, target: TargetState, elapsed: int) -> Windows:
        window = self._window(target, elapsed)
        return window, scaled(window, (1.0, 1.0), target), None

    def _window(self, target: TargetState, elapsed: int) -> Window:
        return target.window(self.region(target.pose, spread_after(elapsed)))

    def update(self, parts: PartPair, target: TargetState, elapsed: int) -> TargetState:
        pixels, (left, top), _ = view_of(parts[0], self._window(target, elapsed))
        pose, share = self.step(pixels, target.pose.shifted(-left, -top), spread_after(elapsed))
        moved = target.accepted(pose.shifted(left, top), elapsed, overhang=0.0, jumped=False)
        return moved.rated(share, doubtful=share < 0.5)


def spread_after(frames: int) -> float:
    """How many times further than in one frame a target may have wandered."""
    return math.sqrt(min(frames, 5))
