"""Where a target is and whether it is in sight: the state that is not particular to a method."""

import math
from dataclasses import dataclass

from keepsight.geometry import Box, Size
from keepsight.result import Result, Status
from keepsight.vision.pose import Pose


@dataclass(slots=True)
class Track:
    frame: Size
    pose: Pose
    confidence: float = 1.0
    status: Status = Status.TRACKING

    def result(self) -> Result:
        x, y, width, height, angle = self.pose
        box = Box(x - width / 2, y - height / 2, width, height)
        return Result(box, math.degrees(angle), self.confidence, self.status)
