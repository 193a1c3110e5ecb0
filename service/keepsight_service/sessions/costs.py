"""Estimates of the time and memory that work will take, made before any of it is done.

They run on the event loop. One that reads a session needs that session's lock.
"""

import math

from keepsight.association.history import PICTURE_BYTES
from keepsight.association.settings import MAX_LATENESS
from keepsight_service.protocol import Envelope, Header
from keepsight_service.resources import MIB, Cost
from keepsight_service.sessions.config import TrackerConfig
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.pixels import reading_cost
from keepsight_service.sessions.session import Session

TARGET_BYTES = 384 * 1024
"""A tracker with any `params`, and its part of the results that its session keeps."""

_SESSION_BYTES = 32 * 1024
_DETECTOR_BYTES = 64 * 1024  # its recent scores, and its last unused detections
_SEQ_BYTES = 40  # for each entry in a result's `dropped`
_SNAPSHOT_SECONDS_A_BYTE = 1e-9
_RESTORE_SECONDS_A_BYTE = 1e-8
_DETECTION_BYTES = 64 * 1024  # its colours, and its overlaps with up to a thousand others
# These two are for each pixel of a frame that is put together from parts, for its detections.
_MOSAIC_SECONDS, _MOSAIC_BYTES = 2e-9, 9
_MAX_JSON_BYTES = 4 * MIB
# These two are for a tracker with the default `params`, and grow with its `cost`.
_START_SECONDS = 0.002  # a guess, as a session's measured times say nothing of new targets
_SCRATCH_BYTES = MIB


def bytes_for(targets: int, pictures: int = 0) -> int:
    detector = _DETECTOR_BYTES + pictures * PICTURE_BYTES if pictures else 0
    return _SESSION_BYTES + targets * TARGET_BYTES + detector


def session_bytes(session: Session) -> int:
    dropped = sum([len(result.dropped) for result in session.results])
    return tracker_bytes(session) + dropped * _SEQ_BYTES


def tracker_bytes(session: Session) -> int:
    """With a detector, a session keeps small pictures of past frames, to match late detections.

    They all count from the start, so that no later frame is refused for adding one.
    """
    scene = session.tracker.scene
    return bytes_for(len(scene.followed), _pictures(session) if scene.uses_detector else 0)


def growth(session: Session, targets: int, *, detecting: bool) -> int:
    """The further bytes that a session needs for a frame that leaves it with so many targets."""
    pictures = _pictures(session) if detecting or session.tracker.scene.uses_detector else 0
    return max(bytes_for(targets, pictures) - tracker_bytes(session), 0)


def targets_after_set(session: Session, header: Header) -> int:
    """Here, as for all memory, a candidate counts as a target."""
    changes = header.set or {}
    kept = sum(track.id not in changes for track in session.tracker.scene.followed)
    return min(kept + _boxes_set(header), session.limits.max_targets)


def starting_detections(session: Session, header: Header) -> int:
    """How many of a frame's detections score enough to start a target."""
    if not (detections := header.detections):
        return 0
    if detections.scores is None:
        return len(detections.boxes)
    return sum(score >= session.tracker.settings.start_score for score in detections.scores)


def opening_targets(header: Header, boxes: int, limits: Limits) -> int:
    detected = len(header.detections.boxes) if header.detections else 0
    return min(boxes + _boxes_set(header) + detected, limits.max_targets)


def opening_bytes(header: Header, targets: int) -> int:
    return bytes_for(targets, MAX_LATENESS + 1 if header.detections else 0)


def opening_cost(envelope: Envelope, targets: int, config: TrackerConfig, limits: Limits) -> Cost:
    weight = min(config.cost, limits.max_cost)  # past the limit, the job only refuses
    seconds, memory = reading_cost(envelope, limits.max_pixels)
    return Cost(seconds + targets * weight * _START_SECONDS, memory + int(weight * _SCRATCH_BYTES))


def first_frame_seconds(session: Session) -> float:
    """For a session whose frames have not been timed yet. An update is quicker than a start."""
    return len(session.tracker.scene.followed) * _weight(session) * _START_SECONDS


def step_cost(envelope: Envelope, session: Session, recent_seconds: float) -> Cost:
    """A frame takes as long as the recent ones, unless its pixels or new targets say longer."""
    limits, weight = session.limits, _weight(session)
    seconds, memory = reading_cost(envelope, limits.max_pixels)
    if (header := envelope.header).changes_targets:
        targets = len(session.tracker.scene.followed)
        newcomers = max(starting_detections(session, header) - targets, 0)
        started = min(_boxes_set(header) + newcomers, limits.max_targets)
        seconds += started * weight * _START_SECONDS
        memory += min(started, targets) * TARGET_BYTES  # a tracker is made before its old one goes
    if header.detections:
        memory += len(header.detections.boxes) * _DETECTION_BYTES
        if header.parts:
            pixels = math.prod(session.size)
            seconds, memory = seconds + pixels * _MOSAIC_SECONDS, memory + pixels * _MOSAIC_BYTES
    return Cost(max(seconds, recent_seconds), memory + int(weight * _SCRATCH_BYTES))


def snapshot_cost(session_size: int) -> Cost:
    """The trackers' bytes are joined and then wrapped twice, so three copies exist at a time."""
    return Cost(session_size * _SNAPSHOT_SECONDS_A_BYTE, 3 * session_size)


def restoring_cost(snapshot_size: int) -> Cost:
    """The first few megabytes may all be JSON, which takes far more memory once it is parsed."""
    json_size = min(snapshot_size, _MAX_JSON_BYTES)
    return Cost(snapshot_size * _RESTORE_SECONDS_A_BYTE, 6 * snapshot_size + 16 * json_size)


def _weight(session: Session) -> float:
    """The cost of one of its trackers, relative to the default."""
    tracks = session.tracker.scene.tracks
    return next(iter(tracks.values())).tracker.cost if tracks else session.tracker.params.cost


def _boxes_set(header: Header) -> int:
    return sum(box is not None for box in (header.set or {}).values())


def _pictures(session: Session) -> int:
    return session.tracker.settings.max_lateness + 1
