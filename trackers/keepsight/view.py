"""The pixels that a tracker is given for one update, which may have been shrunk."""

from typing import NamedTuple

from keepsight.geometry import Window
from keepsight.native.arrays import Pixels
from keepsight.pose import Pose

RIM = 0.2
"""The share of a search window's width and height that shrunk pixels may lack."""


class View(NamedTuple):
    """The pixels of a window, and their place in the frame."""

    pixels: Pixels
    corner: tuple[float, float]
    step: tuple[float, float] = (1.0, 1.0)
    """How many of the frame's pixels one of these spans, across and down."""
    detail: "View | None" = None
    """A part of the window that was shrunk less."""

    @property
    def window(self) -> Window:
        """To the nearest of the frame's pixels."""
        (rows, columns, _), (x, y), (across, down) = self.pixels.shape, self.corner, self.step
        return Window(round(x), round(y), round(columns * across), round(rows * down))

    def sharpest(self, pose: Pose, wider: float, taller: float) -> "View":
        """The view in which to read an enlarged pose. The detail may lack the rim of that."""
        if self.detail is None:
            return self
        needed = pose.enlarged(wider * (1 - RIM), taller * (1 - RIM)).bounds(self.window)
        return self.detail if self.detail.window.covers(needed) else self
