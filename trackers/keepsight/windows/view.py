"""The pixels that a tracker is given for one update, which may have been shrunk."""

import math
from typing import NamedTuple

from keepsight.frames import checked_pixels
from keepsight.geometry import Window
from keepsight.native.arrays import Pixels
from keepsight.pose import Pose

RIM = 0.2
"""The share of a search window's width and height that shrunk pixels may lack."""

Scale = tuple[float, float]
"""A part's pixels for each of the frame's, across and down."""


class View(NamedTuple):
    """The pixels of a window, and their place in the frame."""

    pixels: Pixels
    corner: tuple[float, float]
    step: tuple[float, float] = (1.0, 1.0)
    """How many of the frame's pixels one of these spans, across and down."""

    def window(self) -> Window:
        """To the nearest of the frame's pixels."""
        (rows, columns, _), (x, y), (across, down) = self.pixels.shape, self.corner, self.step
        return Window(round(x), round(y), round(columns * across), round(rows * down))


class Views(NamedTuple):
    """Two views of a tracker's window, which may be the same, or apart for a lost target."""

    wide: View
    close: View
    """Of a part that was shrunk less."""

    @classmethod
    def of(cls, view: View) -> "Views":
        return cls(view, view)

    def sharpest(self, pose: Pose, wider: float, taller: float) -> View:
        """The one in which to read an enlarged pose. The close one may lack the rim of that."""
        wide, close = self.wide.window(), self.close.window()
        needed = pose.enlarged(wider * (1 - RIM), taller * (1 - RIM)).bounds(wide.union(close))
        return self.close if close.shared_area(needed) >= wide.shared_area(needed) else self.wide

    def hold(self, window: Window) -> bool:
        return self.wide.window().covers(window) or self.close.window().covers(window)


class Part(NamedTuple):
    """The pixels of a window of the frame. They may have been shrunk, differently each way."""

    window: Window
    pixels: Pixels

    @classmethod
    def whole(cls, frame: object) -> "Part":
        pixels = checked_pixels(frame)
        return cls(Window(0, 0, pixels.shape[1], pixels.shape[0]), pixels)

    def is_unshrunk(self) -> bool:
        return self.pixels.shape[1::-1] == self.window[2:]

    def sharpness(self, wanted: Scale) -> float:
        """Its resolution over that wanted, along the worse axis."""
        (rows, columns, _), (_, _, width, height) = self.pixels.shape, self.window
        return float(min(columns / width / wanted[0], rows / height / wanted[1]))

    def cut(self, window: Window) -> View:
        """As much of a window as it holds."""
        (rows, columns, _), (x, y, width, height) = self.pixels.shape, self.window
        across, down = width / columns, height / rows
        left, top = max(int((window.x - x) / across), 0), max(int((window.y - y) / down), 0)
        right = min(math.ceil((window.x + window.width - x) / across), columns)
        bottom = min(math.ceil((window.y + window.height - y) / down), rows)
        pixels = self.pixels[top:bottom, left:right, :3]
        return View(pixels, (x + left * across, y + top * down), (across, down))


Source = tuple[Part, Part]
"""The parts of a frame in which a tracker has its wide and its close view."""


def views_of(source: Source, window: Window) -> Views:
    """Kernels see only the window, so a part of a frame cannot give other boxes than the whole."""
    return Views(source[0].cut(window), source[1].cut(window))
