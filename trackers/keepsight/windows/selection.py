"""Selects which of a frame's parts a tracker reads, or says what they lack."""

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from keepsight.errors import WindowError
from keepsight.geometry import ScaledWindow, Window
from keepsight.target import TargetState
from keepsight.tracker import Tracker
from keepsight.windows.part import Part, PartPair, Scale
from keepsight.windows.scaling import COARSE, FINE, SEARCHING, scale_for, scaled

if TYPE_CHECKING:
    from keepsight.longterm.tracker import LongTermTracker

TOLERANCE = 0.6  # a part with less than this share of the resolution asked for is too coarse


def select_parts(tracker: Tracker, elapsed: int, parts: Sequence[Part], exact: bool) -> PartPair:
    """The parts in which a tracker is to read its window, or a WindowError.

    An unshrunk part promises the results of a whole frame, so it must cover the whole window.
    A shrunk part may lack the window's rim, because it may have been cut before the last frame was
    answered. A lost target needs only one tile of the frame, unless the results must be `exact`.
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
    # While a target is hidden, its search window jumps between candidates. The caller could not
    # know where to cut a sharp part, so a coarse one is accepted.
    least = scale_for(target.pose, COARSE) if target.misses else fine
    if close and close.sharpness(least) < TOLERANCE:
        close = None
    if model.redetector.sweeps(target):
        if not (wide := _part_with_tile(model, target, elapsed, parts)):
            raise _uncovered(asked)
        return wide, close or wide
    if close and not wide:
        shrunk = [part for part in parts if part.window.covers(core) and not part.is_unshrunk()]
        wide = max(shrunk, key=lambda part: part.window.shared_area(window), default=None)
    if not (wide and (close or wide).sharpness(least) >= TOLERANCE):
        raise _uncovered(scaled(window, least, target))
    return wide, close or wide


def _part_with_tile(
    model: "LongTermTracker", target: TargetState, elapsed: int, parts: Sequence[Part]
) -> Part | None:
    """The part in which a lost target is to search a tile, if any holds one.

    Among those that are sharp enough, the whole frame is best, and then the smallest, which was
    probably cut for this target. A larger part is probably another target's: it stays in one place,
    so the search would never leave that place.
    """
    ranked = []
    for part in parts:
        sought = model.sought_in(part.window, target, elapsed)
        if sought and part.sharpness(scale_for(sought, COARSE)) >= TOLERANCE:
            sharpness = min(part.sharpness(scale_for(sought, SEARCHING)), TOLERANCE)
            size = part.window[2:]
            ranked.append(((sharpness, size == target.frame, -math.prod(size)), part))
    return max(ranked, key=operator.itemgetter(0))[1] if ranked else None


def part_with(needed: ScaledWindow, parts: Sequence[Part]) -> Part:
    """The sharpest part that shows a window about as sharply as is needed, or a WindowError."""
    scale = needed.columns / needed.width, needed.rows / needed.height
    part = _sharpest(parts, needed.window, scale)
    if not part or part.sharpness(scale) < TOLERANCE:
        raise _uncovered(needed)
    return part


def _sharpest(parts: Sequence[Part], window: Window, wanted: Scale) -> Part | None:
    """The sharpest of the parts that cover a window."""
    covering = [part for part in parts if part.window.covers(window)]
    return max(covering, key=lambda part: part.sharpness(wanted), default=None)


def _uncovered(needed: ScaledWindow) -> WindowError:
    return WindowError(
        f"what was given does not cover the window {tuple(needed.window)} (x, y, width, height) "
        f"with about {needed.columns}×{needed.rows} pixels or more; give that, or the whole frame"
    )
