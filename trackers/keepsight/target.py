"""Where a target is and whether it is in sight: the state that is not particular to a method."""

import math
from dataclasses import dataclass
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


class Track(NamedTuple):
    """A `TargetState` as kernels take it."""

    frame: Size
    pose: Pose
    confidence: float
    lost: bool
    velocity: tuple[float, float]
    hits: int
    misses: int


@dataclass(slots=True)
class TargetState:
    frame: Size
    pose: Pose
    """The last good one."""
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    status: Status = Status.TRACKING
    velocity: tuple[Speed, Speed] = (0.0, 0.0)
    """In frame widths and heights a frame."""
    hits: Count = 0
    """Frames accepted since the first."""
    misses: Count = 0
    """Frames since the last that was accepted."""

    def __post_init__(self) -> None:
        (width, height), pose = self.frame, self.pose
        sized = 1 <= pose.width <= width < 2**31 and 1 <= pose.height <= height < 2**31
        if not (sized and abs(pose.angle) <= math.pi and self._placed(pose, OVERHANG) == pose):
            raise ValueError("the pose does not fit the frame")

    def track(self) -> Track:
        lost = self.status is Status.LOST
        return Track(
            self.frame, self.pose, self.confidence, lost, self.velocity, self.hits, self.misses
        )

    def accept(
        self, pose: Pose, elapsed: int, *, overhang: float = 0.0, jumped: bool = False
    ) -> None:
        """The centre may lie beyond the frame by `overhang` of the box."""
        (width, height), last = self.frame, self.pose
        wide = _clamp(pose.width, min(_SMALLEST, last.width), width)
        tall = _clamp(pose.height, min(_SMALLEST, last.height), height)
        angle = math.remainder(pose.angle, math.tau)
        self.pose = self._placed(Pose(pose.x, pose.y, wide, tall, angle), overhang)
        frames = self.misses + elapsed
        across = (self.velocity[0] + _clamp((self.pose.x - last.x) / width / frames, -1.0, 1.0)) / 2
        down = (self.velocity[1] + _clamp((self.pose.y - last.y) / height / frames, -1.0, 1.0)) / 2
        self.velocity = (0.0, 0.0) if jumped else (across, down)
        self.status, self.hits, self.misses = Status.TRACKING, min(self.hits + 1, MAX_COUNT), 0

    def hold(self, elapsed: int, *, left: bool) -> None:
        """A target that has `left` the picture is lost at once."""
        self.misses = min(self.misses + elapsed, MAX_COUNT)
        lost = left or self.status is Status.LOST or self.misses >= _LOST_AFTER
        self.status = Status.LOST if lost else Status.OCCLUDED

    def resize(self, frame: Size) -> None:
        wider, taller = frame.width / self.frame.width, frame.height / self.frame.height
        (x, y, width, height, angle), self.frame = self.pose, frame
        width = _clamp(width * wider, 1.0, frame.width)
        height = _clamp(height * taller, 1.0, frame.height)
        self.pose = self._placed(Pose(x * wider, y * taller, width, height, angle), OVERHANG)

    def result(self) -> Result:
        angle = math.degrees(self.pose.angle)
        return Result(self.box_of(self.pose), angle, self.confidence, self.status)

    def box_of(self, pose: Pose) -> Box:
        """The upright box with the same spread in x and y as a pose, cut to the frame."""
        across, down = _upright_size(pose)
        left, across = clip(pose.x - across / 2, across, self.frame.width)
        top, down = clip(pose.y - down / 2, down, self.frame.height)
        return Box(left, top, across, down)

    def window(self, region: Pose) -> Window:
        """The whole pixels of the frame that cover a region, with one to spare."""
        return region.bounds(Window(0, 0, *self.frame))

    def _placed(self, pose: Pose, overhang: float) -> Pose:
        (width, height), (across, down) = self.frame, _upright_size(pose)
        x = _clamp(pose.x, -overhang * across, width + overhang * across)
        y = _clamp(pose.y, -overhang * down, height + overhang * down)
        return Pose(x, y, pose.width, pose.height, pose.angle)


def _upright_size(pose: Pose) -> tuple[float, float]:
    (_, _, width, height, angle) = pose
    cos, sin = math.cos(angle), math.sin(angle)
    return math.hypot(width * cos, height * sin), math.hypot(width * sin, height * cos)


def _clamp(value: float, low: float, high: float) -> float:
    return low if value < low else float(high) if value > high else value
