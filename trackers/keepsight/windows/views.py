"""The pixels that a tracker's kernels read in one update: its window, cut from the parts given."""

import math
from typing import NamedTuple

from keepsight.geometry import Window
from keepsight.native.arrays import Pixels
from keepsight.pose import Pose
from keepsight.windows.part import Part, PartPair

RIM = 0.2
"""The share of a search window's width and height that a shrunk part may lack."""


class View(NamedTuple):
    """The pixels of a window, and their place in the frame."""

    pixels: Pixels
    corner: tuple[float, float]
    step: tuple[float, float] = (1.0, 1.0)
    """How many of the frame's pixels one of these spans, across and down."""

    def window(self) -> Window:
        """What it covers, rounded to the frame's pixels."""
        (rows, columns, _), (x, y), (across, down) = self.pixels.shape, self.corner, self.step
        return Window(round(x), round(y), round(columns * across), round(rows * down))


class Views(NamedTuple):
    """A wide view of a tracker's window, and a sharper one near the target.

    They may be the same view. For a lost target they may not overlap at all.
    """

    wide: View
    close: View

    @classmethod
    def of(cls, view: View) -> "Views":
        return cls(view, view)

    def sharpest(self, pose: Pose, wider: float, taller: float) -> View:
        """The view in which to read an enlarged pose: the close one, unless it shows less of it."""
        wide, close = self.wide.window(), self.close.window()
        needed = pose.enlarged(wider * (1 - RIM), taller * (1 - RIM)).bounds(wide.union(close))
        return self.close if close.shared_area(needed) >= wide.shared_area(needed) else self.wide


def view_of(part: Part, window: Window) -> View:
    """As much of a window as the part holds."""
    (rows, columns, _), (x, y, width, height) = part.pixels.shape, part.window
    across, down = width / columns, height / rows
    left, top = max(int((window.x - x) / across), 0), max(int((window.y - y) / down), 0)
    right = min(math.ceil((window.x + window.width - x) / across), columns)
    bottom = min(math.ceil((window.y + window.height - y) / down), rows)
    pixels = part.pixels[top:bottom, left:right, :3]
    return View(pixels, (x + left * across, y + top * down), (across, down))


def views_of(parts: PartPair, window: Window) -> Views:
    """Kernels see only the window, so a part of a frame cannot give other boxes than the whole."""
    return Views(view_of(parts[0], window), view_of(parts[1], window))
