"""The parameters that both trackers have."""

from abc import abstractmethod
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, JsonValue

Settings = TypeVar("Settings", bound=tuple[Any, ...])

ROBUST_ONLY: dict[str, JsonValue] = {"ignored_by": ["paper"]}
PAPER_ONLY: dict[str, JsonValue] = {"ignored_by": ["robust"]}
"""Marks in the schema, for parameters that have no effect with the other `appearance`."""


class Params(BaseModel):
    """A field's default is its value in the `paper` preset."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    appearance: Literal["grey", "channels"] = "grey"
    """What the method sees: the paper's grey pixels, or 16 channels of gradients and colour.
    With channels, a target can also be held, lost and found again."""
    search_reach: float = Field(1.3, ge=0.5, le=2.5, json_schema_extra=ROBUST_ONLY)
    """In target sizes. Higher follows faster targets, and is slower."""
    colour_weight: float = Field(1.0, ge=0, le=2, json_schema_extra=ROBUST_ONLY)
    """Higher leans more on the target's colours and less on its shape."""
    movement_weight: float = Field(1.0, ge=0, le=2, json_schema_extra=ROBUST_ONLY)
    """Higher leans more towards what moves against the background."""
    hold_below: float = Field(0.2, ge=0, le=0.9, json_schema_extra=ROBUST_ONLY)
    """A match under this confidence is refused, and the box held. Higher gives up sooner on a
    target that is hidden or changes fast. At 0 a target is always `tracking`."""
    recover: bool = Field(True, json_schema_extra=ROBUST_ONLY)
    """Return to the target after drifting off it, and search the frame when lost."""

    estimate_box: bool = Field(True, json_schema_extra=ROBUST_ONLY)
    """Let a small network fit the box to the target and check that it is there."""

    @property
    @abstractmethod
    def shape_rates(self) -> tuple[float, float]:
        """How far the size and the aspect ratio move towards a sure estimate in a frame."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly how long an update takes, where the `robust` preset takes 1."""

    def as_settings(self, settings: type[Settings]) -> Settings:
        """The fields that a named tuple lists, in the form that kernels take."""
        return settings(
            *(kind(getattr(self, name)) for name, kind in get_type_hints(settings).items())
        )
