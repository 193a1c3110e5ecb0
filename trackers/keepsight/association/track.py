"""One target among several: its tracker, its detection counts, and its motion model."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from keepsight.detections import MAX_LABEL_LENGTH
from keepsight.pose import Pose
from keepsight.target import MAX_COUNT, Count, Speed
from keepsight.tracker import Tracker

MAX_ID_LENGTH = 64

VELOCITY_RATE = 0.08  # the weight of each frame's movement in the mean velocity
COASTING_FRAMES = 60  # the most frames' worth of movement that is predicted for a hidden track
# Standard deviations of a prediction.
BOX_NOISE = 0.25  # in box sizes, however recent the last match is
DRIFT_NOISE = 0.02  # in box sizes, for each frame since then
SPEED_NOISE = 0.4  # as a share of the predicted movement

_Overlap = Annotated[float, Field(ge=0, le=2)]


@dataclass(slots=True)
class TrackInfo:
    """What a snapshot holds of a track beside its tracker. An alias is a field's stored name."""

    detected: bool = False
    """Whether a detection started it. If not, the caller did, and it never ends by itself."""
    label: Annotated[str, Field(max_length=MAX_LABEL_LENGTH)] | None = None
    confirmations: Count = 0
    """Runs of the detector that saw it."""
    unconfirmed: Count = 0
    """Runs of the detector since the last that saw it."""
    undetected: Count = 0
    """Frames since the detector last saw it."""
    absent: Count = 0
    """Frames since it was last reported as `tracking`."""
    suppressed: bool = False
    """Whether, in this frame, it may be on the object of a stronger track that it overlaps."""
    velocity: Annotated[tuple[Speed, Speed], Field(alias="course")] = (0.0, 0.0)
    """The mean over the last second or so, in frame widths and heights a frame."""
    nested: Annotated[dict[str, _Overlap], Field(alias="companions")] = field(default_factory=dict)
    """The ids of tracks that it started inside or around and still overlaps, with the IoU then."""


@dataclass(slots=True, eq=False)
class Track:
    id: str
    tracker: Tracker
    info: TrackInfo

    @property
    def is_new(self) -> bool:
        """Whether it was started or restarted on the current frame."""
        state = self.tracker.state
        return not (state.hits or state.misses)

    @property
    def is_just_set(self) -> bool:
        """Whether the caller gave its box on the current frame."""
        return self.is_new and not self.info.detected

    def update_velocity(self, last: Pose, frames: int) -> None:
        """Average in its movement from `last`, which took so many frames."""
        state, (across, down) = self.tracker.state, self.info.velocity
        rate = min(max(VELOCITY_RATE * frames, 1 / max(state.hits, 1)), 1.0)
        across += rate * ((state.pose.x - last.x) / state.frame.width / frames - across)
        down += rate * ((state.pose.y - last.y) / state.frame.height / frames - down)
        self.info.velocity = min(max(across, -1.0), 1.0), min(max(down, -1.0), 1.0)

    def predict(self, frames: int) -> Pose:
        """Where it should be so many frames after it was last seen, if it slows to a stop."""
        state, (across, down) = self.tracker.state, self.info.velocity
        coasted = COASTING_FRAMES * math.tanh(frames / COASTING_FRAMES)
        return state.pose.shifted(
            across * state.frame.width * coasted, down * state.frame.height * coasted
        )

    def distance(self, pose: Pose, frames: int) -> float:
        """The Mahalanobis distance of a box from the predicted place and size."""
        last, predicted = self.tracker.state.pose, self.predict(frames)
        spread = math.sqrt(last.width * last.height) * (BOX_NOISE + DRIFT_NOISE * frames)
        across = spread + SPEED_NOISE * abs(predicted.x - last.x)
        down = spread + SPEED_NOISE * abs(predicted.y - last.y)
        return math.hypot(
            (pose.x - predicted.x) / across,
            (pose.y - predicted.y) / down,
            math.log(pose.height / last.height) / BOX_NOISE,
            math.log(pose.width / last.width) / BOX_NOISE / 2,
        )


def counted(count: int, more: int = 1) -> int:
    """The sum, held to the most that a snapshot can store."""
    return min(count + more, MAX_COUNT)
