"""A run of the detector, made ready for matching: one detection an object, on the current frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from keepsight.association.appearance import Histogram, unknown
from keepsight.association.assignment import assign, overlaps
from keepsight.association.history import PastFrame, carry
from keepsight.detections import Detections
from keepsight.errors import BoxError, DetectionsError
from keepsight.geometry import Size, checked_box
from keepsight.pose import Pose

REPEAT = 0.7  # the IoU over which two detections are of one object, whatever their labels
FOLLOWED = 0.5  # the IoU over which a late detection has moved as a track has


@dataclass(slots=True, eq=False)
class Detection:
    pose: Pose
    labels: list[str]
    """Its own, and then those of its repeats."""
    score: float = 0.0
    weak: bool = False
    """Whether it scores under `start_score`, and so can only continue a track."""
    belief: float = 1.0
    """From 0 to 1: how good its score is for this detector."""
    sure: bool = True
    """Whether that is good enough to need no confirmation."""
    colours: Histogram = field(default_factory=unknown)
    shared: bool = False
    """Whether it is also where another target should be, and so may show both."""

    def may_be(self, label: str | None) -> bool:
        return label is None or not self.labels or label in self.labels


def detections_in_frame(
    run: Detections, then: Size, now: Size, start_score: float
) -> list[Detection]:
    """A run's detections, the best first, cut to the frame and scaled from its size `then`.

    Repeats, and those with under a pixel inside the frame, are left out.
    """
    boxes, detections = run.boxes, []
    wider, taller = now.width / then.width, now.height / then.height
    absent = [None] * len(boxes)
    for box, score, label in zip(boxes, run.scores or absent, run.labels or absent, strict=True):
        try:
            x, y, width, height = checked_box(box, then)
        except BoxError:
            continue
        centre = (x + width / 2) * wider, (y + height / 2) * taller
        pose = Pose(*centre, max(width * wider, 1.0), max(height * taller, 1.0), 0.0)
        labels, weak = [] if label is None else [label], score is not None and score < start_score
        detections.append(Detection(pose, labels, score or 0.0, weak))
    if any(box.width and box.height for box in boxes) and max(map(max, boxes)) <= 1:
        raise DetectionsError("detections must be in pixels, not fractions of the frame")
    return _without_repeats(sorted(detections, key=lambda each: -each.score))


def brought_forward(
    detections: list[Detection], history: Sequence[PastFrame], now: Mapping[str, Pose | None]
) -> list[Detection]:
    """Move detections from the first frame of `history` to its last, and drop those that have left.

    One that was on a track moves as that track has, to its pose `now`. If that is None, the track
    has gone out of sight since, which the detector cannot know. Optical flow moves the rest.
    """
    then = history[0].poses
    names, rest, outdated = [name for name in now if name in then], list(detections), []
    ious = overlaps([then[name] for name in names], [each.pose for each in detections])
    for row, column in assign(ious - FOLLOWED):
        detection, old, new = detections[column], then[names[row]], now[names[row]]
        rest.remove(detection)
        if new is None:
            outdated.append(detection)
            continue
        moved = detection.pose.shifted(new.x - old.x, new.y - old.y)
        moved = moved.enlarged(new.width / old.width, new.height / old.height)
        detection.pose = moved._replace(width=max(moved.width, 1.0), height=max(moved.height, 1.0))
    for detection, pose in zip(rest, carry([each.pose for each in rest], history), strict=True):
        detection.pose = pose
    inside = (each for each in detections if each.pose.share_inside(history[-1].size) > 0.5)
    return [each for each in inside if each not in outdated]


def _without_repeats(detections: list[Detection]) -> list[Detection]:
    """Non-maximum suppression, which keeps the labels."""
    poses = [each.pose for each in detections]
    repeats, kept = overlaps(poses, poses) > REPEAT, np.zeros(len(detections), bool)
    for index, detection in enumerate(detections):
        if (better := np.flatnonzero(repeats[index] & kept)).size:
            labels = detections[better[0]].labels
            labels += [each for each in detection.labels if each not in labels]
        else:
            kept[index] = True
    return [each for each, is_kept in zip(detections, kept, strict=True) if is_kept]
