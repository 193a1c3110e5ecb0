"""FSSL-CT's parameters and presets."""

from pydantic import Field

from keepsight.params import Params


class FsslCtParams(Params):
    features: int = Field(100, ge=10, le=1024)
    sub_regions: bool = True
    adaptive_rate: bool = True
    update_threshold: float = Field(0.6, ge=0, le=1)
    target_memory: float = Field(0.85, ge=0, le=1)
    background_memory: float = Field(0.0, ge=0, le=1)
    weighted: bool = True
    coarse_share: float = Field(0.4, ge=0.1, le=1)
    fine_share: float = Field(0.8, ge=0.1, le=1)
    search_radius: int = Field(25, ge=5, le=100)
    coarse_step: int = Field(5, ge=1, le=7)
    background_radius: int = Field(45, ge=12, le=100)
    noise: float = 1.0
    clip: float = 1000.0

    @property
    def cost(self) -> float:
        return self.features / 100


PRESETS = {"robust": FsslCtParams(), "paper": FsslCtParams()}
