"""Checks a caller's frame and views it as the kernels need, without copying."""

import operator
import reprlib

import numpy as np

from keepsight.errors import FrameError
from keepsight.geometry import Size, Window
from keepsight.native.arrays import Pixels


def checked_pixels(frame: object) -> Pixels:
    """height × width × 3 or 4. Grey is repeated."""
    if not isinstance(frame, np.ndarray):
        raise FrameError(f"frame must be a NumPy array, not {type(frame).__name__}")
    if frame.dtype != np.uint8:
        raise FrameError(f"frame must have dtype uint8, not {frame.dtype}; scale it to 0 to 255")
    pixels = np.asarray(frame)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise FrameError(f"frame must be H×W grey or H×W×3 BGR, not of shape {frame.shape}")
    if pixels.size == 0:
        raise FrameError(f"frame is empty: its shape is {frame.shape}")
    return pixels if pixels.shape[2] > 1 else np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def checked_origin(origin: tuple[int, int], part: Size, frame: Size) -> tuple[int, int]:
    try:
        left, top = map(operator.index, origin)
    except (TypeError, ValueError):
        raise FrameError(f"origin must be two whole numbers, not {reprlib.repr(origin)}") from None
    if not Window(0, 0, *frame).covers(Window(left, top, *part)):
        raise FrameError(
            f"a {part.width}×{part.height} part at origin ({left}, {top}) "
            f"does not fit in the {frame.width}×{frame.height} frame"
        )
    return left, top
