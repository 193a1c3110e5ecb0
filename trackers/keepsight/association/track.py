"""A target as one of several: its tracker, and what the scene knows about it."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from keepsight.detections import MAX_LABEL_LENGTH
from keepsight.pose import Pose
from keepsight.target import MAX_COUNT, Count, Speed
from keepsight.tracker import Tracker

MAX_ID_LENGTH = 64

COURSE_RATE = 0.08  # how fast the course follows each frame's movement
COURSE_FRAMES = 60  # over which a hidden target is expected to keep to it, less and less
WANDER = 0.25, 0.02  # in boxes: how far off its course it may be at once, and more each frame
SPEED_ERROR = 0.4  # of the way that it is expected to have gone


@dataclass(slots=True)
class Record:
    """The part of a track that a snapshot holds beside its tracker's."""

    detected: bool = False
    """Whether detections started it, and so may end it."""
    label: Annotated[str, Field(max_length=MAX_LABEL_LENGTH)] | None = None
    confirmations: Count = 0
    """Runs of the detector that saw it."""
    unconfirmed: Count = 0
    """Runs since the last of those."""
    undetected: Count = 0
    """Frames since then."""
    absent: Count = 0
    """Frames since it was last reported as `tracking`."""
    suppressed: bool = False
    """Whether, in this frame, it may be on the object of a target that it overlaps."""
    course: tuple[Speed, Speed] = (0.0, 0.0)
    """Its velocity over the last second or so, in frame widths and heights a frame."""
    companions: dict[str, Annotated[float, Field(ge=0, le=2)]] = field(default_factory=dict)
    """The IoU that it was given with each target that it has overlapped ever since."""


@dataclass(slots=True, eq=False)
class Track:
    id: str
    tracker: Tracker
    record: Record

    def follow_course(self, last: Pose, frames: int) -> None:
        """Note that it has come from `last` in so many frames."""
        state, (across, down) = self.tracker.state, self.record.course
        rate = min(max(COURSE_RATE * frames, 1 / max(state.hits, 1)), 1.0)
        across += rate * ((state.pose.x - last.x) / state.frame.width / frames - across)
        down += rate * ((state.pose.y - last.y) / state.frame.height / frames - down)
        self.record.course = min(max(across, -1.0), 1.0), min(max(down, -1.0), 1.0)

    def expected(self, frames: int) -> Pose:
        """Where its course leads, so many frames after it was last seen."""
        state, (across, down) = self.tracker.state, self.record.course
        kept = COURSE_FRAMES * math.tanh(frames / COURSE_FRAMES)
        return state.pose.shifted(
            across * state.frame.width * kept, down * state.frame.height * kept
        )

    def surprise(self, pose: Pose, frames: int) -> float:
        """How far a box is from the expected place and size, in standard deviations."""
        last, expected = self.tracker.state.pose, self.expected(frames)
        spread = math.sqrt(last.width * last.height) * (WANDER[0] + WANDER[1] * frames)
        across = spread + SPEED_ERROR * abs(expected.x - last.x)
        down = spread + SPEED_ERROR * abs(expected.y - last.y)
        return math.hypot(
            (pose.x - expected.x) / across,
            (pose.y - expected.y) / down,
            math.log(pose.height / last.height) / WANDER[0],
            math.log(pose.width / last.width) / WANDER[0] / 2,
        )


def counted(count: int, more: int = 1) -> int:
    return min(count + more, MAX_COUNT)
