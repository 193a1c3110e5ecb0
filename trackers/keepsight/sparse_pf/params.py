"""Sparse-PF's parameters and presets."""

from pydantic import Field

from keepsight.params import Params


class SparsePfParams(Params):
    particles: int = Field(600, ge=30, le=3000)
    rounds: int = Field(1, ge=1, le=5)
    templates: int = Field(16, ge=5, le=32)
    neighbours: int = Field(5, ge=1, le=5)
    sparsity: float = Field(0.1, gt=0, le=10)
    iterations: int = Field(3, ge=1, le=10)
    sharpness: float = Field(2.0, gt=0, le=1000)
    position_sigma: float = Field(0.12, ge=0, le=1)
    scale_sigma: float = Field(0.01, ge=0, le=0.1)
    aspect_sigma: float = Field(0.003, ge=0, le=0.1)
    angle_sigma: float = Field(0.3, ge=0, le=10)
    update_angle: float = Field(35, ge=0, le=180)
    occlusion_share: float = Field(0.3, ge=0, le=1)

    @property
    def cost(self) -> float:
        return self.particles / 600


PRESETS = {"robust": SparsePfParams(), "paper": SparsePfParams()}
