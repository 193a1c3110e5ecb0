"""A scene's frame as parts: what each track asks for and reads, and pictures of the whole."""

import math
from collections.abc import Sequence

import numpy as np

from keepsight.association.camera import STILL, Shift
from keepsight.association.history import Picture, picture_of, picture_size
from keepsight.association.track import Track, shifted
from keepsight.errors import WindowError
from keepsight.geometry import ScaledWindow, Size
from keepsight.native.arrays import Pixels
from keepsight.windows.part import Part, PartPair
from keepsight.windows.scaling import Windows
from keepsight.windows.selection import part_with, select_parts

MOST_FRAMES = 4  # the area of a mosaic's parts, in frames, which bounds the time that it takes


def windows_of(track: Track, pan: Shift, elapsed: int) -> Windows:
    """What its tracker will read if the camera goes on as it was."""
    if pan == STILL:
        return track.tracker.windows(elapsed)
    state = shifted(track.tracker.state, (pan[0] * elapsed, pan[1] * elapsed))
    window, wide, close = track.tracker.model.windows(state, elapsed)

    def panning(each: ScaledWindow) -> ScaledWindow:
        return each._replace(dx=each.dx + round(pan[0]), dy=each.dy + round(pan[1]))

    return window, panning(wide), close and panning(close)


def parts_for(
    track: Track, parts: Sequence[Part], shift: Shift, elapsed: int, exact: bool
) -> PartPair:
    """The parts that its tracker will read once it has moved with the camera."""
    tracker, state = track.tracker, track.tracker.state
    tracker.state = state if shift == STILL else shifted(state, shift)
    try:
        return select_parts(tracker, elapsed, parts, exact)
    finally:
        tracker.state = state


def picture_from(parts: Sequence[Part], overview: ScaledWindow) -> Picture:
    """As `picture_of` the whole frame, for parts that hold at least this `overview` of it."""
    part = part_with(overview, parts)
    if part.is_unshrunk():
        return picture_of(part.pixels)
    return _resized(part.pixels[..., 1], picture_size(Size(*part.window[2:])))


def mosaic(parts: Sequence[Part], overview: ScaledWindow, windows: Sequence[ScaledWindow]) -> Part:
    """The whole frame at its own size: sharp in `windows`, and blurred elsewhere."""
    background = part_with(overview, parts)
    if background.is_unshrunk():
        return background
    chosen = {id(part): part for part in (part_with(each, parts) for each in windows)}
    chosen.pop(id(background), None)
    areas = {key: math.prod(part.window[2:]) for key, part in chosen.items()}
    if sum(areas.values()) > MOST_FRAMES * overview.width * overview.height:
        raise WindowError("the detections' parts overlap too much; give the whole frame")
    pixels = _resized(background.pixels[..., :3], Size(*background.window[2:]))
    for key in sorted(chosen, key=lambda key: math.prod(chosen[key].pixels.shape[:2]) / areas[key]):
        (x, y, width, height), given = chosen[key]
        pixels[y : y + height, x : x + width] = _resized(given[..., :3], Size(width, height))
    return Part(background.window, pixels)


def _resized(pixels: Pixels, size: Size) -> Pixels:
    import cv2  # not worth its import time without a detector

    return np.asarray(cv2.resize(np.ascontiguousarray(pixels), size), np.uint8)
