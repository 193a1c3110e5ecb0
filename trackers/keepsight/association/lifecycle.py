"""What detections do to a track: correct its box, confirm it, or let it end."""

from keepsight.association.appearance import blended
from keepsight.association.runs import Detection
from keepsight.association.settings import Settings
from keepsight.association.track import Track, counted
from keepsight.pose import Pose
from keepsight.result import Result, Status
from keepsight.target import OVERHANG, TargetState
from keepsight.windows.part import Part

GAIN = 0.6  # the share of the way to its detection that a box moves, as both are a little off
AGREED = 0.8  # the IoU of box and detection over which there is nothing new to learn
ASTRAY = 0.5  # the IoU under which the box is wrong, and moves all the way
RELEARN = 4  # a tracker learns from one in so many dense detections
CONFIRMED = 0.9  # the least confidence that a track has just after its detection
GRACE = 10  # frames for which the tracker is trusted, however often the detector runs
DOUBTED = 0.25  # the most confidence of a track that is followed, but reported as `occluded`
INSIDE = 0.9  # a track that is missed with less than this share of it in the frame has left

# A candidate's support. Detections on successive frames err alike, so each adds its belief for
# every frame since the last, up to `INDEPENDENT`.
INDEPENDENT = 8
LEAST_BELIEF = 0.5  # so that an object that is always detected gets an id, however poor its score
PER_MISS = 3.0
ENOUGH = 7.0


def correct(track: Track, detection: Detection, frame: Part) -> None:
    """Move a track to its detection. It keeps what it has learned."""
    info, state, model = track.info, track.tracker.state, track.tracker.long_term
    pose, iou = detection.pose, 0.0 if state.misses else state.pose.overlap(detection.pose)
    learns = iou < AGREED
    if iou > ASTRAY:
        steps = zip(state.pose, pose, strict=True)
        pose = Pose(*(own + GAIN * (seen - own) for own, seen in steps))
        if track.is_densely_detected:
            learns = info.confirmations % RELEARN == 0
    track.tracker.state = state = _moved_to(state, pose)
    if info.last_detected and info.undetected:
        # As in OC-SORT, what was made of its movement between two detections is taken back.
        before, info.velocity = info.last_detected
        track.update_velocity(Pose(*before), info.undetected)
        if iou <= ASTRAY:  # so its tracker has not kept up, and must be told its speed
            track.tracker.state = state._replace(velocity=info.velocity)
    if model and learns:
        model.correct(frame, state.pose)


def count_hit(track: Track, detection: Detection, *, new: bool = True) -> None:
    """Count a run of the detector that saw the track.

    A run that is not `new` describes a frame no later than one already counted, and adds nothing.
    """
    info = track.info
    if new and track.is_candidate:
        frames = min(max(info.undetected, 1), INDEPENDENT)
        info.support += (LEAST_BELIEF + detection.belief) * frames
    if not detection.shared:
        track.colours = blended(track.colours, detection.colours, info.undetected)
    track.vote(detection.labels)
    info.confirmations, info.unconfirmed = counted(info.confirmations, new), 0
    info.undetected, info.score, info.sure = 0, detection.score, detection.sure
    info.last_detected = track.tracker.state.pose, info.velocity


def count_miss(track: Track) -> None:
    track.info.unconfirmed = counted(track.info.unconfirmed)
    track.info.support -= PER_MISS * track.is_candidate


def is_confirmed(candidate: Track) -> bool:
    return candidate.info.sure or candidate.info.support >= ENOUGH


def is_false_alarm(track: Track, settings: Settings) -> bool:
    """Whether the detector has taken back a candidate, or a target that it saw only once."""
    info = track.info
    unproven = track.is_candidate or (info.detected and info.confirmations < 2)
    return unproven and (info.unconfirmed >= settings.max_unconfirmed or info.support < 0)


def is_dormant(track: Track, settings: Settings) -> bool:
    """A lost track that the detector keeps missing is not searched for, as that finds look-alikes.

    Only a detection brings it back.
    """
    info = track.info
    missed = info.detected and info.unconfirmed >= settings.max_unconfirmed
    return missed and track.tracker.state.lost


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
    missed = info.detected and info.unconfirmed and _is_doubted(track, settings)
    return Status.OCCLUDED if missed else Status.TRACKING


def _is_doubted(track: Track, settings: Settings) -> bool:
    """Whether the detector's misses outweigh the tracker, which often stays on the background."""
    info = track.info
    if info.confirmations < 2 or track.share_inside() < INSIDE:
        return True
    grace = GRACE if info.sure else 0
    return info.unconfirmed >= settings.max_unconfirmed and info.undetected >= grace


def has_ended(track: Track, settings: Settings, *, panning: bool) -> bool:
    """One that is out of the picture is kept while the camera is `panning`, as it may turn back."""
    info, state = track.info, track.tracker.state
    if not info.detected:
        return False
    if info.absent > settings.keep_lost or is_false_alarm(track, settings):
        return True
    gone = state.status is Status.LOST and info.unconfirmed > 0 and not panning
    return gone and track.by_tracker().pose.share_inside(state.frame) < 0.5


def _moved_to(state: TargetState, pose: Pose) -> TargetState:
    """A correction is not the target's own movement, so its velocity stays as it was."""
    moved = state.accepted(pose, 1, OVERHANG, jumped=True)
    if not state.misses:
        moved = moved._replace(velocity=state.velocity, hits=state.hits)
    return moved.rated(max(state.confidence, CONFIRMED), doubtful=False)
