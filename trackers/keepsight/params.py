"""The parameters that both trackers have."""

from abc import abstractmethod
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field

Settings = TypeVar("Settings", bound=tuple[Any, ...])


class Params(BaseModel):
    """A field's default is its value in the `paper` preset."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    appearance: Literal["grey", "channels"] = "grey"
    """What the method sees: the paper's grey pixels, or 16 channels of gradients and colour.
    With channels, a target can also be held, lost and found again."""
    search_reach: float = Field(1.3, ge=0.5, le=2.5)
    """Channels only. In target sizes. Higher follows faster targets, and is slower."""
    colour_weight: float = Field(1.0, ge=0, le=2)
    """Channels only. Higher leans more on the target's colours and less on its shape."""
    movement_weight: float = Field(1.0, ge=0, le=2)
    """Channels only. Higher leans more towards what moves against the background."""
    hold_below: float = Field(0.28, ge=0, le=0.9)
    """Channels only. A match under this share of its usual strength is taken as an occlusion.
    Higher says so sooner, and gives up sooner on a target that changes fast; 0 never does."""
    recover: bool = True
    """Channels only. Return to the target after drifting off it, and search the frame when lost."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly how long an update takes, where the `robust` preset takes 1."""

    def as_settings(self, settings: type[Settings]) -> Settings:
        """The fields that a named tuple lists, in the form that kernels take."""
        return settings(
            *(kind(getattr(self, name)) for name, kind in get_type_hints(settings).items())
        )
