"""A session as bytes: a header, then the snapshot of its MultiTracker."""

from itertools import accumulate, pairwise
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from keepsight import MultiTracker, Size
from keepsight.errors import ParameterError, SnapshotError, TooManyTargetsError
from keepsight.media.images.decoding import check_pixels
from keepsight.media.levels import Levels
from keepsight.snapshots.container import seal, unseal
from keepsight.snapshots.scene import check_tracks, of_trackers
from keepsight_service.protocol import FrameResult
from keepsight_service.protocol.envelope import TargetId
from keepsight_service.protocol.messages import MAX_DROPPED, RESULTS_KEPT
from keepsight_service.sessions.config import TrackerConfig, check_cost, too_many_targets
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.session import DEFAULT_LIMITS, Session

MAGIC = b"KSSN"

# The most bytes of JSON that each can take, which bound the header.
_SEQ_BYTES = 17
_TARGET_BYTES = 2048  # with its label, its windows, and the id of one that it replaced
_RESULT_BYTES = 1024  # without its targets and its dropped frames

_Level = Annotated[float, Field(ge=-(2**17), le=2**17)]


class _Header(BaseModel):
    """The names of its fields are those of the stored format."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    recipe: TrackerConfig
    size: tuple[PositiveInt, PositiveInt]
    levels: tuple[_Level, _Level] | None
    lengths: dict[TargetId, NonNegativeInt] | None = None
    """In version 1, the body is each target's tracker, end to end, with these lengths."""
    results: Annotated[list[FrameResult], Field(min_length=1, max_length=RESULTS_KEPT)]


def snapshot_session(session: Session) -> bytes:
    header = _Header.model_construct(
        recipe=session.config,
        size=session.size,
        levels=session.levels,
        results=list(session.results),
    )
    return seal(MAGIC, header, session.tracker.snapshot())


def restore_session(data: bytes | memoryview, limits: Limits = DEFAULT_LIMITS) -> Session:
    """The session in a snapshot, if it is sound and within `limits`.

    Each tracker keeps the parameters it was stored with, whatever its preset has since become.
    """
    per_result = _RESULT_BYTES + MAX_DROPPED * _SEQ_BYTES + limits.max_targets * _TARGET_BYTES
    header, body = unseal(MAGIC, _Header, data, RESULTS_KEPT * per_result)
    config, size = header.recipe, Size(*header.size)
    check_pixels(size, limits.max_pixels)
    if header.levels and header.levels[1] - header.levels[0] < 1:
        raise SnapshotError("snapshot has 16-bit levels whose white is not above their black")
    try:
        tracker = _restore_tracker(header, body, limits)
    except ParameterError as error:
        raise SnapshotError(f"snapshot has invalid tracker settings: {error}") from None
    except TooManyTargetsError as error:
        raise too_many_targets(error) from None
    _check_results(header.results, tracker, limits)

    session = Session(config, limits, tracker, Levels(*header.levels) if header.levels else None)
    for each in tracker.scene.followed:
        check_cost(each.tracker.params.cost, limits)
    if session.size != size:
        raise SnapshotError("snapshot has targets from frames of another size than its own")
    session.results.extend(header.results)
    # The release that stored the session may have searched another part of the next frame.
    last = session.results[-1]
    last.window, last.windows = tracker.updater.windows()
    return session


def _restore_tracker(header: _Header, body: bytes, limits: Limits) -> MultiTracker:
    config = header.recipe
    tracker = config.create_multi(limits.max_targets)
    if header.lengths is None:
        scene = MultiTracker.restore(body, max_targets=limits.max_targets).scene
    elif sum(header.lengths.values()) == len(body):
        spans = pairwise(accumulate(header.lengths.values(), initial=0))
        parts = dict(zip(header.lengths, (body[start:end] for start, end in spans), strict=True))
        scene = of_trackers(parts, header.results[-1].seq, Size(*header.size), limits.max_targets)
    else:
        raise SnapshotError("snapshot has a body of another length than its header gives")
    check_tracks(scene, config.tracker, config.preset)
    tracker.updater.scene = scene
    return tracker


def _check_results(results: list[FrameResult], tracker: MultiTracker, limits: Limits) -> None:
    ids = [target.id for target in results[-1].targets]
    if (results[-1].seq, ids) != (tracker.seq, list(tracker.scene.tracks)):
        raise SnapshotError(
            "snapshot has a last result for another frame or other targets than it holds"
        )
    if any(earlier.seq >= later.seq for earlier, later in pairwise(results)):
        raise SnapshotError("snapshot has results that are not in order of seq")
    for result in results:
        if len(result.dropped) > MAX_DROPPED:
            raise SnapshotError(f"snapshot has a result with over {MAX_DROPPED} frames dropped")
        if min(result.window) < 0 or max(result.window) >= 2**31:
            raise SnapshotError(f"snapshot has an impossible window, {tuple(result.window)}")
        if len(result.windows) > 2 * limits.max_targets + 1:  # candidates have windows too
            raise SnapshotError("snapshot has a result with more windows than its targets can have")
        for each in result.windows:
            sizes = each.width, each.height, each.columns, each.rows
            if min(each.x, each.y) < 0 or min(sizes) < 1 or max(map(abs, each)) >= 2**31:
                raise SnapshotError(f"snapshot has an impossible window, {tuple(each)}")
