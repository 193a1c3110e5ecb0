"""What every tracker's parameters have in common."""

from abc import abstractmethod

from pydantic import BaseModel, ConfigDict


class Params(BaseModel):
    """A model's defaults are its `paper` preset."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly how long an update takes, where the `robust` preset takes 1."""
