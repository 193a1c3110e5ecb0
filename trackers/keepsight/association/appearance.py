"""An object's colours from top to bottom, by which a detection is told from its neighbours.

A tracker's templates learn from whatever it follows. These histograms learn only from detections,
so they still describe the object after its tracker has slipped.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from keepsight.native.arrays import Pixels
from keepsight.pose import Pose

STRIPES = 3
LEVELS, HUES = 6, 5  # bins of brightness, and of each of the two colour differences
HUE_STEP = 12  # the width of a bin of colour difference, in grey levels
BINS = STRIPES * LEVELS * HUES**2
LEARNING_RATE = 0.08  # for each frame since the last detection
FASTEST_LEARNING = 0.3

# Where a box is sampled, in box sizes from its centre. Its sides are mostly background.
_ACROSS, _DOWN = np.linspace(-0.28, 0.28, 12), np.linspace(-0.43, 0.43, 30)
_STRIPE = np.arange(len(_DOWN))[:, None] * STRIPES // len(_DOWN)

Histogram = NDArray[np.float32]
"""The square roots of the bins' shares, so that a dot product is a Bhattacharyya coefficient."""


def unknown() -> Histogram:
    return np.zeros(BINS, np.float32)


def histograms_of(poses: Sequence[Pose], pixels: Pixels) -> Histogram:
    """A row for each box."""
    x, y, width, height, _ = np.array(poses, float).reshape(-1, 5).T[:, :, None]
    columns = (x + width * _ACROSS).clip(0, pixels.shape[1] - 1).astype(int)
    rows = (y + height * _DOWN).clip(0, pixels.shape[0] - 1).astype(int)
    samples = pixels[rows[:, :, None], columns[:, None]].astype(np.int32)
    blue, green, red = samples[..., 0], samples[..., 1], samples[..., 2]
    brightness = (blue + 2 * green + red) // 4
    bins = (np.arange(len(poses))[:, None, None] * STRIPES + _STRIPE) * LEVELS
    bins = bins + brightness * LEVELS // 256
    for colour in (blue, red):
        hue = (colour - brightness + HUES * HUE_STEP // 2) // HUE_STEP
        bins = bins * HUES + hue.clip(0, HUES - 1)
    counts = np.bincount(bins.ravel(), minlength=len(poses) * BINS).reshape(-1, BINS)
    return np.sqrt(counts / (len(_ACROSS) * len(_DOWN)), dtype=np.float32)


def blended(known: Histogram, seen: Histogram, frames: int) -> Histogram:
    """What is known, after learning from a detection so many frames after the last."""
    mixed = known + min(LEARNING_RATE * max(frames, 1), FASTEST_LEARNING) * (seen - known)
    return (mixed / max(np.sqrt(np.square(mixed).sum()), 1e-6)).astype(np.float32)
