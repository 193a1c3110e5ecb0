"""A session as bytes: a header, then the snapshot of each target's tracker, end to end."""

from itertools import accumulate, pairwise
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

import keepsight
from keepsight import Size, catalog
from keepsight.container import seal, unseal
from keepsight.errors import ParameterError, SnapshotError
from keepsight.media.images import Levels, check_pixels
from keepsight_service.protocol import FrameResult
from keepsight_service.protocol.envelope import TargetId
from keepsight_service.protocol.messages import RESULTS_KEPT
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.session import (
    DEFAULT_LIMITS,
    Recipe,
    Session,
    check_target_count,
)

MAGIC = b"KSSN"

_Level = Annotated[float, Field(ge=-(2**17), le=2**17)]


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    recipe: Recipe
    size: tuple[PositiveInt, PositiveInt]
    levels: tuple[_Level, _Level] | None
    lengths: dict[TargetId, NonNegativeInt]
    results: Annotated[list[FrameResult], Field(min_length=1, max_length=RESULTS_KEPT)]


def snapshot_session(session: Session) -> bytes:
    parts = {name: tracker.snapshot() for name, tracker in session.trackers.items()}
    header = _Header.model_construct(
        recipe=session.recipe,
        size=session.size,
        levels=session.levels,
        lengths={name: len(part) for name, part in parts.items()},
        results=list(session.results),
    )
    return seal(MAGIC, header, b"".join(parts.values()))


def restore_session(data: bytes, limits: Limits = DEFAULT_LIMITS) -> Session:
    """The session in a snapshot, if it is sound and within `limits`."""
    header, body = unseal(MAGIC, _Header, data)
    recipe, size = header.recipe, Size(*header.size)
    check_pixels(size, limits.max_pixels)
    check_target_count(len(header.lengths), limits)
    try:
        recipe.check(limits)
        recipe.create()
    except ParameterError as error:
        raise SnapshotError(f"snapshot has invalid tracker settings: {error}") from None
    if sum(header.lengths.values()) != len(body):
        raise SnapshotError("snapshot has a body of another length than its header gives")
    if [target.id for target in header.results[-1].targets] != list(header.lengths):
        raise SnapshotError("snapshot has a last result for other targets than it holds")
    if header.levels and header.levels[1] - header.levels[0] < 1:
        raise SnapshotError("snapshot has 16-bit levels whose white is not above their black")

    session = Session(recipe, limits, size, Levels(*header.levels) if header.levels else None)
    session.results.extend(header.results)
    params = catalog.resolve(recipe.tracker, recipe.preset, recipe.params)
    spans = pairwise(accumulate(header.lengths.values(), initial=0))
    for name, (start, end) in zip(header.lengths, spans, strict=True):
        tracker = session.trackers[name] = keepsight.restore(body[start:end])
        if (tracker.name, tracker.params, tracker.frame_size) != (recipe.tracker, params, size):
            raise SnapshotError(f"snapshot has a target, {name!r}, that is from another session")
    return session
