"""Estimates of what work will take, made on the event loop before any of it is done."""

from keepsight.association.history import PICTURE_BYTES
from keepsight.association.settings import MAX_LATENESS
from keepsight.media.images import jpeg
from keepsight.media.images.decoding import PixelLimitError
from keepsight_service.protocol import Envelope, Header
from keepsight_service.resources.admission import Resources
from keepsight_service.resources.memory import MIB
from keepsight_service.resources.workers import Cost
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.pixels import reading_cost
from keepsight_service.sessions.session import Session, TrackerConfig

TARGET_BYTES = 384 * 1024
"""A tracker with any `params`, and its part of the results that its session keeps."""

_SESSION_BYTES = 32 * 1024
_SEQ_BYTES = 40
# For one tracker whose `params` have a cost of 1. A session's own times soon take over.
_START_SECONDS = 0.002
_UPDATE_SECONDS = 0.0002
_SCRATCH_BYTES = MIB
_SNAPSHOT_SECONDS = 0.0004


class ReadingCosts:
    """`reading_cost` for one session, worked out once for all the JPEGs that share a header."""

    def __init__(self) -> None:
        self._layout: jpeg.Layout | None = None
        self._seconds, self._pixel_bytes = 0.0, 0

    def of(self, envelope: Envelope, layouts: jpeg.Layouts, max_pixels: int) -> tuple[float, int]:
        header, payload = envelope
        if header.parts or header.format or header.origin:
            return reading_cost(envelope, max_pixels)
        if (layout := layouts.read(payload)) and layout is self._layout:
            return self._seconds, self._pixel_bytes + len(payload)
        seconds, memory = reading_cost(envelope, max_pixels)
        if memory:
            self._layout, self._seconds, self._pixel_bytes = layout, seconds, memory - len(payload)
        return seconds, memory


def bytes_for(targets: int, pictures: int = 0) -> int:
    return _SESSION_BYTES + targets * TARGET_BYTES + pictures * PICTURE_BYTES


def session_bytes(session: Session) -> int:
    dropped = sum([len(result.dropped) for result in session.results])
    return tracker_bytes(session) + dropped * _SEQ_BYTES


def tracker_bytes(session: Session) -> int:
    """The pictures for late detections count from the first, so that no later frame is refused."""
    scene = session.tracker.scene
    return bytes_for(len(scene.tracks), _pictures(session) if scene.uses_detector else 0)


def tracker_bytes_after(session: Session, header: Header) -> int:
    """The most that it can take once it has tracked a frame."""
    scene = session.tracker.scene
    added = sum(name not in scene.tracks for name in _started(header)) + _detected(header)
    removed = sum(box is None and name in scene.tracks for name, box in (header.set or {}).items())
    targets = min(len(scene.tracks) + added - removed, session.limits.max_targets)
    return bytes_for(targets, _pictures(session) if scene.uses_detector or header.detections else 0)


def opening_targets(header: Header, boxes: int, limits: Limits) -> int:
    return min(boxes + len(header.set or ()) + _detected(header), limits.max_targets)


def opening_bytes(header: Header, targets: int) -> int:
    return bytes_for(targets, MAX_LATENESS + 1 if header.detections else 0)


def opening_cost(envelope: Envelope, targets: int, config: TrackerConfig, limits: Limits) -> Cost:
    weight = min(config.cost, limits.max_cost)  # past a limit, the job only refuses
    seconds, memory = reading_cost(envelope, limits.max_pixels)
    return Cost(seconds + targets * weight * _START_SECONDS, memory + int(weight * _SCRATCH_BYTES))


def step_cost(
    envelope: Envelope, session: Session, reading: ReadingCosts, recent_seconds: float
) -> Cost:
    trackers, limits = session.tracker.scene.tracks, session.limits
    weight = next(iter(trackers.values())).tracker.cost if trackers else 1
    seconds, memory = reading.of(envelope, session.layouts, limits.max_pixels)
    seconds += len(trackers) * weight * _UPDATE_SECONDS
    if (header := envelope.header).changes_targets:
        newcomers = max(_detected(header) - len(trackers), 0)
        started = min(len(_started(header)) + newcomers, limits.max_targets)
        seconds += started * weight * _START_SECONDS
        memory += min(started, len(trackers)) * TARGET_BYTES  # beside those that they replace
    return Cost(max(seconds, recent_seconds), memory + int(weight * _SCRATCH_BYTES))


def snapshot_cost(session: Session) -> Cost:
    """Each tracker's bytes are joined, and then sealed twice: three copies at a time."""
    return Cost(len(session.trackers) * _SNAPSHOT_SECONDS, 3 * session_bytes(session))


def restoring_cost(size: int) -> Cost:
    """The first few megabytes may all be JSON, which grows as it is parsed."""
    return Cost(size * 1e-8, 6 * size + 16 * min(size, 4 * MIB))


def check_frame_fits(envelope: Envelope, cost: Cost, resources: Resources) -> None:
    """Unlike a server that is busy, this is not worth another try."""
    if not resources.could_hold(needed := len(envelope.payload) + cost.memory):
        raise PixelLimitError(
            f"the frame takes {needed // MIB:,} MiB to decode, too much of this server's "
            f"{resources.limit // MIB:,} MiB; scale it down, or give the server more memory"
        )


def _started(header: Header) -> list[str]:
    return [name for name, box in (header.set or {}).items() if box is not None]


def _detected(header: Header) -> int:
    return len(header.detections.boxes) if header.detections else 0


def _pictures(session: Session) -> int:
    lateness = session.tracker.settings.max_lateness
    return lateness + 1 if lateness else 0
