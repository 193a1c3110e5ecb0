"""One object is one target's: of two that claim the same place, the hidden one gives way."""

from collections.abc import Mapping, Sequence

from keepsight.association.assignment import neighbours
from keepsight.association.claims import Claim, Option, claim_of
from keepsight.association.track import Track
from keepsight.pose import Pose
from keepsight.windows.view import Source

SAME = 0.5  # the IoU over which two boxes are on one object
TAKEN = 0.3  # and over which a box is another's, for a target inside it or coming back
COVERED = 1 / 3  # of its box under a stronger target's, from which a target learns nothing
NESTED = 0.85  # of a box inside another, from which the two were given as companions
LEEWAY = 0.1  # of IoU over that which they were given with, that companions may reach
ELBOW_ROOM = 1.3  # in boxes: a target with so much to itself cannot meet another in one frame
GATE = 3.0  # standard deviations from its course, beyond which only a detection finds a target


def settle(tracks: Sequence[Track], sources: Sequence[Source], elapsed: int) -> None:
    """Move every track on by a frame."""
    states = [track.tracker.state for track in tracks]
    poses, misses = [state.pose for state in states], [state.misses for state in states]
    crowded = {index for pair in neighbours(poses, ELBOW_ROOM) for index in pair}
    contested: dict[Track, Claim] = {}
    for index, track in enumerate(tracks):
        claim = claim_of(track.tracker, sources[index], elapsed)
        if index in crowded or misses[index] or claim.pose.overlap(poses[index]) < SAME:
            contested[track] = claim
        else:  # at once, while its model is still in the CPU's cache
            claim.proceed()

    strengths = _arbitrate(tracks, contested, elapsed) if contested else {}
    for track, last, away in zip(tracks, poses, misses, strict=True):
        track.record.suppressed = False
        if not track.tracker.state.misses:
            track.follow_course(last, away + elapsed)
    if strengths:
        _suppress(tracks, strengths)


def _arbitrate(
    tracks: Sequence[Track], claims: Mapping[Track, Claim], elapsed: int
) -> dict[Track, float]:
    """Grant the claims from the strongest down. Returns the strength of each that is granted."""
    placed = [each for each in tracks if each not in claims and not each.tracker.state.misses]
    options, strengths = {track: claim.options() for track, claim in claims.items()}, {}
    for track in sorted(claims, key=lambda each: _rank(each, options[each]), reverse=True):
        claim, most = claims[track], TAKEN if track.tracker.state.misses else SAME
        for option, (pose, strength) in enumerate(options[track]):
            crowding, cover = _crowding(track, pose, placed)
            hidden = crowding > (TAKEN if cover > NESTED else most)
            if not hidden and _is_within_reach(track, pose, elapsed):
                claim.grant(option, covered=cover > COVERED)
                placed.append(track)
                strengths[track] = strength
                break
        else:
            if options[track]:
                claim.refuse()
            else:
                claim.proceed()
    return strengths


def _crowding(track: Track, pose: Pose, placed: Sequence[Track]) -> tuple[float, float]:
    """The greatest IoU with another's box, and the greatest share of it that one covers."""
    crowding = cover = 0.0
    x, y, width, height, _ = pose
    for other in placed:
        box = other.tracker.state.pose
        if 2 * abs(box.x - x) < box.width + width and 2 * abs(box.y - y) < box.height + height:
            iou = pose.overlap(box)
            if not _belong_together(track, other, iou):
                crowding, cover = max(crowding, iou), max(cover, _share_in(pose, box))
    return crowding, cover


def _suppress(tracks: Sequence[Track], strengths: Mapping[Track, float]) -> None:
    """Soft non-maximum suppression, as two boxes can be on one object well under `SAME`.

    The nearer they come to that, the more like itself the weaker must look to be believed.
    """
    tracking = [each for each in tracks if each.tracker.state.tracking]
    tracking.sort(key=lambda each: strengths.get(each, 1.0))
    poses = [each.tracker.state.pose for each in tracking]
    for pair in neighbours(poses):
        weak, strong = sorted(pair)
        track, iou = tracking[weak], poses[weak].overlap(poses[strong])
        if not _belong_together(track, tracking[strong], iou):
            track.record.suppressed |= strengths.get(track, 1.0) < iou / SAME


def introduce(newcomers: Sequence[Track], tracks: Mapping[str, Track]) -> None:
    """Note the targets that each box was given inside or around, such as a face's body.

    A box much like an older target's is no companion of it, but takes its object; one that is
    somewhat like it suppresses it for this frame.
    """
    for track in newcomers:
        pose, known = track.tracker.state.pose, track.record.companions
        track.record.companions = {}
        for other in tracks.values():
            state = other.tracker.state
            old = other.record.companions.pop(track.id, None) or other.id in known
            if other is track or state.misses:
                continue
            iou = pose.overlap(state.pose)
            if _is_nested(pose, state.pose) and (iou <= SAME or old or other in newcomers):
                track.record.companions[other.id] = iou
            elif other not in newcomers and not track.record.detected:
                other.record.suppressed |= iou > TAKEN
                if iou > SAME:
                    other.tracker.state = state.held(1, left=False)


def separate_companions(tracks: Mapping[str, Track]) -> None:
    """Those that have moved apart are two objects like any others."""
    for track in tracks.values():
        if companions := track.record.companions:
            pose = track.tracker.state.pose
            track.record.companions = {
                name: iou
                for name, iou in companions.items()
                if name in tracks and pose.overlap(tracks[name].tracker.state.pose) > iou / 2
            }


def _rank(track: Track, options: list[Option]) -> tuple[bool, bool, float]:
    """One that stays where it was in sight goes before one that arrives, whatever their looks."""
    if not options:
        return False, False, 0.0
    state, (pose, strength) = track.tracker.state, options[0]
    stays = not state.misses and pose.overlap(state.pose) > 0
    return stays, not track.record.absent, strength


def _belong_together(one: Track, other: Track, iou: float) -> bool:
    given = one.record.companions.get(other.id) or other.record.companions.get(one.id)
    return given is not None and iou <= max(given + LEEWAY, TAKEN)


def _share_in(pose: Pose, other: Pose) -> float:
    iou, area = pose.overlap(other), pose.width * pose.height
    return iou / (1 + iou) * (area + other.width * other.height) / area


def _is_nested(one: Pose, other: Pose) -> bool:
    return max(_share_in(one, other), _share_in(other, one)) > NESTED


def _is_within_reach(track: Track, pose: Pose, elapsed: int) -> bool:
    """Where a detector finds things, a match far away is more likely a newcomer."""
    away = track.tracker.state.misses
    return not (track.record.detected and away) or track.surprise(pose, away + elapsed) < GATE
