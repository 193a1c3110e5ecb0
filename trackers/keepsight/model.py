"""What a method gives the tracker that surrounds it."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from keepsight.native.arrays import Pixels
from keepsight.vision.pose import Pose

Evidence = TypeVar("Evidence")


class Sighting(NamedTuple, Generic[Evidence]):
    pose: Pose
    confidence: float
    evidence: Evidence
    """What `locate` worked out that `learn` can use again."""


class StateArray(NamedTuple):
    values: NDArray[Any]
    low: float
    high: float


class Model(ABC, Generic[Evidence]):
    """A target's appearance. Poses are in the coordinates of the pixels passed with them.

    `spread` is how many times further than usual the target may have moved.
    """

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
    def reach(self, pose: Pose, spread: float) -> tuple[float, float]:
        """How far from the centre, in x and y, `locate` and `learn` read."""

    @abstractmethod
    def start(self, pixels: Pixels, pose: Pose) -> None:
        """Learn the target from its first frame."""

    @abstractmethod
    def locate(self, pixels: Pixels, pose: Pose, spread: float) -> Sighting[Evidence]:
        """The best match near `pose`. Only the random state may change."""

    @abstractmethod
    def learn(self, sighting: Sighting[Evidence]) -> None:
        """Accept a sighting as the target."""
