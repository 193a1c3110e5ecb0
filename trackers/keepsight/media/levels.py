"""Stretching 16-bit frames to the 8 bits that trackers read.

A thermal camera uses a sliver of the 16-bit range, so that sliver must be stretched. Stretching
each frame by itself would make the picture flicker, so the levels carry over from frame to frame.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.media.base import Frame

_PERCENTILES = (0.1, 99.9)  # the ends of a frame's range, which leave out dead pixels
# How far from the median the range may reach: so many times the background's own spread, and at
# least so many counts, which are 15 K in a radiometric camera's hundredths of a kelvin.
_REACH_IN_SPREADS, _LEAST_REACH = 8, 1500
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
    median, background = float(sample[len(sample) // 2]), _narrowest_half(sample)
    reach = max(_REACH_IN_SPREADS * background, _LEAST_REACH)
    if levels is None:
        if background:  # a picture without noise is a drawing, and has nothing faint to protect
            return _fit(sample.clip(median - reach, median + reach))
        return _fit(sample)
    lowest, highest = min(levels.black, median - reach), max(levels.white, median + reach)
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
