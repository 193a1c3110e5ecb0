"""What detections do to a target: correct it, confirm it, or let it end."""

from keepsight.association.matching import Sighting
from keepsight.association.settings import Settings
from keepsight.association.track import Track, counted
from keepsight.pose import Pose
from keepsight.result import Status
from keepsight.target import OVERHANG, TargetState
from keepsight.windows.view import Part

GAIN = 0.6  # of the way to its detection that a box moves: both are a little off
AGREED = 0.8  # the IoU between them over which there is nothing new to learn
ASTRAY = 0.5  # and under which the detection alone is believed
CONFIRMED = 0.9  # the least confidence that a target has just after its detection
GRACE = 10  # frames for which the tracker is trusted, however often the detector runs
DOUBTED = 0.25  # the most confidence that a target has while it is followed in the shadows


def correct(track: Track, sighting: Sighting, frame: Part) -> None:
    """Move a target to its detection. It keeps what it has learned."""
    state, model, pose = track.tracker.state, track.tracker.long_term, sighting.pose
    last, away = state.pose, state.misses
    iou = 0.0 if away else last.overlap(pose)
    if iou > ASTRAY:
        pose = Pose(*(own + GAIN * (seen - own) for own, seen in zip(last, pose, strict=True)))
    track.tracker.state = state = _placed(state, pose)
    if away:
        track.follow_course(last, away)
    if model and iou < AGREED:
        model.correct(frame, state.pose)


def count_run(track: Track, sighting: Sighting | None, *, new: bool) -> None:
    """A run is not `new` if one on the same frame or a later one has been counted."""
    record = track.record
    if sighting is None:
        record.unconfirmed = counted(record.unconfirmed, new)
        return
    record.confirmations, record.unconfirmed = counted(record.confirmations, new), 0
    record.undetected = 0
    if sighting.label is not None:
        record.label = sighting.label


def status_of(track: Track, settings: Settings) -> Status:
    """One that the detector keeps missing is followed in the shadows, as `occluded`.

    So is one that is suppressed, unless the detector's last run saw it as an object of its own.
    """
    record, state, status = track.record, track.tracker.state, Status.TRACKING
    if not state.tracking:
        return state.status
    if record.suppressed and (record.unconfirmed or not record.confirmations):
        return Status.OCCLUDED
    if not record.detected:
        return status
    if record.confirmations < 2:
        doubted = record.unconfirmed > 0
    else:
        doubted = record.unconfirmed >= settings.max_unconfirmed and record.undetected > GRACE
    return Status.OCCLUDED if doubted else status


def has_ended(track: Track, settings: Settings) -> bool:
    """For one that detections started. The caller's own never end."""
    record, state = track.record, track.tracker.state
    if record.absent > settings.keep_lost:
        return True
    if record.confirmations < 2 and record.unconfirmed >= settings.max_unconfirmed:
        return True
    gone = state.status is Status.LOST and record.unconfirmed > 0
    return gone and track.expected(state.misses).share_inside(state.frame) < 0.5


def _placed(state: TargetState, pose: Pose) -> TargetState:
    """A correction is no movement, so the velocity stays."""
    moved = state.accepted(pose, 1, OVERHANG, jumped=True)
    if not state.misses:
        moved = moved._replace(velocity=state.velocity, hits=state.hits)
    return moved.rated(max(state.confidence, CONFIRMED), doubtful=False)
