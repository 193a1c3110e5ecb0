"""Checks a caller's frame and views it as the kernels need, without copying."""

import numpy as np
from numpy.typing import NDArray

from keepsight.errors import FrameError
from keepsight.native.arrays import Pixels

Frame = NDArray[np.uint8]
"""H×W grey, H×W×3 BGR or H×W×4 BGRA, with any strides."""


def checked_pixels(frame: object) -> Pixels:
    """A view of the frame with 3 or 4 channels. A grey frame's one channel is repeated."""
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
