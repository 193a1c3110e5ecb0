"""How far the windows of a robust tracker may be shrunk.

It reads 32 samples across its target each way, and half as many further afield.
"""

import math

from keepsight.geometry import ScaledWindow, Window
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.windows.part import Scale

FINE = 36  # pixels across the target, in the window asked for around it
COARSE = 16  # the same in the wider window
SEARCHING = 22  # the same while it is hidden, as a place found there must be verified too
SPLIT_FROM = 180**2  # a window of this many pixels may be split into a coarse and a fine one
SPLIT_SAVING = 0.75  # it is split only if the two have under this share of its pixels

Windows = tuple[Window, ScaledWindow, ScaledWindow | None]
"""A tracker's whole window, the scaled window that it asks for, and perhaps a finer second one."""


def shrunk_windows(
    target: TargetState, window: Window, afield: Window, sought: Pose, focus: Pose
) -> Windows:
    """Ask for `window` at a fine scale, or for two windows if they have fewer pixels.

    The two are `afield`, at a coarse scale for boxes of the size of `sought`, and a fine `focus`.
    """
    fine = scale_for(target.pose, FINE)
    single = scaled(window, fine, target)
    if single.columns * single.rows < SPLIT_FROM:
        return window, single, None
    wide = scaled(afield, scale_for(sought, SEARCHING if target.misses else COARSE), target)
    near = focus.bounds(window)
    if not near.shared_area(window):
        return window, wide, None
    close = scaled(near, fine, target)
    pixels = wide.columns * wide.rows + close.columns * close.rows
    if pixels < SPLIT_SAVING * single.columns * single.rows:
        return window, wide, close
    return window, single, None


def scale_for(pose: Pose, pixels: int) -> Scale:
    """The scale that leaves so many pixels along each side of a pose, however it is turned."""
    cos, sin = math.cos(pose.angle), math.sin(pose.angle)
    across = pixels * math.hypot(cos / pose.width, sin / pose.height)
    down = pixels * math.hypot(sin / pose.width, cos / pose.height)
    return min(across, 1.0), min(down, 1.0)


def scaled(window: Window, scale: Scale, target: TargetState) -> ScaledWindow:
    (x, y, width, height), (across, down) = window, (0.0, 0.0) if target.misses else target.velocity
    columns, rows = math.ceil(width * scale[0]), math.ceil(height * scale[1])
    dx, dy = round(across * target.frame.width), round(down * target.frame.height)
    return ScaledWindow(x, y, width, height, columns, rows, dx, dy)
