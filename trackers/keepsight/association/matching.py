"""Which detection is which target's: by overlap while it is in sight, else by course and looks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight.association.assignment import Matrix, assign, overlaps
from keepsight.association.exclusion import GATE, SAME
from keepsight.association.history import Moment, carry
from keepsight.association.track import Track
from keepsight.detections import Detections
from keepsight.errors import BoxError, DetectionsError
from keepsight.geometry import Size, checked_box
from keepsight.pose import Pose
from keepsight.windows.view import Part

LEAST_OVERLAP = 0.3  # the IoU that a detection needs with a target in sight
REPEAT = 0.7  # and over which two detections are of one object
LEAST_RESEMBLANCE = 0.35  # that it needs with a hidden one, just where that was expected
SURE_RESEMBLANCE = 0.8  # and that it needs at the gate, or anywhere beyond
NO_RESEMBLANCE = 0.65  # what stands in for it with a paper's method, which has no such measure
ON_COURSE = 0.2  # what a hidden target's course counts for, beside half the IoU of one in sight
CANDIDATES = 3  # detections whose looks are compared with a target's, the nearest first


class Sighting(NamedTuple):
    pose: Pose
    score: float
    label: str | None


def sightings_of(detections: Detections, then: Size, now: Size) -> list[Sighting]:
    """The best first, and cut to the frame. Those with under a pixel inside it are left out."""
    boxes, sightings = detections.boxes, []
    wider, taller = now.width / then.width, now.height / then.height
    scores = detections.scores or [math.inf] * len(boxes)
    for box, score, label in zip(
        boxes, scores, detections.labels or [None] * len(boxes), strict=True
    ):
        try:
            x, y, width, height = checked_box(box, then)
        except BoxError:
            continue
        pose = Pose((x + width / 2) * wider, (y + height / 2) * taller, width, height, 0.0)
        sightings.append(Sighting(pose.enlarged(wider, taller), score, label))
    if any(box.width and box.height for box in boxes) and max(map(max, boxes)) <= 1:
        raise DetectionsError("detections must be in pixels, not fractions of the frame")
    return sorted(sightings, key=lambda sighting: -sighting.score)


def match(
    tracks: Sequence[Track],
    sightings: Sequence[Sighting],
    moments: Sequence[Moment],
    frame: Part,
) -> tuple[dict[Track, Sighting], list[Sighting]]:
    """Each target's detection, and those left over. All are moved on to the last of `moments`."""
    matched: dict[Track, Sighting] = {}
    then, taken = moments[0].poses, set()
    if len(moments) > 1:
        # A target that was in sight then and now knows best how its detection has moved.
        seen = [each for each in tracks if each.id in then and not each.tracker.state.misses]
        ious = overlaps([then[each.id] for each in seen], [each.pose for each in sightings])
        for row, column in assign(_agreeing(seen, sightings) * (ious - SAME)):
            track, sighting = seen[row], sightings[column]
            pose = _moved(sighting.pose, then[track.id], track.tracker.state.pose)
            matched[track] = sighting._replace(pose=pose)
            taken.add(column)
        rest = [each for column, each in enumerate(sightings) if column not in taken]
        poses = carry([each.pose for each in rest], moments)
        sightings = [each._replace(pose=pose) for each, pose in zip(rest, poses, strict=True)]
        sightings = [each for each in sightings if each.pose.share_inside(moments[-1].size) > 0.5]

    for gains in (_near, _further_afield):
        waiting = [track for track in tracks if track not in matched]
        if not (waiting and sightings):
            break
        pairs = assign(gains(waiting, sightings, frame))
        matched |= {waiting[row]: sightings[column] for row, column in pairs}
        taken = {column for _, column in pairs}
        sightings = [each for column, each in enumerate(sightings) if column not in taken]
        sightings = distinct(sightings, list(matched.values()))
    return matched, list(sightings)


def distinct(sightings: Sequence[Sighting], others: Sequence[Sighting]) -> list[Sighting]:
    """Without second detections of the objects that `others` are on."""
    ious = overlaps([each.pose for each in sightings], [each.pose for each in others])
    repeats = {
        row
        for row, column in np.argwhere(ious > REPEAT).tolist()
        if _agree(sightings[row].label, others[column].label)
    }
    return [each for row, each in enumerate(sightings) if row not in repeats]


def _near(tracks: Sequence[Track], sightings: Sequence[Sighting], frame: Part) -> Matrix:
    """Targets in sight and hidden ones compete together, since a tracker may have changed objects.

    Looks are compared only where overlap leaves a doubt.
    """
    states = [track.tracker.state for track in tracks]
    hidden, agreeing = (
        np.array([bool(each.misses) for each in states]),
        _agreeing(tracks, sightings),
    )
    ious = overlaps([state.pose for state in states], [each.pose for each in sightings])
    overlapping = agreeing & (ious > LEAST_OVERLAP) & ~hidden[:, None]
    gains: Matrix = ious * overlapping
    for row in np.flatnonzero(hidden).tolist():
        gains[row] = _by_course(tracks[row], sightings, agreeing[row], frame, GATE)
        gains[row, gains[row] > 0] += ON_COURSE
    allowed = gains > 0
    contested = overlapping & (allowed.sum(0) + allowed.sum(1, keepdims=True) > 2)
    for row in np.flatnonzero(contested.any(1)).tolist():
        nearest = np.argsort(-gains[row], kind="stable")[: min(contested[row].sum(), CANDIDATES)]
        looks = np.array([_resemblance(tracks[row], sightings[i].pose, frame) for i in nearest])
        gains[row] = 0
        gains[row, nearest] = np.maximum(looks - LEAST_RESEMBLANCE, 0) + ious[row, nearest] / 2
    return gains


def _further_afield(tracks: Sequence[Track], sightings: Sequence[Sighting], frame: Part) -> Matrix:
    """For a tracker that has slipped off its object, or a lost one that has left its course."""
    rows = [
        _by_course(
            each, sightings, agreeing, frame, math.inf if each.tracker.state.misses else GATE
        )
        for each, agreeing in zip(tracks, _agreeing(tracks, sightings), strict=True)
    ]
    return np.array(rows)


def _by_course(
    track: Track,
    sightings: Sequence[Sighting],
    agreeing: NDArray[np.bool_],
    frame: Part,
    gate: float,
) -> Matrix:
    """The further from a target's course a detection is, the more it must look like it."""
    gains, away = np.zeros(len(sightings)), track.tracker.state.misses
    surprises = [
        (track.surprise(sightings[column].pose, away), column)
        for column in np.flatnonzero(agreeing).tolist()
    ]
    for surprise, column in sorted(surprises)[:CANDIDATES]:
        if surprise < gate:
            doubt = min(surprise / GATE, 1.0) ** 2
            needed = LEAST_RESEMBLANCE + doubt * (SURE_RESEMBLANCE - LEAST_RESEMBLANCE)
            gains[column] = _resemblance(track, sightings[column].pose, frame) - needed
    return gains


def _resemblance(track: Track, pose: Pose, frame: Part) -> float:
    model = track.tracker.long_term
    return model.resemblance(frame, pose) if model else NO_RESEMBLANCE


def _agreeing(tracks: Sequence[Track], sightings: Sequence[Sighting]) -> NDArray[np.bool_]:
    labels = [each.label for each in sightings]
    rows = {
        label: np.array([_agree(label, other) for other in labels], bool)
        for label in {track.record.label for track in tracks}
    }
    agreeing = np.array([rows[track.record.label] for track in tracks], bool)
    return agreeing.reshape(len(tracks), len(sightings))


def _agree(label: str | None, other: str | None) -> bool:
    return label == other or label is None or other is None


def _moved(pose: Pose, then: Pose, now: Pose) -> Pose:
    moved = pose.shifted(now.x - then.x, now.y - then.y)
    return moved.enlarged(now.width / then.width, now.height / then.height)
