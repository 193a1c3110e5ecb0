"""Stretching 16-bit frames to the 8 bits that trackers read.

A thermal camera uses a sliver of the 16-bit range, so that sliver must be stretched. Stretching
each frame by itself would make the picture flicker, so the levels carry over from frame to frame.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.frames import Frame

_PERCENTILES = (0.1, 99.9)  # the ends of a frame's range, which leave out dead pixels
# How far from the median the range may reach, in multiples of the background's spread: always the
# first, and up to the second if that is within `_USUAL_REACH`.
_NEAR_SPREADS, _FAR_SPREADS = 8, 96
_USUAL_REACH = 1500  # 15 K in a radiometric camera's hundredths of a kelvin: a person in a room
_STEP = 1 / 16  # of the way to the levels that fit, in each frame


class Levels(NamedTuple):
    """The 16-bit values that become black and white."""

    black: float
    white: float


def stretch(pixels: NDArray[np.uint16], levels: Levels) -> Frame:
    gain = 255 / (levels.white - levels.black)
    scaled = cv2.addWeighted(pixels, gain, pixels, 0, -gain * levels.black, dtype=cv2.CV_8U)
    return scaled.astype(np.uint8, copy=False)


def follow_levels(pixels: NDArray[np.uint16], levels: Levels | None) -> Levels:
    """A frame's levels, given those of the frame before it.

    They stay fixed while the scene fits them, and otherwise move a little. An object far hotter
    or colder than the scene is left to saturate, as making room for it would flatten the rest.
    """
    sample = np.sort(pixels[:: 1 + pixels.shape[0] // 128, :: 1 + pixels.shape[1] // 128], None)
    median, spread = float(sample[len(sample) // 2]), _narrowest_half(sample)
    near = _NEAR_SPREADS * spread
    far = max(near, min(_FAR_SPREADS * spread, _USUAL_REACH))
    if levels is None:
        # A picture without noise is a drawing, and has nothing faint to protect.
        return _fit(sample.clip(median - far, median + far) if spread else sample)
    # On the side of such an object, the values on the way to it are only its blurred edge.
    coldest, hottest = np.percentile(sample, _PERCENTILES)
    lowest = min(levels.black, median - (near if coldest < median - far else far))
    highest = max(levels.white, median + (near if hottest > median + far else far))
    scene = sample[(lowest <= sample) & (sample <= highest)]
    low, high = np.percentile(scene, _PERCENTILES)
    inside = levels.black <= low and high <= levels.white
    # A range of 0 is a closed shutter, and no reason to stretch further.
    too_narrow = 0 < high - low < (levels.white - levels.black) / 8
    if inside and not too_narrow:
        return levels
    fitting = _fit(scene)
    return Levels(*(old + (new - old) * _STEP for old, new in zip(levels, fitting, strict=True)))


def _narrowest_half(ordered: NDArray[np.uint16]) -> float:
    """The width of the narrowest range that holds half of the values: the background's spread."""
    half = len(ordered) // 2
    return float(np.min(ordered[half:] - ordered[: len(ordered) - half]))


def _fit(values: NDArray[np.uint16]) -> Levels:
    low, high = map(float, np.percentile(values, _PERCENTILES))
    if high - low > 65535 / 4:
        return Levels(0.0, 65535.0)  # an ordinary picture: the same as its 8-bit version
    margin = max((high - low) / 8, 8.0)
    return Levels(low - margin, high + margin)
