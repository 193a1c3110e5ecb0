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
SPEED_NOISE = 0.35  # as a share of the predicted movement
UNKNOWN_SPEED = 0.6  # in box sizes a frame, for a track that has been seen only once
HEIGHT_NOISE, WIDTH_NOISE = 0.13, 0.35  # of the logarithm
TAILS = 5.0  # Student's degrees of freedom: detectors and objects both surprise now and then


class Forecast(NamedTuple):
    """A predicted box, and the standard deviations of its place in pixels."""

    pose: Pose
    across: float
    down: float


def forecast(last: Pose, velocity: tuple[float, float], frames: int, sightings: int) -> Forecast:
    """So many frames after `last`, for an object that slows to a stop. `velocity` is in pixels."""
    coasted = COASTING_FRAMES * math.tanh(frames / COASTING_FRAMES)
    dx, dy = velocity[0] * coasted, velocity[1] * coasted
    unknown = UNKNOWN_SPEED * math.sqrt(frames) / max(sightings, 1) ** 2
    spread = math.sqrt(last.width * last.height) * (PLACE_NOISE + DRIFT_NOISE * frames + unknown)
    across, down = spread + SPEED_NOISE * abs(dx), spread + SPEED_NOISE * abs(dy)
    return Forecast(last.shifted(dx, dy), across, down)


def surprises(forecasts: Sequence[Forecast], poses: Sequence[Pose]) -> Matrix:
    """The negative log-likelihood of each box by each forecast; 0 for a sure one that is met.

    A vague forecast pays for its vagueness, so it does not take a box from a precise one.
    """
    vagueness = [
        [math.log(across * down / (PLACE_NOISE**2 * pose.width * pose.height))]
        for pose, across, down in forecasts
    ]
    result: Matrix = misfits(forecasts, poses) + np.array(vagueness)
    return result


def misfits(forecasts: Sequence[Forecast], poses: Sequence[Pose]) -> Matrix:
    """The part of each surprise that is due to the box, and not to the forecast's vagueness."""
    table = np.array([(*pose[:4], across, down) for pose, across, down in forecasts])
    (x, y, width, height, across, down), seen = table.T[:, :, None], np.array(poses).T
    squared = (
        ((seen[0] - x) / across) ** 2
        + ((seen[1] - y) / down) ** 2
        + (np.log(seen[2] / width) / WIDTH_NOISE) ** 2
        + (np.log(seen[3] / height) / HEIGHT_NOISE) ** 2
    )
    result: Matrix = (TAILS + 4) / 2 * np.log1p(squared / TAILS)
    return result
