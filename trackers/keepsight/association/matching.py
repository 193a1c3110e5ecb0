"""Matches detections to tracks: by overlap for those in sight, else by motion and appearance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight.association.assignment import Matrix, assign, overlaps
from keepsight.association.exclusion import GATE, SAME
from keepsight.association.history import PastFrame, carry
from keepsight.association.track import Track
from keepsight.detections import Detections
from keepsight.errors import BoxError, DetectionsError
from keepsight.geometry import Size, checked_box
from keepsight.pose import Pose
from keepsight.windows.part import Part

LEAST_OVERLAP = 0.3  # the IoU that a detection needs with a track in sight
REPEAT = 0.7  # the IoU over which two detections are of one object
LEAST_RESEMBLANCE = 0.35  # what a detection needs with a hidden track, at its predicted place
SURE_RESEMBLANCE = 0.8  # what it needs at the gate, or anywhere beyond
NO_RESEMBLANCE = 0.65  # assumed for a paper's method, which cannot measure it
MOTION_GAIN = 0.2  # added to a hidden track's gain, where one in sight adds half its IoU
COMPARED = 3  # how many of the nearest detections have their appearance compared with a track's


class Detection(NamedTuple):
    pose: Pose
    score: float
    label: str | None


def detections_in_frame(run: Detections, then: Size, now: Size) -> list[Detection]:
    """A run's detections, the best first, cut to the frame and scaled from its size `then`.

    Those with under a pixel inside the frame are left out.
    """
    boxes, detections = run.boxes, []
    wider, taller = now.width / then.width, now.height / then.height
    scores = run.scores or [math.inf] * len(boxes)
    for box, score, label in zip(boxes, scores, run.labels or [None] * len(boxes), strict=True):
        try:
            x, y, width, height = checked_box(box, then)
        except BoxError:
            continue
        pose = Pose((x + width / 2) * wider, (y + height / 2) * taller, width, height, 0.0)
        detections.append(Detection(pose.enlarged(wider, taller), score, label))
    if any(box.width and box.height for box in boxes) and max(map(max, boxes)) <= 1:
        raise DetectionsError("detections must be in pixels, not fractions of the frame")
    return sorted(detections, key=lambda detection: -detection.score)


def match(
    tracks: Sequence[Track],
    detections: Sequence[Detection],
    history: Sequence[PastFrame],
    frame: Part,
) -> tuple[dict[Track, Detection], list[Detection]]:
    """Each track's detection, and those left over.

    The detections describe the first frame of `history`, and are returned as of its last.
    """
    matched: dict[Track, Detection] = {}
    then, taken = history[0].poses, set()
    if len(history) > 1:
        # A track in sight both then and now shows how its detection has moved since.
        seen = [each for each in tracks if each.id in then and not each.tracker.state.misses]
        ious = overlaps([then[each.id] for each in seen], [each.pose for each in detections])
        for row, column in assign(_labels_agree(seen, detections) * (ious - SAME)):
            track, detection = seen[row], detections[column]
            pose = _moved(detection.pose, then[track.id], track.tracker.state.pose)
            matched[track] = detection._replace(pose=pose)
            taken.add(column)
        rest = [each for column, each in enumerate(detections) if column not in taken]
        poses = carry([each.pose for each in rest], history)
        detections = [each._replace(pose=pose) for each, pose in zip(rest, poses, strict=True)]
        detections = [each for each in detections if each.pose.share_inside(history[-1].size) > 0.5]

    for gains in (_near, _further_afield):
        waiting = [track for track in tracks if track not in matched]
        if not (waiting and detections):
            break
        pairs = assign(gains(waiting, detections, frame))
        matched |= {waiting[row]: detections[column] for row, column in pairs}
        taken = {column for _, column in pairs}
        detections = [each for column, each in enumerate(detections) if column not in taken]
        detections = distinct(detections, list(matched.values()))
    return matched, list(detections)


def distinct(detections: Sequence[Detection], others: Sequence[Detection]) -> list[Detection]:
    """The detections that are not duplicates of one of `others`."""
    ious = overlaps([each.pose for each in detections], [each.pose for each in others])
    repeats = {
        row
        for row, column in np.argwhere(ious > REPEAT).tolist()
        if _agree(detections[row].label, others[column].label)
    }
    return [each for row, each in enumerate(detections) if row not in repeats]


def _near(tracks: Sequence[Track], detections: Sequence[Detection], frame: Part) -> Matrix:
    """The first round's gains, a row for each track.

    Hidden tracks compete with those in sight, as one in sight may have slipped onto their object.
    Appearance is compared only where overlap leaves a doubt.
    """
    states = [track.tracker.state for track in tracks]
    hidden = np.array([bool(each.misses) for each in states])
    agreeing = _labels_agree(tracks, detections)
    ious = overlaps([state.pose for state in states], [each.pose for each in detections])
    overlapping = agreeing & (ious > LEAST_OVERLAP) & ~hidden[:, None]
    gains: Matrix = ious * overlapping
    for row in np.flatnonzero(hidden).tolist():
        gains[row] = _by_motion(tracks[row], detections, agreeing[row], frame, GATE)
        gains[row, gains[row] > 0] += MOTION_GAIN
    allowed = gains > 0
    contested = overlapping & (allowed.sum(0) + allowed.sum(1, keepdims=True) > 2)
    for row in np.flatnonzero(contested.any(1)).tolist():
        nearest = np.argsort(-gains[row], kind="stable")[: min(contested[row].sum(), COMPARED)]
        looks = np.array([_resemblance(tracks[row], detections[i].pose, frame) for i in nearest])
        gains[row] = 0
        gains[row, nearest] = np.maximum(looks - LEAST_RESEMBLANCE, 0) + ious[row, nearest] / 2
    return gains


def _further_afield(
    tracks: Sequence[Track], detections: Sequence[Detection], frame: Part
) -> Matrix:
    """The second round's, for tracks that have slipped off their objects or are far from them."""
    rows = [
        _by_motion(
            each, detections, agreeing, frame, math.inf if each.tracker.state.misses else GATE
        )
        for each, agreeing in zip(tracks, _labels_agree(tracks, detections), strict=True)
    ]
    return np.array(rows)


def _by_motion(
    track: Track,
    detections: Sequence[Detection],
    agreeing: NDArray[np.bool_],
    frame: Part,
    gate: float,
) -> Matrix:
    """One track's gains. The further from its prediction, the more resemblance is needed."""
    gains, away = np.zeros(len(detections)), track.tracker.state.misses
    distances = [
        (track.distance(detections[column].pose, away), column)
        for column in np.flatnonzero(agreeing).tolist()
    ]
    for distance, column in sorted(distances)[:COMPARED]:
        if distance < gate:
            doubt = min(distance / GATE, 1.0) ** 2
            needed = LEAST_RESEMBLANCE + doubt * (SURE_RESEMBLANCE - LEAST_RESEMBLANCE)
            gains[column] = _resemblance(track, detections[column].pose, frame) - needed
    return gains


def _resemblance(track: Track, pose: Pose, frame: Part) -> float:
    model = track.tracker.long_term
    return model.resemblance(frame, pose) if model else NO_RESEMBLANCE


def _labels_agree(tracks: Sequence[Track], detections: Sequence[Detection]) -> NDArray[np.bool_]:
    """Whether the labels of each track and each detection allow a match."""
    labels = [each.label for each in detections]
    rows = {
        label: np.array([_agree(label, other) for other in labels], bool)
        for label in {track.info.label for track in tracks}
    }
    agreeing = np.array([rows[track.info.label] for track in tracks], bool)
    return agreeing.reshape(len(tracks), len(detections))


def _agree(label: str | None, other: str | None) -> bool:
    return label == other or label is None or other is None


def _moved(pose: Pose, then: Pose, now: Pose) -> Pose:
    moved = pose.shifted(now.x - then.x, now.y - then.y)
    return moved.enlarged(now.width / then.width, now.height / then.height)
