"""Where a target is, in the form that trackers estimate."""

import math
from typing import NamedTuple

from keepsight.geometry import Size, Window


class Pose(NamedTuple):
    x: float
    """x and y are the centre. Pixel (0, 0) covers the square from (0, 0) to (1, 1)."""
    y: float
    width: float
    height: float
    angle: float
    """Radians, clockwise on screen."""

    def shifted(self, dx: float, dy: float) -> "Pose":
        return Pose(self.x + dx, self.y + dy, self.width, self.height, self.angle)

    def enlarged(self, wider: float, taller: float) -> "Pose":
        return Pose(self.x, self.y, self.width * wider, self.height * taller, self.angle)

    def upright_size(self) -> tuple[float, float]:
        """The size of the upright box that has the same spread in x and y."""
        _, _, width, height, angle = self
        cos, sin = math.cos(angle), math.sin(angle)
        return math.hypot(width * cos, height * sin), math.hypot(width * sin, height * cos)

    def bounds(self, within: Window) -> Window:
        """The whole pixels of a window that cover it, with one to spare."""
        x, y, width, height, angle = self
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        half_x, half_y = (width * cos + height * sin) / 2 + 1, (width * sin + height * cos) / 2 + 1
        left, top = max(math.floor(x - half_x), within.x), max(math.floor(y - half_y), within.y)
        right = min(math.ceil(x + half_x), within.x + within.width)
        bottom = min(math.ceil(y + half_y), within.y + within.height)
        return Window(left, top, right - left, bottom - top)

    def overlap(self, other: "Pose") -> float:
        """Intersection over union, as if both were upright."""
        across = shared_length(self.x, self.width, other.x, other.width)
        common = across * shared_length(self.y, self.height, other.y, other.height)
        return common / (self.width * self.height + other.width * other.height - common)

    def share_inside(self, frame: Size) -> float:
        """The share of its area that is in the frame, as if it were upright."""
        across = shared_length(self.x, self.width, frame.width / 2, frame.width)
        down = shared_length(self.y, self.height, frame.height / 2, frame.height)
        return across / self.width * down / self.height

    def margin(self, frame: Size) -> float:
        """The distance in boxes to the nearest edge of the frame; 0 if it touches one."""
        across = min(self.x, frame.width - self.x) / self.width
        return max(min(across, min(self.y, frame.height - self.y) / self.height) - 0.5, 0.0)


def shared_length(centre: float, size: float, other_centre: float, other_size: float) -> float:
    return max(min((size + other_size) / 2 - abs(centre - other_centre), size, other_size), 0.0)
