"""Clips on which to watch the trackers fail: a video as it is, and made harder in several ways."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from keepsight.evaluation.trials import occlude, plan_exit, splice
from keepsight.formats.columns import Boxes
from training.shots import Image

UPSIDE_DOWN_SHARE = 0.6  # of clips. The network has not seen those, and so is as unsure as in use
HIDDEN_BELOW = 0.2  # the share of a target in view under which it counts as absent


class Clip(NamedTuple):
    frames: list[Image]
    truth: Boxes


def harder_clips(rng: Generator, video: Clip, foreign: list[Image]) -> Iterator[Clip]:
    """`foreign` is some frames of another video."""
    clips = (
        _stretch(rng, video, 300, (1, -1)),
        _stretch(rng, video, 120, (2, 3, 5, -2, -3, -5)),
        _leaving(rng, _stretch(rng, video, 400)),
        _interrupted(rng, _stretch(rng, video, 60), foreign),
    )
    for clip in filter(None, clips):
        yield _upside_down(clip) if rng.random() < UPSIDE_DOWN_SHARE else clip


def _stretch(
    rng: Generator, video: Clip, length: int, steps: tuple[int, ...] = (1, 1, 2, -1, -1, -2)
) -> Clip | None:
    """Played at one of some speeds, from an early frame with the target clear of the sides."""
    step = int(rng.choice(steps))
    frames, truth = video.frames[::step], video.truth[::step]
    height, width = frames[0].shape[:2]
    x, y, wide, tall = truth.T
    starts = np.flatnonzero((x > 0) & (x + wide < width) & (y < height - 2) & (y + tall > 2))
    if len(starts) < 3:
        return None
    start = rng.choice(starts[: len(starts) // 3])
    return Clip(frames[start : start + length], truth[start : start + length])


def _leaving(rng: Generator, clip: Clip | None) -> Clip | None:
    """The target leaves by a side, and returns. If it does not by itself, the clip turns back."""
    if not clip or not (plan := plan_exit(clip.truth, rng.uniform(0.2, 0.7))):
        return None
    turn = min(len(clip.frames), int(plan.gone.argmax()) + 50 if plan.gone.any() else 200)
    order = np.r_[0:turn, turn - 2 : max(turn - 110, 0) : -1]
    if plan.back.any():
        order = np.arange(min(int(plan.back.argmax()) + 50, len(clip.frames)))
    return Clip([clip.frames[index][:, plan.columns] for index in order], plan.truth[order])


def _interrupted(rng: Generator, clip: Clip | None, foreign: list[Image]) -> Clip | None:
    """By a cut to another video, or by a post that slides across the target."""
    if not clip or len(clip.frames) < 30 or np.isnan(clip.truth[-12:]).any():
        return None
    if rng.random() < 0.4:
        return Clip(*splice(*clip, foreign, len(clip.frames) - 12))
    source = foreign[0] if rng.random() < 0.5 else clip.frames[0]
    height, width = source.shape[:2]
    cover = source[rng.integers(height // 2) :, rng.integers(width * 3 // 4) :]
    cover, speed = cover[: height // 2, : width // 4], rng.uniform(0.06, 0.25) * rng.choice([-1, 1])
    frames, truth = clip.frames.copy(), clip.truth.copy()
    for index, box in enumerate(clip.truth):
        offset = (index - 0.55 * len(frames)) * speed
        if index and abs(offset) < 2.5 and not np.isnan(box).any():
            frames[index], visible = occlude(frames[index], box, cover, offset)
            truth[index] = box if visible >= HIDDEN_BELOW else np.nan
    return Clip(frames, truth)


def _upside_down(clip: Clip) -> Clip:
    truth = clip.truth.copy()
    truth[:, 1] = len(clip.frames[0]) - truth[:, 1] - truth[:, 3]
    return Clip([frame[::-1] for frame in clip.frames], truth)
