"""When detections start and end targets."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from keepsight.errors import ParameterError, explain

MAX_LATENESS = 30


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    start_score: float = 0.5
    """The score that a detection needs to start a target or a candidate. One under it can only
    continue one."""
    max_unconfirmed: int = Field(2, ge=1, le=1000)
    """Runs of the detector in a row that may miss a target before it stops being `tracking`.
    One that was detected only once stops at the first miss, and ends at this many."""
    keep_lost: int = Field(90, ge=0, le=100_000)
    """Frames for which a target that is not `tracking` can still come back under its id."""
    max_lateness: int = Field(MAX_LATENESS, ge=0, le=MAX_LATENESS)
    """Frames by which detections may be late. Each takes memory; 0 keeps none."""
    first_id: int = Field(0, ge=0, lt=10**15)
    """The number of the first detected target, so that a new session can go on from a lost one."""
    inherited_ids: list[Annotated[str, Field(pattern=r"^[0-9]{1,15}$")]] = Field(
        [], max_length=1024
    )
    """The lost session's detected targets. A box set under one of these ids starts a detected
    target, which can end by itself."""


def split_settings(params: Mapping[str, object]) -> tuple[Settings, dict[str, object]]:
    """Split a MultiTracker's parameters into these settings and its trackers' parameters."""
    own = {key: value for key, value in params.items() if key in Settings.model_fields}
    try:
        settings = Settings.model_validate(own)
    except ValidationError as error:
        raise ParameterError(f"invalid parameter: {explain(error)}") from None
    return settings, {key: value for key, value in params.items() if key not in own}
