"""Boxes and windows, in pixels of the full frame, zero-based from the top left."""

import math
import reprlib
from collections.abc import Iterable
from typing import NamedTuple

from keepsight.errors import BoxError


class Size(NamedTuple):
    width: int
    height: int


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Window(NamedTuple):
    """A rectangle of whole pixels inside a frame."""

    x: int
    y: int
    width: int
    height: int

    def covers(self, other: "Window") -> bool:
        return (
            self.x <= other.x
            and self.y <= other.y
            and self.x + self.width >= other.x + other.width
            and self.y + self.height >= other.y + other.height
        )

    def union(self, other: "Window") -> "Window":
        left, top = min(self.x, other.x), min(self.y, other.y)
        right = max(self.x + self.width, other.x + other.width)
        bottom = max(self.y + self.height, other.y + other.height)
        return Window(left, top, right - left, bottom - top)

    def shared_area(self, other: "Window") -> int:
        across = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        down = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return across * down if across > 0 and down > 0 else 0


class ScaledWindow(NamedTuple):
    """A window, and the size in pixels to which it may be shrunk."""

    x: int
    y: int
    width: int
    height: int
    columns: int
    rows: int
    dx: int = 0
    """This and the next are how far it has been moving, in pixels a frame."""
    dy: int = 0

    @property
    def window(self) -> Window:
        return Window(self.x, self.y, self.width, self.height)

    @property
    def pixels(self) -> int:
        return self.columns * self.rows

    def union(self, other: "ScaledWindow") -> "ScaledWindow":
        """The window that covers both, at the finer of their resolutions each way."""
        x, y, width, height = self.window.union(other.window)
        columns = max(width * self.columns / self.width, width * other.columns / other.width)
        rows = max(height * self.rows / self.height, height * other.rows / other.height)
        return ScaledWindow(x, y, width, height, math.ceil(columns), math.ceil(rows))


def as_box(values: Iterable[float]) -> Box | None:
    """None unless the values are four numbers. A string of four digits does not count."""
    if isinstance(values, str | bytes):
        return None
    try:
        return Box(*map(float, values))
    except (TypeError, ValueError, OverflowError):
        return None


def checked_box(values: Iterable[float], frame: Size) -> Box:
    """The part of a caller's box that lies inside the frame, or a BoxError that says why not."""
    if (box := as_box(values)) is None:
        raise BoxError(
            f"box must be four numbers (x, y, width, height), not {reprlib.repr(values)}"
        )
    shown = "box ({:g}, {:g}, {:g}, {:g})".format(*box)
    if not all(map(math.isfinite, box)):
        raise BoxError(f"{shown} must be finite, with no NaN or infinity")
    if box.width < 0 or box.height < 0:
        raise BoxError(f"{shown} has a negative size; give x, y, width, height")
    if box.width == 0 or box.height == 0:
        raise BoxError(f"{shown} is empty; its width and height must be at least 1 pixel")
    x, width = clip(box.x, box.width, frame.width)
    y, height = clip(box.y, box.height, frame.height)
    if width <= 0 or height <= 0:
        raise BoxError(f"{shown} is wholly outside the {frame.width}×{frame.height} frame")
    if width < 1 or height < 1:
        raise BoxError(
            f"{shown} is under 1 pixel wide or high inside the frame; "
            "give pixels, not fractions of the frame"
        )
    return Box(x, y, width, height)


def clip(start: float, length: float, limit: int) -> tuple[float, float]:
    """The start and length of the part of a span that lies between 0 and `limit`."""
    if start >= 0 and start + length <= limit:
        return start, length
    return max(start, 0.0), min(start + length, limit) - max(start, 0.0)
