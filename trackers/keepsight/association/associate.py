"""What a run of the detector does to a scene."""

import numpy as np

from keepsight.association import lifecycle
from keepsight.association.appearance import histograms_of
from keepsight.association.assignment import overlaps, share_in
from keepsight.association.management import TrackManager, detection_of, give_id
from keepsight.association.matching import match
from keepsight.association.runs import Detection, brought_forward
from keepsight.association.scene import UNUSED_KEPT, Scene
from keepsight.association.track import DENSE_FRAMES, Track
from keepsight.pose import Pose
from keepsight.windows.part import Part

SURE = 0.52  # the belief from which a detection needs no confirmation
SURE_IF_DENSE = 0.72  # the same where confirmation takes only a moment
PART = 0.8  # the share of a detection inside another of its kind, over which it is a part of that
TWIN = 0.45  # the IoU with another of its kind, over which it is a second box on that object
SHARED = 0.25  # the IoU with another target's predicted box, over which it may show both
RECENT = 25  # frames without a detection, after which that prediction is too vague to count


def associate(
    scene: Scene, manager: TrackManager, frame: Part, detections: list[Detection], seq: int
) -> None:
    """Correct the tracks that a run on frame `seq` saw, and start tracks on what else it saw."""
    if len(history := scene.history.since(seq)) > 1:
        detections = brought_forward(detections, history, _places_since(scene, seq))
    _describe(scene, frame, detections, dense=seq - scene.newest_run <= DENSE_FRAMES)

    matched, known = _match_objects(scene, detections)
    _mark_shared(scene, matched)
    _update_tracks(scene, frame, matched, new=seq > scene.newest_run)
    new, unused = _new_objects(detections, known, manager.max_targets)
    manager.start_detected(scene, frame.pixels, new, matched)

    scene.unused = [(each.pose, each.labels[0]) for each in unused if each.labels][:UNUSED_KEPT]
    scene.had_late_run |= seq < scene.seq
    scene.newest_run = max(scene.newest_run, seq)
    tracks = scene.tracks.values()
    scene.scores.note_true(t.info.score for t in tracks if t in matched or t.info.newcomer)


def _places_since(scene: Scene, seq: int) -> dict[str, Pose | None]:
    """Each followed target's pose, or None for one that has gone out of sight since frame `seq`."""
    places: dict[str, Pose | None] = {}
    for name, track in scene.tracks.items():
        state = track.tracker.state
        if not state.tracking and track.info.absent < scene.seq - seq:
            places[name] = None
        elif not state.misses:
            places[name] = state.pose
    return places


def _describe(scene: Scene, frame: Part, detections: list[Detection], *, dense: bool) -> None:
    histograms = histograms_of([each.pose for each in detections], frame.pixels)
    beliefs = scene.scores.beliefs(each.score for each in detections)
    for detection, colours, belief in zip(detections, histograms, beliefs, strict=True):
        detection.colours, detection.belief = colours, belief
        detection.sure = belief >= (SURE_IF_DENSE if dense else SURE) and not detection.weak


def _match_objects(
    scene: Scene, detections: list[Detection]
) -> tuple[dict[Track, Detection], list[Detection]]:
    """Each track's detection, and the objects that are accounted for.

    A detector may see only a part of a target, so one that it has just missed is among those.
    A candidate gets no detection that is a second one of a target.
    """
    matched = match(scene.followed, detections)
    targets = [each for each in scene.tracks.values() if each in matched or _was_just_seen(each)]
    known = [matched.get(each) or detection_of(each) for each in targets]
    for candidate in scene.candidates:
        if candidate in matched and _is_second(matched[candidate], known):
            del matched[candidate]
    return matched, known + [matched[each] for each in scene.candidates if each in matched]


def _was_just_seen(track: Track) -> bool:
    info = track.info
    return info.confirmations > 0 and not (info.unconfirmed or track.tracker.state.misses)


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
            if track.is_candidate and lifecycle.is_confirmed(track):
                scene.remove(track)
                give_id(scene, track)
        elif new:
            lifecycle.count_miss(track)


def _new_objects(
    detections: list[Detection], known: list[Detection], most: int
) -> tuple[list[Detection], list[Detection]]:
    """The best unmatched detections that may start a track, and the weak ones and second boxes."""
    new: list[Detection] = []
    unused = []
    for detection in detections:
        if detection in known or len(new) == most:
            continue
        if detection.weak or _is_second(detection, known + new):
            unused.append(detection)
        else:
            new.append(detection)
    return new, unused


def _is_second(detection: Detection, others: list[Detection]) -> bool:
    """Whether it is of a part of one of the `others`, or another box on the same object."""
    pose, label = detection.pose, next(iter(detection.labels), None)
    return any(
        (iou := pose.overlap(other.pose))
        and (iou > TWIN or share_in(pose, other.pose) > PART)
        and other.may_be(label)
        for other in others
    )
