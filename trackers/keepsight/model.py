"""What a method gives the tracker that surrounds it."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from keepsight.geometry import Window
from keepsight.native.arrays import Pixels
from keepsight.result import Status
from keepsight.track import Track
from keepsight.vision.pose import Pose


class StateArray(NamedTuple):
    values: NDArray[Any]
    low: float
    high: float


class Model(ABC):
    """A target's appearance, and the way to follow it."""

    def __init__(self) -> None:
        self.state: dict[str, StateArray] = {}
        self.chance = self.allocate("chance", (1,), 0, 2**64, np.uint64)

    def allocate(
        self, name: str, shape: tuple[int, ...], low: float, high: float, dtype: DTypeLike = "f4"
    ) -> NDArray[Any]:
        """An array for snapshots to store. Any values from `low` to `high` must be safe to use."""
        self.state[name] = StateArray(np.zeros(shape, dtype), low, high)
        return self.state[name].values

    @abstractmethod
    def start(self, pixels: Pixels, pose: Pose) -> None:
        """Learn the target from its first frame, which is whole."""

    @abstractmethod
    def region(self, track: Track, elapsed: int) -> Pose:
        """All that `follow` will read."""

    @abstractmethod
    def follow(self, pixels: Pixels, window: Window, track: Track, elapsed: int) -> None:
        """Bring the track up to date from the pixels of a window."""


class PaperModel(Model):
    """As published: the best match is always taken, so a target is never lost."""

    @abstractmethod
    def step(self, pixels: Pixels, pose: Pose, spread: float) -> tuple[Pose, float]:
        """Locate and learn; returns the pose, and the share of the target that looks right."""

    def follow(self, pixels: Pixels, window: Window, track: Track, elapsed: int) -> None:
        last = track.pose.shifted(-window.x, -window.y)
        pose, track.confidence = self.step(pixels, last, spread_after(elapsed))
        track.accept(pose.shifted(window.x, window.y), elapsed)
        if track.confidence < 0.5:
            track.status = Status.OCCLUDED


def spread_after(frames: int) -> float:
    """How many times further than in one frame a target may have wandered."""
    return math.sqrt(min(frames, 5))
