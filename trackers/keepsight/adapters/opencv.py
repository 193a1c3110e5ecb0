"""The interface of OpenCV's trackers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import keepsight
from keepsight.result import Status


class OpenCVTracker:
    """Replaces `cv2.TrackerCSRT_create()`. The arguments are those of `keepsight.create`.

    Attributes:
        tracker: The tracker inside, whose `result` has the confidence, status and exact box.
    """

    def __init__(self, name: str = "fssl-ct", **options: Any) -> None:
        self.tracker = keepsight.create(name, **options)

    def init(self, image: NDArray[np.uint8], rect: Iterable[float]) -> None:
        self.tracker.init(image, rect)

    def update(self, image: NDArray[np.uint8]) -> tuple[bool, tuple[int, int, int, int]]:
        """Return `ok` and `(x, y, width, height)`; while lost, `False` and the last good rect."""
        result = self.tracker.update(image)
        x, y, width, height = map(round, result.box)
        return result.status is not Status.LOST, (x, y, width, height)
