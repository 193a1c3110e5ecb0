"""A frame given as parts, each shrunk to what a tracker reads: which to ask for, and which to use.

A robust tracker reads 32 samples across its target each way, and half as many further afield.
"""

import math
import operator
import reprlib
from collections.abc import Iterable, Sequence

import numpy as np

from keepsight.errors import FrameError, WindowError
from keepsight.frames import checked_pixels
from keepsight.geometry import ScaledWindow, Size, Window
from keepsight.native.arrays import Pixels
from keepsight.pose import Pose
from keepsight.tracker import Tracker
from keepsight.view import RIM, Part, Scale, Source

FINE = 36  # pixels across a target that are asked for near it
COARSE = 16  # and further afield
SEARCHING = 22  # further afield while it is hidden, as a place found there must be verified too
SPLIT_FROM = 180**2  # pixels of a window, from which a coarse and a fine one may cost less
SPLIT_SAVING = 0.75  # the share of them that the two must come under
TOLERANCE = 0.6  # of the resolution asked for, under which a part is too coarse

_UNSHRUNK = 1.0, 1.0


def checked_parts(parts: Iterable[object], frame: Size) -> list[Part]:
    checked = []
    for number, part in enumerate(parts):
        if not isinstance(part, Part):
            raise FrameError(f"part {number} must be a keepsight.Part, not {type(part).__name__}")
        try:
            window = Window(*map(operator.index, part.window))
        except TypeError:
            shown = reprlib.repr(part.window)
            raise FrameError(f"a part's window must be four whole numbers, not {shown}") from None
        pixels = checked_pixels(part.pixels)
        check_part(number, window, Size(pixels.shape[1], pixels.shape[0]), frame)
        checked.append(Part(window, pixels))
    return checked


def check_part(number: int, window: Window, size: Size, frame: Size) -> None:
    if not Window(0, 0, *frame).covers(window):
        raise FrameError(
            f"part {number}, at {tuple(window)}, does not fit in the "
            f"{frame.width}×{frame.height} frame"
        )
    if size.width > window.width or size.height > window.height:
        raise FrameError(
            f"part {number} has {size.width}×{size.height} pixels for a window of "
            f"{window.width}×{window.height}; a part may be shrunk, but not enlarged"
        )


def windows_of(tracker: Tracker, window: Window, elapsed: int) -> list[ScaledWindow]:
    """The tracker's window, and then a finer one inside it, where two cost less than one."""
    target, model = tracker.state, tracker.long_term
    (across, down), (width, height) = target.velocity, target.frame
    drift = (0, 0) if target.misses else (round(across * width), round(down * height))
    if not model:
        return [_scaled(window, _UNSHRUNK, drift)]
    fine = _scale(target.pose, FINE)
    single = _scaled(window, fine, drift)
    if single.pixels < SPLIT_FROM:
        return [single]
    focus = model.focus(target, elapsed).bounds(window)
    pair = [_scaled(window, _scale(target.pose, SEARCHING if target.misses else COARSE), drift)]
    if focus.shared_area(window):
        pair.append(_scaled(focus, fine, drift))
    return pair if sum(each.pixels for each in pair) < SPLIT_SAVING * single.pixels else [single]


def source_of(tracker: Tracker, window: Window, elapsed: int, parts: Sequence[Part]) -> Source:
    """The parts in which a tracker is to read its window, or a WindowError.

    Unshrunk parts promise the results of whole frames, so one must cover the whole window. Shrunk
    ones may lack its rim, as they do when they were cut before the last frame was answered.
    """
    for part in parts:
        if part.is_unshrunk() and part.window.covers(window):
            return part, part
    target, model = tracker.state, tracker.long_term
    if not model:
        raise _uncovered(_scaled(window, _UNSHRUNK))
    fine = _scale(target.pose, FINE)
    wide = _sharpest(parts, window, fine)
    if wide and wide.sharpness(fine) >= 1:
        return wide, wide
    core = model.focus(target, elapsed).enlarged(1 - RIM, 1 - RIM).bounds(window)
    close = _sharpest(parts, core, fine) if core.shared_area(window) else None
    if close and not wide and not target.lost:
        shrunk = [part for part in parts if part.window.covers(core) and not part.is_unshrunk()]
        wide = max(shrunk, key=lambda part: part.window.shared_area(window), default=None)
    # A hidden target's search jumps from lead to lead, which no earlier result could foresee.
    least = _scale(target.pose, COARSE) if target.misses else fine
    if not (wide and (close or wide).sharpness(least) >= TOLERANCE):
        raise _uncovered(_scaled(window, least))
    return wide, close or wide


def overview(parts: Sequence[Part], needed: ScaledWindow) -> Pixels:
    """The whole frame, as it was given or else at just the size that is `needed`."""
    scale = needed.columns / needed.width, needed.rows / needed.height
    part = _sharpest(parts, needed.window, scale)
    if not part or part.sharpness(scale) < TOLERANCE:
        raise _uncovered(needed)
    if part.is_unshrunk():
        return part.pixels
    rows, columns = (
        ((np.arange(count) + 0.5) * given / count).astype(int)
        for count, given in zip((needed.rows, needed.columns), part.pixels.shape, strict=False)
    )
    resized: Pixels = part.pixels.take(rows, 0).take(columns, 1)
    return resized


def _sharpest(parts: Sequence[Part], window: Window, wanted: Scale) -> Part | None:
    """Of those that cover a window."""
    covering = [part for part in parts if part.window.covers(window)]
    return max(covering, key=lambda part: part.sharpness(wanted), default=None)


def _uncovered(needed: ScaledWindow) -> WindowError:
    return WindowError(
        f"what was given does not cover the window {tuple(needed.window)} (x, y, width, height) "
        f"with about {needed.columns}×{needed.rows} pixels or more; give that, or the whole frame"
    )


def _scale(pose: Pose, pixels: int) -> Scale:
    """That which leaves so many pixels along each side of a pose, however it is turned."""
    cos, sin = math.cos(pose.angle), math.sin(pose.angle)
    across = pixels * math.hypot(cos / pose.width, sin / pose.height)
    down = pixels * math.hypot(sin / pose.width, cos / pose.height)
    return min(across, 1.0), min(down, 1.0)


def _scaled(window: Window, scale: Scale, drift: tuple[int, int] = (0, 0)) -> ScaledWindow:
    columns, rows = math.ceil(window.width * scale[0]), math.ceil(window.height * scale[1])
    return ScaledWindow(*window, columns, rows, *drift)
