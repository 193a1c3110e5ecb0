"""A frame given as parts, which may have been shrunk: which of them a tracker is to read."""

import math
import operator
import reprlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from keepsight.errors import FrameError, WindowError
from keepsight.frames import checked_pixels
from keepsight.geometry import ScaledWindow, Size, Window
from keepsight.native.arrays import Pixels
from keepsight.target import TargetState
from keepsight.tracker import Tracker
from keepsight.windows.scaling import COARSE, FINE, SEARCHING, scale_for, scaled
from keepsight.windows.view import Part, Scale, Source

if TYPE_CHECKING:
    from keepsight.longterm.tracker import LongTermTracker

TOLERANCE = 0.6  # of the resolution asked for, under which a part is too coarse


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


def source_of(tracker: Tracker, elapsed: int, parts: Sequence[Part], exact: bool) -> Source:
    """The parts in which a tracker is to read its window, or a WindowError.

    Unshrunk parts promise the results of whole frames, so one must cover the whole window. Shrunk
    ones may lack its rim, as they do when they were cut before the last frame was answered. A lost
    target makes do with a tile of either kind, unless the results must be `exact`.
    """
    window, asked, _ = tracker.windows(elapsed)
    for part in parts:
        if part.is_unshrunk() and part.window.covers(window):
            return part, part
    target, model = tracker.state, tracker.long_term
    if exact or not model:
        raise _uncovered(scaled(window, (1.0, 1.0), target))
    fine = scale_for(target.pose, FINE)
    wide = _sharpest(parts, window, fine)
    if wide and wide.sharpness(fine) >= 1:
        return wide, wide
    core = model.core(target, elapsed)
    close = _sharpest(parts, core, fine) if core.shared_area(window) else None
    # A hidden target's search jumps from lead to lead, which no earlier result could foresee.
    least = scale_for(target.pose, COARSE) if target.misses else fine
    if close and close.sharpness(least) < TOLERANCE:
        close = None
    if target.lost and tracker.params.recover:
        if not (wide := _swept(model, target, elapsed, parts)):
            raise _uncovered(asked)
        return wide, close or wide
    if close and not wide:
        shrunk = [part for part in parts if part.window.covers(core) and not part.is_unshrunk()]
        wide = max(shrunk, key=lambda part: part.window.shared_area(window), default=None)
    if not (wide and (close or wide).sharpness(least) >= TOLERANCE):
        raise _uncovered(scaled(window, least, target))
    return wide, close or wide


def _swept(
    model: "LongTermTracker", target: TargetState, elapsed: int, parts: Sequence[Part]
) -> Part | None:
    """Of the sharpest parts that hold a tile: the whole frame, or else the one cut for the tile.

    That is the smallest. A larger one is likely another target's, and holds one tile every frame.
    """
    ranked = []
    for part in parts:
        sought = model.sought_in(part.window, target, elapsed)
        if sought and part.sharpness(scale_for(sought, COARSE)) >= TOLERANCE:
            sharpness = min(part.sharpness(scale_for(sought, SEARCHING)), TOLERANCE)
            size = part.window[2:]
            ranked.append(((sharpness, size == target.frame, -math.prod(size)), part))
    return max(ranked, key=operator.itemgetter(0))[1] if ranked else None


def overview(parts: Sequence[Part], needed: ScaledWindow) -> Pixels:
    """The whole frame, as it was given or else at just the size that is `needed`."""
    scale = needed.columns / needed.width, needed.rows / needed.height
    part = _sharpest(parts, needed.window, scale)
    if not part or part.sharpness(scale) < TOLERANCE:
        raise _uncovered(needed)
    if part.is_unshrunk() or part.pixels.shape[:2] == (needed.rows, needed.columns):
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
