"""Where a track should be, from a place where it was seen and its velocity then."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keepsight.association.assignment import Matrix
from keepsight.pose import Pose

COASTING_FRAMES = 60  # the most frames' worth of movement that is predicted
# Standard deviations of a prediction. A box's size is the root of its area.
PLACE_NOISE = 0.09  # in box sizes, however recently it was seen
DRIFT_NOISE = 0.01  # in box sizes, for each frame since then
SPEED_NOISE = 0.3  # as a share of the predicted movement
UNKNOWN_SPEED = 0.3  # in box sizes a frame, for a track that has been seen only once
HEIGHT_NOISE, WIDTH_NOISE = 0.12, 0.22  # of the logarithm
GROWTH_NOISE = 0.003  # added to those for each frame
TAILS = 6.0  # Student's degrees of freedom: detectors and objects both surprise now and then


class Forecast(NamedTuple):
    """A predicted box, with its standard deviations: in pixels, and of its size's logarithm."""

    x: float
    y: float
    width: float
    height: float
    across: float
    down: float
    growth: float

    @property
    def pose(self) -> Pose:
        return Pose(self.x, self.y, self.width, self.height, 0.0)


def forecast(last: Pose, velocity: tuple[float, float], frames: int, sightings: int) -> Forecast:
    """So many frames after `last`, for an object that slows to a stop. `velocity` is in pixels."""
    coasted = COASTING_FRAMES * math.tanh(frames / COASTING_FRAMES)
    dx, dy = velocity[0] * coasted, velocity[1] * coasted
    unknown = UNKNOWN_SPEED * math.sqrt(frames) / max(sightings, 1) ** 2
    spread = math.sqrt(last.width * last.height) * (PLACE_NOISE + DRIFT_NOISE * frames + unknown)
    across, down = spread + SPEED_NOISE * abs(dx), spread + SPEED_NOISE * abs(dy)
    return Forecast(
        last.x + dx, last.y + dy, last.width, last.height, across, down, GROWTH_NOISE * frames
    )


def surprises(forecasts: Sequence[Forecast], poses: Sequence[Pose]) -> Matrix:
    """The negative log-likelihood of each box by each forecast; 0 for a sure one that is met.

    A vague forecast pays for its vagueness, so it does not take a box from a precise one.
    """
    x, y, width, height, across, down, growth = np.array(forecasts).reshape(-1, 7).T[:, :, None]
    seen = np.array(poses).reshape(-1, 5).T
    squared = (
        ((seen[0] - x) / across) ** 2
        + ((seen[1] - y) / down) ** 2
        + (np.log(seen[2] / width) / (WIDTH_NOISE + growth)) ** 2
        + (np.log(seen[3] / height) / (HEIGHT_NOISE + growth)) ** 2
    )
    vagueness = np.log(across * down / (PLACE_NOISE**2 * width * height))
    result: Matrix = (TAILS + 4) / 2 * np.log1p(squared / TAILS) + vagueness
    return result
