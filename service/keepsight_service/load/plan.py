"""What a load test is asked to do."""

from dataclasses import dataclass, field
from typing import Any

from keepsight_service.protocol import Mode


@dataclass(frozen=True)
class Goal:
    """Met when `percentile` per cent of the frames due are answered within `ms`, with no errors."""

    ms: float
    percentile: float = 95


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`fps` is for each session. At 0, each sends a frame as soon as its last one is answered."""

    server: str = field(repr=False)  # its URL may hold a password
    api_key: str | None = field(default=None, repr=False)
    sessions: int = 1
    fps: float = 30
    duration: float = 10
    mode: Mode = "every"
    windows: bool = False
    """Whether cameras send small windows, as the clients do, or whole frames."""
    tracker: str = "fssl-ct"
    preset: str = "robust"
    seed: int = 0
    params: dict[str, Any] = field(default_factory=dict)
    goal: Goal | None = None
