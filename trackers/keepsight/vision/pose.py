"""Where a target is, in the form that trackers estimate."""

from typing import NamedTuple


class Pose(NamedTuple):
    x: float
    """Of the centre. Pixel (0, 0) covers the square from (0, 0) to (1, 1)."""
    y: float
    width: float
    height: float
    angle: float
    """Radians, clockwise on screen."""
