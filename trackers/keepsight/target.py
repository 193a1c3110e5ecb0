"""Where a target is and whether it is in sight: the state that is not particular to a method."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from keepsight.geometry import Box, Size, Window, clip
from keepsight.pose import Pose
from keepsight.result import Result, Status

MAX_COUNT = 1_000_000
OVERHANG = 0.3  # of a box: how far beyond the frame its centre may lie
_LOST_AFTER = 8  # frames
_SMALLEST = 6.0  # pixels; a box shrinks no further by itself

Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Speed = Annotated[float, Field(ge=-1, le=1)]


class TargetState(NamedTuple):
    frame: Size
    pose: Pose
    """The last pose that was accepted."""
    confidence: float = 1.0
    tracking: bool = True
    lost: bool = False
    """A target that is neither tracking nor lost is occluded."""
    velocity: tuple[float, float] = (0.0, 0.0)
    """In frame widths and heights a frame."""
    hits: int = 0
    """Frames accepted since the first."""
    misses: int = 0
    """Frames since the last that was accepted."""

    @property
    def status(self) -> Status:
        return Status.TRACKING if self.tracking else Status.LOST if self.lost else Status.OCCLUDED

    def accepted(self, pose: Pose, elapsed: int, overhang: float, jumped: bool) -> "TargetState":
        """After a match at `pose`. Its centre may lie beyond the frame by `overhang` boxes."""
        (width, height), last, frames = self.frame, self.pose, self.misses + elapsed
        wide = clamp(pose.width, min(_SMALLEST, last.width), width)
        tall = clamp(pose.height, min(_SMALLEST, last.height), height)
        angle = pose.angle - math.tau * round(pose.angle / math.tau)
        pose = placed(Pose(pose.x, pose.y, wide, tall, angle), self.frame, overhang)
        across = (self.velocity[0] + clamp((pose.x - last.x) / width / frames, -1.0, 1.0)) / 2
        down = (self.velocity[1] + clamp((pose.y - last.y) / height / frames, -1.0, 1.0)) / 2
        velocity, hits = (0.0, 0.0) if jumped else (across, down), min(self.hits + 1, MAX_COUNT)
        return TargetState(self.frame, pose, self.confidence, True, False, velocity, hits, 0)

    def held(self, elapsed: int, left: bool) -> "TargetState":
        """After a frame with no match. A target that has `left` the picture is lost at once."""
        misses = min(self.misses + elapsed, MAX_COUNT)
        lost = left or self.lost or misses >= _LOST_AFTER
        return TargetState(
            self.frame, self.pose, 0.0, False, lost, self.velocity, self.hits, misses
        )

    def rated(self, confidence: float, doubtful: bool) -> "TargetState":
        """With a new confidence. A `doubtful` box is followed, but is not `tracking`."""
        frame, pose, _, tracking, lost, velocity, hits, misses = self
        tracking = tracking and not doubtful
        return TargetState(frame, pose, confidence, tracking, lost, velocity, hits, misses)

    def resized(self, frame: Size) -> "TargetState":
        wider, taller = frame.width / self.frame.width, frame.height / self.frame.height
        x, y, width, height, angle = self.pose
        width = clamp(width * wider, 1.0, frame.width)
        height = clamp(height * taller, 1.0, frame.height)
        pose = placed(Pose(x * wider, y * taller, width, height, angle), frame, OVERHANG)
        return self._replace(frame=frame, pose=pose)

    def result(self) -> Result:
        angle = math.degrees(self.pose.angle)
        return Result(self.box_of(self.pose), angle, self.confidence, self.status)

    def box_of(self, pose: Pose) -> Box:
        """The upright box with the same spread in x and y as a pose, cut to the frame."""
        across, down = pose.upright_size()
        left, across = clip(pose.x - across / 2, across, self.frame.width)
        top, down = clip(pose.y - down / 2, down, self.frame.height)
        return Box(left, top, across, down)

    def window(self, region: Pose) -> Window:
        """The whole pixels of the frame that cover a region, with one to spare."""
        return region.bounds(Window(0, 0, self.frame.width, self.frame.height))


def placed(pose: Pose, frame: Size, overhang: float) -> Pose:
    """The pose, moved so that its centre is at most `overhang` boxes beyond the frame."""
    across, down = pose.upright_size()
    x = clamp(pose.x, -overhang * across, frame.width + overhang * across)
    y = clamp(pose.y, -overhang * down, frame.height + overhang * down)
    return Pose(x, y, pose.width, pose.height, pose.angle)


def clamp(value: float, low: float, high: float) -> float:
    return low if value < low else float(high) if value > high else value
