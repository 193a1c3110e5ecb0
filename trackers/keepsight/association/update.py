"""The stages of a scene's update: track every member, take in detections, and close the frame."""

import zlib
from collections.abc import Collection, Sequence

import numpy as np

from keepsight.association import exclusion, lifecycle
from keepsight.association.matching import Sighting, match
from keepsight.association.member import Member, counted
from keepsight.association.scene import Scene
from keepsight.association.settings import Settings
from keepsight.detections import Detections
from keepsight.result import Status
from keepsight.windows.view import Part, Source


def track(scene: Scene, sources: Sequence[Source], elapsed: int) -> None:
    """Each member has its source."""
    members = list(scene.members.values())
    if len(members) == 1 and not members[0].record.detected:
        tracker = members[0].tracker
        last, away = tracker.state.pose, tracker.state.misses
        tracker.state = tracker.model.update(sources[0], tracker.state, elapsed)
        members[0].record.suppressed = False
        if not tracker.state.misses:
            members[0].follow_course(last, away + elapsed)
    elif members:
        exclusion.settle(members, sources, elapsed)


def detect(
    scene: Scene,
    frame: Part,
    detections: Detections,
    sightings: list[Sighting],
    placed: Collection[Member],
) -> tuple[Collection[Member], list[Sighting]]:
    """Correct the members that were detected, but for those just `placed`.

    Returns the detected members, and the sightings that are no member's.
    """
    seq = scene.seq if detections.seq is None else detections.seq
    members = list(scene.members.values())
    matched, unmatched = match(members, sightings, scene.history.since(seq), frame)
    for member in members:
        sighting = matched.get(member)
        lifecycle.count_run(member, sighting, new=seq > scene.newest_run)
        if sighting and member not in placed:
            lifecycle.correct(member, sighting, frame)
    scene.newest_run = max(scene.newest_run, seq)
    scene.last_run = _run_of(detections, scene.seq)
    return matched, unmatched


def is_repeat(scene: Scene, detections: Detections) -> bool:
    """Whether these detections have come with this frame already."""
    return _run_of(detections, scene.seq) == scene.last_run


def finish(scene: Scene, settings: Settings, elapsed: int) -> None:
    """Age the members, end those whose time has come, and note where the rest are."""
    poses = scene.history[-1].poses
    poses.clear()
    for member in list(scene.members.values()):
        record, state = member.record, member.tracker.state
        record.undetected = counted(record.undetected, elapsed)
        tracking = lifecycle.status_of(member, settings) is Status.TRACKING
        record.absent = 0 if tracking else counted(record.absent, elapsed)
        if record.detected and lifecycle.has_ended(member, settings):
            scene.remove(member.id)
        elif not state.misses:
            poses[member.id] = state.pose
    exclusion.separate_companions(scene.members)


def _run_of(detections: Detections, seq: int) -> tuple[int, int]:
    boxes = np.array(detections.boxes).tobytes()
    return seq, zlib.crc32(repr((detections.scores, detections.labels)).encode(), zlib.crc32(boxes))
