"""Sparse-PF's parameters and presets."""

from pydantic import Field

from keepsight.params import ROBUST_ONLY, Params


class SparsePfParams(Params):
    particles: int = Field(600, ge=30, le=2400)
    """Candidates a frame. More find the best match more surely, and are slower in proportion."""
    rounds: int = Field(1, ge=1, le=5)
    """Spend the particles in this many narrowing rounds. More are more precise and cover less."""
    templates: int = Field(16, ge=8, le=20, multiple_of=4)
    """More remember more looks of the target, and are slower."""
    neighbours: int = Field(5, ge=1, le=8)
    """The paper's K: how many templates code a candidate. More fit even a wrong one well."""
    sparsity: float = Field(0.1, ge=0.001, le=10)
    """The paper's λ₂. Higher takes fewer differences as occlusion. Patches have an RMS of 0.2."""
    iterations: int = Field(3, ge=1, le=10)
    """The most times that the two stages alternate."""
    sharpness: float = Field(5.0, ge=0.01, le=100)
    """The paper's α. Higher leaves fewer particles alive after resampling."""
    position_sigma: float = Field(0.05, ge=0, le=0.5)
    """The random walk's step, in target sizes. Higher follows faster targets less precisely."""
    least_step: float = Field(9.0, ge=0, le=50)
    """The least that step is, in pixels, since small targets move far for their size."""
    scale_sigma: float = Field(0.007, ge=0, le=0.1)
    """The same for log size."""
    aspect_sigma: float = Field(0.001, ge=0, le=0.1)
    """The same for log aspect ratio."""
    angle_sigma: float = Field(0.2, ge=0, le=10)
    """The same for the angle, in degrees."""
    update_angle: float = Field(38, ge=0, le=180)
    """Degrees from its main template at which a result becomes a template. Higher learns less."""
    occlusion_share: float = Field(0.35, ge=0, le=1)
    """The share of a patch in error above which nothing is learned. Higher learns more."""
    background_weight: float = Field(1.0, ge=0, le=2, json_schema_extra=ROBUST_ONLY)
    """Higher counts it more against a candidate that it is like the background."""

    @property
    def shape_rates(self) -> tuple[float, float]:
        return min(20 * self.scale_sigma, 1.0), min(20 * self.aspect_sigma, 1.0)

    @property
    def cost(self) -> float:
        work = self.particles / 240 * (2 + self.templates / 16 + self.iterations / 2) / 4
        if self.appearance == "grey":
            return 0.55 * work
        return 0.6 * work + 0.4 * (self.search_reach / 1.3) ** 2


PRESETS = {
    "robust": SparsePfParams(
        appearance="channels",
        particles=240,
        rounds=3,
        iterations=2,
        sharpness=4.0,
        position_sigma=0.08,
        least_step=0,
        scale_sigma=0.015,
        aspect_sigma=0.012,
        angle_sigma=1.5,
        occlusion_share=1.0,
    ),
    "paper": SparsePfParams(),
}
