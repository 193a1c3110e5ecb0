"""Mutual exclusion: when two tracks match the same object, the weaker is taken to be hidden."""

from collections.abc import Mapping, Sequence

from keepsight.association.assignment import neighbours, share_in
from keepsight.association.motion import surprises
from keepsight.association.pending import Hypothesis, PendingUpdate, begin_update
from keepsight.association.track import Track
from keepsight.pose import Pose
from keepsight.windows.part import PartPair

SAME = 0.5  # the IoU over which two boxes are on one object
TAKEN = 0.3  # the same, stricter, for a box inside the other or a track that is coming back
COVERED = 1 / 3  # the share of a box under a stronger track's, over which nothing is learned
NESTED = 0.85  # the share of a box inside another, over which it is nested in that
LEEWAY = 0.1  # how far the IoU of a nested pair may rise above the one that they started with
CLEARANCE = 1.3  # boxes that are apart when this many times as large cannot meet in one frame
GATE = 7.0  # the surprise beyond which only a detection brings a hidden track back


def update_tracks(tracks: Sequence[Track], parts: Mapping[Track, PartPair], elapsed: int) -> None:
    """Move on to the next frame the tracks that have `parts` to read. The rest keep their place."""
    states = [track.tracker.state for track in tracks]
    poses, misses = [state.pose for state in states], [state.misses for state in states]
    crowded = {index for pair in neighbours(poses, CLEARANCE) for index in pair}
    contested: dict[Track, PendingUpdate] = {}
    for index, track in enumerate(tracks):
        if track not in parts:
            continue
        pending = begin_update(track.tracker, parts[track], elapsed)
        if index in crowded or misses[index] or pending.pose.overlap(poses[index]) < SAME:
            contested[track] = pending
        else:  # at once, while its model is still in the CPU's cache
            pending.proceed()

    strengths = _arbitrate(tracks, contested, elapsed) if contested else {}
    for track, last, away in zip(tracks, poses, misses, strict=True):
        track.info.suppressed = False
        if track in parts and not track.tracker.state.misses:
            track.update_velocity(last, away + elapsed)
    if strengths:
        _suppress(tracks, strengths)


def _arbitrate(
    tracks: Sequence[Track], contested: Mapping[Track, PendingUpdate], elapsed: int
) -> dict[Track, float]:
    """From the strongest down, give each its best free place. Returns the winners' strengths."""
    placed = [each for each in tracks if each not in contested and not each.tracker.state.misses]
    hypotheses = {track: pending.hypotheses() for track, pending in contested.items()}
    strengths = {}
    for track in sorted(contested, key=lambda each: _rank(each, hypotheses[each]), reverse=True):
        pending, most = contested[track], TAKEN if track.tracker.state.misses else SAME
        for index, (pose, strength) in enumerate(hypotheses[track]):
            iou, cover = _greatest_overlap(track, pose, placed)
            hidden = iou > (TAKEN if cover > NESTED else most)
            if not hidden and _is_within_gate(track, pose, elapsed):
                pending.accept(index, covered=cover > COVERED)
                placed.append(track)
                strengths[track] = strength
                break
        else:
            if hypotheses[track]:
                pending.reject()
            else:
                pending.proceed()
    return strengths


def _greatest_overlap(track: Track, pose: Pose, placed: Sequence[Track]) -> tuple[float, float]:
    """The greatest IoU of `pose` with a placed box, and the greatest share that one covers."""
    greatest = cover = 0.0
    x, y, width, height, _ = pose
    for other in placed:
        box = other.tracker.state.pose
        if 2 * abs(box.x - x) < box.width + width and 2 * abs(box.y - y) < box.height + height:
            iou = pose.overlap(box)
            if not _may_overlap(track, other, iou):
                greatest, cover = max(greatest, iou), max(cover, share_in(pose, box))
    return greatest, cover


def _suppress(tracks: Sequence[Track], strengths: Mapping[Track, float]) -> None:
    """Soft non-maximum suppression, as two boxes can be on one object at an IoU well under `SAME`.

    The more they overlap, the more strength the weaker needs to stay `tracking`.
    """
    tracking = [each for each in tracks if each.tracker.state.tracking]
    tracking.sort(key=lambda each: strengths.get(each, 1.0))
    poses = [each.tracker.state.pose for each in tracking]
    for pair in neighbours(poses):
        weak, strong = sorted(pair)
        track, iou = tracking[weak], poses[weak].overlap(poses[strong])
        if not _may_overlap(track, tracking[strong], iou):
            track.info.suppressed |= strengths.get(track, 1.0) < iou / SAME


def resolve_overlaps(new: Sequence[Track], tracks: Mapping[str, Track]) -> None:
    """Decide what it means that a `new` track's box overlaps another's.

    A box inside another, such as a face in a body, is nested: both are followed. Otherwise, a box
    that the caller set takes over an older track's object, or suppresses it if they overlap less.
    """
    for track in new:
        pose, nested_before = track.tracker.state.pose, track.info.nested
        track.info.nested = {}
        for other in tracks.values():
            state = other.tracker.state
            was_nested = other.info.nested.pop(track.id, None) or other.id in nested_before
            if other is track or state.misses:
                continue
            iou = pose.overlap(state.pose)
            if _is_nested(pose, state.pose) and (iou <= SAME or was_nested or other in new):
                track.info.nested[other.id] = iou
            elif other not in new and not track.info.detected:
                other.info.suppressed |= iou > TAKEN
                if iou > SAME:
                    other.tracker.state = state.held(1, left=False)


def forget_parted(tracks: Mapping[str, Track]) -> None:
    """Nested tracks that have moved apart become two objects like any others."""
    for track in tracks.values():
        if nested := track.info.nested:
            pose = track.tracker.state.pose
            track.info.nested = {
                name: iou
                for name, iou in nested.items()
                if name in tracks and pose.overlap(tracks[name].tracker.state.pose) > iou / 2
            }


def _rank(track: Track, hypotheses: list[Hypothesis]) -> tuple[bool, bool, float]:
    """A track in sight that stays in its place outranks one that arrives, however strong."""
    if not hypotheses:
        return False, False, 0.0
    state, (pose, strength) = track.tracker.state, hypotheses[0]
    stays = not state.misses and pose.overlap(state.pose) > 0
    return stays, not track.info.absent, strength


def _may_overlap(one: Track, other: Track, iou: float) -> bool:
    """Whether they are nested, or the detector's last run saw them as two kinds of object."""
    labels = {each.info.label for each in (one, other) if not each.info.unconfirmed}
    if len(labels - {None}) == 2:
        return True
    at_first = one.info.nested.get(other.id) or other.info.nested.get(one.id)
    return at_first is not None and iou <= max(at_first + LEEWAY, TAKEN)


def _is_nested(one: Pose, other: Pose) -> bool:
    return max(share_in(one, other), share_in(other, one)) > NESTED


def _is_within_gate(track: Track, pose: Pose, elapsed: int) -> bool:
    """Where a detector starts tracks, a hidden one's distant match is more likely a new object."""
    away = track.tracker.state.misses
    return (
        not (track.info.detected and away)
        or surprises([track.by_tracker(elapsed)], [pose]).item() < GATE
    )
