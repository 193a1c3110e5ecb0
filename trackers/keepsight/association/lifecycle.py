"""What detections do to a track: correct its box, confirm it, or let it end."""

from keepsight.association.matching import Detection
from keepsight.association.settings import Settings
from keepsight.association.track import Track, counted
from keepsight.pose import Pose
from keepsight.result import Result, Status
from keepsight.target import OVERHANG, TargetState
from keepsight.windows.part import Part

GAIN = 0.6  # the share of the way to its detection that a box moves, as both are a little off
AGREED = 0.8  # the IoU of box and detection over which there is nothing new to learn
ASTRAY = 0.5  # the IoU under which the box is wrong, and moves all the way
CONFIRMED = 0.9  # the least confidence that a track has just after its detection
GRACE = 10  # frames for which the tracker is trusted, however often the detector runs
DOUBTED = 0.25  # the most confidence of a track that is followed, but reported as `occluded`


def correct(track: Track, detection: Detection, frame: Part) -> None:
    """Move a track to its detection. It keeps what it has learned."""
    state, model, pose = track.tracker.state, track.tracker.long_term, detection.pose
    last, away = state.pose, state.misses
    iou = 0.0 if away else last.overlap(pose)
    if iou > ASTRAY:
        pose = Pose(*(own + GAIN * (seen - own) for own, seen in zip(last, pose, strict=True)))
    track.tracker.state = state = _moved_to(state, pose)
    if away:
        track.update_velocity(last, away)
    if model and iou < AGREED:
        model.correct(frame, state.pose)


def count_run(track: Track, detection: Detection | None, *, new: bool) -> None:
    """Count a run of the detector that saw the track, or missed it if `detection` is None.

    A run that is not `new` describes a frame no later than one already counted, and adds nothing.
    """
    info = track.info
    if detection is None:
        info.unconfirmed = counted(info.unconfirmed, new)
        return
    info.confirmations, info.unconfirmed = counted(info.confirmations, new), 0
    info.undetected = 0
    if detection.label is not None:
        info.label = detection.label


def result_of(track: Track, settings: Settings) -> Result:
    """Its tracker's result, less sure if the other tracks or the detector cast doubt on it."""
    result = track.tracker.state.result()
    if (status := status_of(track, settings)) is result.status:
        return result
    return result._replace(confidence=min(result.confidence, DOUBTED), status=status)


def status_of(track: Track, settings: Settings) -> Status:
    """A track that the detector keeps missing is still followed, but reported as `occluded`.

    So is one that is suppressed, unless the detector's last run saw it as an object of its own.
    """
    info, state = track.info, track.tracker.state
    if not state.tracking:
        return state.status
    if info.suppressed and (info.unconfirmed or not info.confirmations):
        return Status.OCCLUDED
    if not info.detected:
        return Status.TRACKING
    if info.confirmations < 2:
        doubted = info.unconfirmed > 0
    else:
        doubted = info.unconfirmed >= settings.max_unconfirmed and info.undetected > GRACE
    return Status.OCCLUDED if doubted else Status.TRACKING


def has_ended(track: Track, settings: Settings) -> bool:
    info, state = track.info, track.tracker.state
    if not info.detected:
        return False
    if info.absent > settings.keep_lost:
        return True
    if info.confirmations < 2 and info.unconfirmed >= settings.max_unconfirmed:
        return True
    gone = state.status is Status.LOST and info.unconfirmed > 0
    return gone and track.predict(state.misses).share_inside(state.frame) < 0.5


def _moved_to(state: TargetState, pose: Pose) -> TargetState:
    """A correction is not the target's own movement, so its velocity stays as it was."""
    moved = state.accepted(pose, 1, OVERHANG, jumped=True)
    if not state.misses:
        moved = moved._replace(velocity=state.velocity, hits=state.hits)
    return moved.rated(max(state.confidence, CONFIRMED), doubtful=False)
