"""One target among several: its tracker, its detection counts, and its motion model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from keepsight.association.appearance import Histogram, unknown
from keepsight.association.camera import Shift
from keepsight.association.motion import Forecast, forecast
from keepsight.detections import MAX_LABEL_LENGTH
from keepsight.pose import Pose
from keepsight.target import MAX_COUNT, OVERHANG, Count, Speed, TargetState, placed
from keepsight.tracker import Tracker

MAX_ID_LENGTH = 64

VELOCITY_RATE = 0.1  # the weight of each frame's movement in the mean velocity
DENSE_FRAMES = 2  # detections at most this far apart are dense
FURTHEST = 20.0  # in boxes: how far outside the frame the camera can leave a remembered place
LABELS_KEPT = 4
VOTES, REPEAT_VOTES = 3, 2

Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]
_Place = Annotated[float, Field(ge=-(2**32), le=2**32)]
_Length = Annotated[float, Field(ge=0.5, le=2**31)]
StoredPose = tuple[_Place, _Place, _Length, _Length, float]
_Overlap = Annotated[float, Field(ge=0, le=2)]


@dataclass(slots=True)
class TrackInfo:
    """What a snapshot holds of a track beside its tracker. An alias is a field's stored name."""

    detected: bool = False
    """Whether a detection started it. If not, the caller did, and it never ends by itself."""
    label: Label | None = None
    """The commonest in `votes`."""
    votes: Annotated[dict[Label, Count], Field(max_length=LABELS_KEPT)] = field(
        default_factory=dict
    )
    """Its detections' votes for each label."""
    newcomer: bool = False
    """Whether detections gave it its id on the current frame."""
    support: Annotated[float, Field(ge=-100, le=100)] = 0.0
    """For a candidate, the evidence so far that it is an object."""
    score: float = 0.0
    sure: bool = True
    """This and `score` are of its last detection."""
    last_detected: tuple[StoredPose, tuple[Speed, Speed]] | None = None
    """Its pose and velocity just after its last detection."""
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
    """Empty for a candidate."""
    tracker: Tracker
    info: TrackInfo
    colours: Histogram = field(default_factory=unknown)

    @property
    def is_candidate(self) -> bool:
        return not self.id

    @property
    def is_new(self) -> bool:
        """Whether it was started or restarted on the current frame."""
        state = self.tracker.state
        return not (state.hits or state.misses)

    @property
    def is_just_set(self) -> bool:
        """Whether the caller gave its box on the current frame."""
        return self.is_new and not (self.info.newcomer or self.is_candidate)

    @property
    def is_densely_detected(self) -> bool:
        """Whether the detector has seen it several times, the last a moment ago."""
        return self.info.confirmations > 2 and self.info.undetected <= DENSE_FRAMES

    def vote(self, labels: Iterable[str]) -> None:
        """Count a detection's labels. Its own counts a little more than those of its repeats."""
        votes = self.info.votes
        for index, label in enumerate(labels):
            if label not in votes and len(votes) == LABELS_KEPT:
                del votes[min(votes, key=votes.__getitem__)]
            votes[label] = counted(votes.get(label, 0), REPEAT_VOTES if index else VOTES)
            self.info.label = max(votes, key=votes.__getitem__)

    def shift(self, shift: Shift) -> None:
        """Move it with the camera."""
        state = self.tracker.state = shifted(self.tracker.state, shift)
        if self.info.last_detected:
            pose, velocity = self.info.last_detected
            moved = placed(Pose(*pose).shifted(*shift), state.frame, FURTHEST)
            self.info.last_detected = moved, velocity

    def update_velocity(self, last: Pose, frames: int) -> None:
        """Average in its movement from `last`, which took so many frames."""
        state, (across, down) = self.tracker.state, self.info.velocity
        rate = min(max(VELOCITY_RATE * frames, frames / max(state.hits, 1)), 1.0)
        across += rate * ((state.pose.x - last.x) / state.frame.width / frames - across)
        down += rate * ((state.pose.y - last.y) / state.frame.height / frames - down)
        self.info.velocity = min(max(across, -1.0), 1.0), min(max(down, -1.0), 1.0)

    def by_tracker(self, ahead: int = 0) -> Forecast:
        """Where it should be, going by the last box that its tracker accepted."""
        state = self.tracker.state
        return self._forecast(state.pose, self.info.velocity, state.misses + ahead, state.hits + 1)

    def by_detector(self) -> Forecast:
        """Where it should be, going by its detections alone. With none, its tracker must do."""
        info = self.info
        if not info.last_detected:
            return self.by_tracker()
        pose, velocity = info.last_detected
        return self._forecast(Pose(*pose), velocity, info.undetected, info.confirmations)

    def share_inside(self) -> float:
        """How much of it should still be in the frame, going by its detections."""
        return self.by_detector().pose.share_inside(self.tracker.state.frame)

    def _forecast(
        self, last: Pose, velocity: tuple[float, float], frames: int, sightings: int
    ) -> Forecast:
        width, height = self.tracker.state.frame
        return forecast(last, (velocity[0] * width, velocity[1] * height), frames, sightings)


def shifted(state: TargetState, shift: Shift) -> TargetState:
    return state._replace(pose=placed(state.pose.shifted(*shift), state.frame, OVERHANG))


def counted(count: int, more: int = 1) -> int:
    """The sum, held to the most that a snapshot can store."""
    return min(count + more, MAX_COUNT)
