"""What a session's trackers are made with, and the refusals when that is over a server's limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import keepsight
from keepsight import MultiTracker, Tracker
from keepsight.association.settings import split_settings
from keepsight.errors import TooManyTargetsError
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.sessions.limits import Limits


@dataclass(frozen=True)
class TrackerConfig:
    """`params` has both the tracker's parameters and the settings for detections."""

    tracker: str = "fssl-ct"
    preset: str = "robust"
    seed: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def cost(self) -> float:
        """Roughly how long an update takes, where the default config takes 1."""
        return self.create_multi(1).params.cost

    def check(self, limits: Limits) -> None:
        check_cost(self.cost, limits)

    def create(self) -> Tracker:
        _, params = split_settings(self.params)
        return keepsight.create(self.tracker, preset=self.preset, seed=self.seed, **params)

    def create_multi(self, max_targets: int) -> MultiTracker:
        return MultiTracker.configured(
            self.tracker, self.preset, self.seed, max_targets, self.params
        )


def check_cost(cost: float, limits: Limits) -> None:
    if cost > limits.max_cost:
        raise ServiceError(
            Code.TOO_COSTLY,
            f"params make an update cost {cost:.1f} times the default, over this server's "
            f"limit of {limits.max_cost:g}; lower them, or raise KEEPSIGHT_MAX_COST",
        )


def too_many_targets(error: TooManyTargetsError) -> ServiceError:
    """The library's refusal, with what a server's client can do about it."""
    advice = "a session on this server; use more sessions, or raise KEEPSIGHT_MAX_TARGETS"
    return ServiceError(Code.TOO_MANY_TARGETS, f"{error} {advice}")
