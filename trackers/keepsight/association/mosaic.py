"""Pictures of the whole frame, put together from the parts that were given in its place."""

import math
from collections.abc import Sequence

import numpy as np

from keepsight.association.history import Picture, picture_of, picture_size
from keepsight.errors import WindowError
from keepsight.geometry import ScaledWindow, Size
from keepsight.native.arrays import Pixels
from keepsight.windows.part import Part
from keepsight.windows.selection import TOLERANCE, _uncovered

MOST_FRAMES = 4  # the area of a mosaic's parts, in frames, which bounds the time that it takes


def picture_from(parts: Sequence[Part], overview: ScaledWindow) -> Picture:
    """As `picture_of` the whole frame, for parts that hold at least this `overview` of it."""
    part = _sharpest_for(overview, parts)
    if part.is_unshrunk():
        return picture_of(part.pixels)
    return _resized(part.pixels[..., 1], picture_size(Size(*part.window[2:])))


def mosaic(parts: Sequence[Part], overview: ScaledWindow, windows: Sequence[ScaledWindow]) -> Part:
    """The whole frame at its own size: sharp in `windows`, and blurred elsewhere."""
    background = _sharpest_for(overview, parts)
    if background.is_unshrunk():
        return background
    chosen = {id(part): part for part in (_sharpest_for(each, parts) for each in windows)}
    chosen.pop(id(background), None)
    areas = {key: math.prod(part.window[2:]) for key, part in chosen.items()}
    if sum(areas.values()) > MOST_FRAMES * overview.width * overview.height:
        raise WindowError("the detections' parts overlap too much; give the whole frame")
    pixels = _resized(background.pixels[..., :3], Size(*background.window[2:]))
    for key in sorted(chosen, key=lambda key: math.prod(chosen[key].pixels.shape[:2]) / areas[key]):
        (x, y, width, height), given = chosen[key]
        pixels[y : y + height, x : x + width] = _resized(given[..., :3], Size(width, height))
    return Part(background.window, pixels)


def _sharpest_for(needed: ScaledWindow, parts: Sequence[Part]) -> Part:
    scale, window = (needed.columns / needed.width, needed.rows / needed.height), needed.window
    covering = (part for part in parts if part.window.covers(window))
    part = max(covering, key=lambda each: each.sharpness(scale), default=None)
    if not part or part.sharpness(scale) < TOLERANCE:
        raise _uncovered(needed)
    return part


def _resized(pixels: Pixels, size: Size) -> Pixels:
    import cv2  # not worth its import time without a detector

    return np.asarray(cv2.resize(np.ascontiguousarray(pixels), size), np.uint8)
