"""What a run of the detector does to a scene."""

import numpy as np

from keepsight.association import lifecycle
from keepsight.association.appearance import histograms_of
from keepsight.association.assignment import overlaps, shares_inside
from keepsight.association.management import TrackManager, give_id
from keepsight.association.matching import match
from keepsight.association.runs import Detection, brought_forward
from keepsight.association.scene import UNUSED_KEPT, Scene
from keepsight.association.track import Track
from keepsight.windows.part import Part

PART = 0.85  # the share of a detection inside another of its kind, over which it is a part of that
TWIN = 0.5  # the IoU with another of its kind, over which it is a second box on that object
SHARED = 0.35  # the IoU with another target's predicted box, over which it may show both
RECENT = 15  # frames without a detection, after which that prediction is too vague to count


def associate(
    scene: Scene, manager: TrackManager, frame: Part, detections: list[Detection], seq: int
) -> None:
    """Correct the tracks that a run on frame `seq` saw, and start tracks on what else it saw."""
    if len(history := scene.history.since(seq)) > 1:
        states = {name: track.tracker.state for name, track in scene.tracks.items()}
        in_sight = {name: state.pose for name, state in states.items() if not state.misses}
        detections = brought_forward(detections, history, in_sight)
    histograms = histograms_of([each.pose for each in detections], frame.pixels)
    beliefs = scene.scores.beliefs(each.score for each in detections)
    for detection, colours, belief in zip(detections, histograms, beliefs, strict=True):
        detection.colours, detection.belief = colours, belief

    matched = match(scene.followed, detections)
    _mark_shared(scene, matched)
    _update_tracks(scene, frame, matched, new=seq > scene.newest_run)
    new, unused = _new_objects(detections, set(matched.values()))
    manager.start_detected(scene, frame.pixels, new, matched)

    scene.unused = [(each.pose, each.labels[0]) for each in unused if each.labels][:UNUSED_KEPT]
    scene.had_late_run |= seq < scene.seq
    scene.newest_run = max(scene.newest_run, seq)
    tracks = scene.tracks.values()
    scene.scores.note_true(t.info.score for t in tracks if t in matched or t.info.newcomer)


def _mark_shared(scene: Scene, matched: dict[Track, Detection]) -> None:
    others = [
        track
        for track in scene.tracks.values()
        if track.info.confirmations > 1 and track.info.undetected < RECENT
    ]
    predicted = [track.by_detector().pose for track in others]
    pairs = list(matched.items())
    ious = overlaps([detection.pose for _, detection in pairs], predicted)
    for row, column in np.argwhere(ious > SHARED).tolist():
        track, detection = pairs[row]
        detection.shared |= others[column] is not track


def _update_tracks(
    scene: Scene, frame: Part, matched: dict[Track, Detection], *, new: bool
) -> None:
    for track in scene.followed:
        if detection := matched.get(track):
            if not track.is_just_set:
                lifecycle.correct(track, detection, frame)
            lifecycle.count_hit(track, detection, new=new)
            if track.is_candidate and lifecycle.is_confirmed(track, detection):
                scene.remove(track)
                give_id(scene, track)
        elif new:
            lifecycle.count_miss(track)


def _new_objects(
    detections: list[Detection], matched: set[Detection]
) -> tuple[list[Detection], list[Detection]]:
    """The unmatched detections that may start a track, and those that are weak or second boxes."""
    taken = np.array([each in matched for each in detections], bool)
    if taken.all():
        return [], []
    poses, new, unused = [each.pose for each in detections], [], []
    seconds = (shares_inside(poses, poses) > PART) | (overlaps(poses, poses) > TWIN)
    for index in np.flatnonzero(~taken).tolist():
        detection = detections[index]
        label = detection.labels[0] if detection.labels else None
        firsts = np.flatnonzero(seconds[index] & taken).tolist()
        if detection.weak or any(detections[other].may_be(label) for other in firsts):
            unused.append(detection)
        else:
            new.append(detection)
            taken[index] = True
    return new, unused
