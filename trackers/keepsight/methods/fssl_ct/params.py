"""FSSL-CT's parameters and presets."""

from pydantic import Field

from keepsight.params import PAPER_ONLY, ROBUST_ONLY, Params


class FsslCtParams(Params):
    features: int = Field(100, ge=10, le=300)
    """Random features; with channels, each is read in all 16. More are steadier and slower."""
    sub_regions: bool = True
    """Keep each feature within one of five parts of the box, so an occluder spoils only some."""
    largest_rectangle: float = Field(0.1, ge=0.01, le=1)
    """The longest side of a rectangle, as a share of the box. Higher sees less detail."""
    adaptive_rate: bool = True
    """Let a feature that has changed little keep more of its past than the memory settings ask."""
    update_threshold: float = Field(0.68, ge=0, le=1)
    """The paper's T. Higher takes more changes as occlusion, and does not learn them."""
    target_memory: float = Field(0.93, ge=0, le=1)
    """The least share of its past that a target Gaussian keeps. Higher adapts and drifts less."""
    background_memory: float = Field(0.0, ge=0, le=1)
    """The same for the background."""
    weighted: bool = True
    """Weigh each feature by how well it separates the target from the background."""
    coarse_share: float = Field(0.4, ge=0.1, le=1)
    """The share of the features, best first, that the first localisation uses."""
    fine_share: float = Field(0.8, ge=0.1, le=1)
    """The same for the second."""
    search_radius: int = Field(25, ge=5, le=100, json_schema_extra=PAPER_ONLY)
    """Pixels. Higher follows faster targets, and meets more look-alikes."""
    coarse_step: int = Field(5, ge=1, le=7, json_schema_extra=PAPER_ONLY)
    """Pixels between the first localisation's boxes, and the radius of the second."""
    background_radius: int = Field(48, ge=12, le=100, json_schema_extra=PAPER_ONLY)
    """Pixels to the furthest background sample."""
    scale_rate: float = Field(0.35, ge=0, le=1, json_schema_extra=ROBUST_ONLY)
    """Higher follows changes of size faster and less steadily; 0 fixes the size."""
    aspect_rate: float = Field(0.22, ge=0, le=1, json_schema_extra=ROBUST_ONLY)
    """The same for the aspect ratio."""
    angle_rate: float = Field(0.3, ge=0, le=1, json_schema_extra=ROBUST_ONLY)
    """The same for the angle."""

    @property
    def shape_rates(self) -> tuple[float, float]:
        return self.scale_rate, self.aspect_rate

    @property
    def cost(self) -> float:
        if self.appearance == "channels":
            return 0.5 + 0.03 * self.features / 50 + 0.47 * (self.search_reach / 1.3) ** 2
        boxes = 3.14 * (self.search_radius / self.coarse_step) ** 2 * self.coarse_share
        return 0.2 + self.features * (boxes + 100) / 100_000


PRESETS = {
    "robust": FsslCtParams(
        appearance="channels",
        features=50,
        sub_regions=False,
        adaptive_rate=False,
        update_threshold=0,
        target_memory=0.95,
        background_memory=0.95,
        weighted=False,
        coarse_share=0.8,
        fine_share=0.95,
    ),
    "paper": FsslCtParams(),
}
