"""Makes an annotated clip harder: its target leaves or is hidden, or another video cuts in."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.formats.columns import Boxes
from keepsight.formats.rows import Flags
from keepsight.frames import Frame

GONE_FROM = 5  # frames allowed for noticing that the target is wholly outside
BACK_FROM = 10  # frames allowed for finding it once it is wholly inside again


class Exit(NamedTuple):
    """A video cropped at a vertical line, so that its target leaves the picture."""

    columns: slice
    truth: Boxes
    """The visible part of the target, in the cropped frames."""
    gone: Flags
    """The frames in which it must not be `tracking`."""
    back: Flags
    """And those in which it must have been found again."""


def plan_exit(truth: Boxes, share: float = 0.5) -> Exit | None:
    """Crop at a `share` of the target's furthest sideways travel. `None` if it stays in place."""
    left, right = truth[:, 0], truth[:, 0] + truth[:, 2]
    rightwards, leftwards = np.nanmax(left) - right[0], left[0] - np.nanmin(right)
    if max(rightwards, leftwards) <= 0:
        return None
    if rightwards >= leftwards:
        start, stop = 0, round(right[0] + share * rightwards)
        outside, inside, seen = left >= stop, right <= stop, (left, np.minimum(right, stop))
    else:
        start, stop = round(left[0] - share * leftwards), None
        outside, inside, seen = right <= start, left >= start, (np.maximum(left, start), right)
    visible = np.stack([seen[0] - start, truth[:, 1], seen[1] - seen[0], truth[:, 3]], axis=1)
    visible[outside] = np.nan
    gone = _streaks(outside) >= GONE_FROM
    back = (_streaks(inside) >= BACK_FROM) & np.logical_or.accumulate(gone)
    return Exit(slice(start, stop), visible, gone, back)


def splice(
    frames: Sequence[Frame], truth: Boxes, foreign: Sequence[Frame], at: int
) -> tuple[list[Frame], Boxes]:
    """Insert another video's frames, and resume with the picture rolled by a third of its width."""
    height, width = frames[0].shape[:2]
    resumed = truth[at : len(frames)].copy()
    shift = (
        width // 3 if np.nanmean(resumed[:, 0] + resumed[:, 2] / 2) < width / 2 else -(width // 3)
    )
    resumed[:, 0] += shift
    inserted = [np.asarray(cv2.resize(each, (width, height)), np.uint8) for each in foreign]
    rolled = [np.roll(each, shift, axis=1) for each in frames[at:]]
    absent = np.full((len(foreign), 4), np.nan)
    return [*frames[:at], *inserted, *rolled], np.vstack([truth[:at], absent, resumed])


def occlude(frame: Frame, box: Sequence[float], cover: Frame, offset: float) -> tuple[Frame, float]:
    """Draw a post, 1.6 boxes wide, whose centre is `offset` boxes to the right of the box's.

    Returns the frame, and the share of the box that is left in view.
    """
    x, y, width, height = box
    left, top = round(x + (offset - 0.3) * width), round(y - height)
    post = cv2.resize(cover, (max(round(1.6 * width), 1), max(round(3 * height), 1)))
    covered = frame.copy()
    part = covered[max(top, 0) :, max(left, 0) :]
    post = post[max(-top, 0) :, max(-left, 0) :][: len(part), : part.shape[1]]
    part[: len(post), : post.shape[1]] = post
    return covered, min(max(abs(offset) - 0.3, 0.0), 1.0)


def _streaks(flags: Flags) -> NDArray[np.int_]:
    """For each frame, how many in a row up to it are flagged."""
    index = np.arange(len(flags))
    return np.asarray(index - np.maximum.accumulate(np.where(flags, -1, index)))
