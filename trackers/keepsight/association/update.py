"""The stages of a scene's update: track every track, take in detections, and close the frame."""

import zlib
from collections.abc import Collection, Sequence

import numpy as np

from keepsight.association import exclusion, lifecycle
from keepsight.association.matching import Sighting, match
from keepsight.association.scene import Scene
from keepsight.association.settings import Settings
from keepsight.association.track import Track, counted
from keepsight.detections import Detections
from keepsight.result import Status
from keepsight.windows.view import Part, Source


def advance(scene: Scene, sources: Sequence[Source], elapsed: int) -> None:
    """Each track has its source."""
    tracks = list(scene.tracks.values())
    if len(tracks) == 1 and not tracks[0].record.detected:
        tracker = tracks[0].tracker
        last, away = tracker.state.pose, tracker.state.misses
        tracker.state = tracker.model.update(sources[0], tracker.state, elapsed)
        tracks[0].record.suppressed = False
        if not tracker.state.misses:
            tracks[0].follow_course(last, away + elapsed)
    elif tracks:
        exclusion.settle(tracks, sources, elapsed)


def detect(
    scene: Scene,
    frame: Part,
    detections: Detections,
    sightings: list[Sighting],
    placed: Collection[Track],
) -> tuple[Collection[Track], list[Sighting]]:
    """Correct the tracks that were detected, but for those just `placed`.

    Returns the detected tracks, and the sightings that are no track's.
    """
    seq = scene.seq if detections.seq is None else detections.seq
    tracks = list(scene.tracks.values())
    matched, unmatched = match(tracks, sightings, scene.history.since(seq), frame)
    for track in tracks:
        sighting = matched.get(track)
        lifecycle.count_run(track, sighting, new=seq > scene.newest_run)
        if sighting and track not in placed:
            lifecycle.correct(track, sighting, frame)
    scene.newest_run = max(scene.newest_run, seq)
    scene.last_run = _run_of(detections, scene.seq)
    return matched, unmatched


def is_repeat(scene: Scene, detections: Detections) -> bool:
    """Whether these detections have come with this frame already."""
    return _run_of(detections, scene.seq) == scene.last_run


def finish(scene: Scene, settings: Settings, elapsed: int) -> None:
    """Age the tracks, end those whose time has come, and note where the rest are."""
    poses = scene.history[-1].poses
    poses.clear()
    for track in list(scene.tracks.values()):
        record, state = track.record, track.tracker.state
        record.undetected = counted(record.undetected, elapsed)
        tracking = lifecycle.status_of(track, settings) is Status.TRACKING
        record.absent = 0 if tracking else counted(record.absent, elapsed)
        if record.detected and lifecycle.has_ended(track, settings):
            scene.remove(track.id)
        elif not state.misses:
            poses[track.id] = state.pose
    exclusion.separate_companions(scene.tracks)


def _run_of(detections: Detections, seq: int) -> tuple[int, int]:
    boxes = np.array(detections.boxes).tobytes()
    return seq, zlib.crc32(repr((detections.scores, detections.labels)).encode(), zlib.crc32(boxes))
