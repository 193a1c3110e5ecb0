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
# How far from the median the scene may reach, in multiples of the background's spread: always the
# first, and up to the second if that is within `_USUAL_REACH`.
_NEAR_SPREADS, _FAR_SPREADS = 8, 240
_USUAL_REACH = 3750  # 37.5 K in a radiometric camera's hundredths of a kelvin: a person in a frost
_HEADROOM = 0.4  # the share of that reach which a first frame keeps beside an object beyond it
_LIGHT_RATIO = 4  # values that differ by this factor are of light, as temperatures lie far from 0
_STEP = 1 / 16  # of the way to the levels that fit, in each frame
_BAND = 64  # grey levels next to black or white, in which values far outside the levels are drawn
_ALL_VALUES = np.arange(1 << 16, dtype=np.uint16)


class Levels(NamedTuple):
    """The 16-bit values that become black and white."""

    black: float
    white: float


def stretch(pixels: NDArray[np.uint16], levels: Levels) -> Frame:
    """Values between the levels become 0 to 255, and those just outside them saturate.

    An object far outside them may be the target, and would be featureless if it saturated too.
    So its values swing between white and light grey (or black and dark grey), like contour lines.
    """
    width = levels.white - levels.black
    low, high = levels.black - width / 4, levels.white + width / 4
    if low <= pixels.min() and pixels.max() <= high:
        return _linear(pixels, levels)
    beyond = np.maximum(_ALL_VALUES - high, low - _ALL_VALUES).clip(min=0)
    swing = _BAND * np.abs((np.log1p(beyond / width) + 1) % 2 - 1)  # a triangle wave, from 0
    table = np.abs(_linear(_ALL_VALUES, levels).ravel() - swing.round()).astype(np.uint8)
    return np.asarray(table[pixels])


def _linear(pixels: NDArray[np.uint16], levels: Levels) -> Frame:
    gain = 255 / (levels.white - levels.black)
    scaled = cv2.addWeighted(pixels, gain, pixels, 0, -gain * levels.black, dtype=cv2.CV_8U)
    return scaled.astype(np.uint8, copy=False)


def follow_levels(pixels: NDArray[np.uint16], levels: Levels | None) -> Levels:
    """A frame's levels, given those of the frame before it.

    They stay fixed while the scene fits them, and otherwise move a little. An object far hotter
    or colder than the scene is left outside them, as making room for it would flatten the rest.
    """
    sample = np.sort(pixels[:: 1 + pixels.shape[0] // 128, :: 1 + pixels.shape[1] // 128], None)
    median, spread = float(sample[len(sample) // 2]), _narrowest_half(sample)
    coldest, hottest = np.percentile(sample, _PERCENTILES)
    near = _NEAR_SPREADS * spread
    far = max(near, min(_FAR_SPREADS * spread, _USUAL_REACH)) if spread else _USUAL_REACH
    too_cold, too_hot = coldest < median - far, hottest > median + far
    if levels is None:
        if coldest * _LIGHT_RATIO <= median or hottest >= median * _LIGHT_RATIO:
            return _fit(sample)
        room = max(near, _HEADROOM * far)
        lowest, highest = median - (room if too_cold else far), median + (room if too_hot else far)
        return _fit(sample.clip(lowest, highest))
    # On the side of such an object, the values on the way to it are only its blurred edge.
    lowest = min(levels.black, median - (near if too_cold else far))
    highest = max(levels.white, median + (near if too_hot else far))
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
