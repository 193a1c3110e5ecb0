"""The network's shape, which training and the kernels share. A change here needs new weights."""

from typing import NamedTuple

import numpy as np

from keepsight.boxes.crops import HINTS, PLACES

FEATURES = 32
KEYS = 16
MATCHES = 5
"""Channels that a place gets from its match with each of the two references."""

_ROWS, _COLUMNS = np.divmod(np.arange(PLACES * PLACES), PLACES)
_RINGS = np.abs([_ROWS - PLACES / 2 + 0.5, _COLUMNS - PLACES / 2 + 0.5]).astype(int)
KEPT = np.flatnonzero((_RINGS < PLACES // 4).all(0) | (_RINGS % 2 == 0).all(0))
"""The places of a reference that are matched: all in the box, and every fourth around it."""

INPUT_MIX = np.array([[1 / 3] * 3, [1.0] * 3, [0.0, -8.0, 8.0], [-8.0, 4.0, 4.0]], np.float32)
"""From blue, green and red, less a half, to the inputs: brightness twice, and two opponents.

The first is then brought to mean 0 and unit contrast. The rest do not depend on the background.
"""
CONTRAST_FLOOR = 0.04  # a flatter crop is not stretched to full contrast
SHARPNESS = 12.0  # in attention, a match weighs exp(SHARPNESS × (cosine − NEUTRAL_COSINE))
NEUTRAL_COSINE = 0.7
EDGE_SOFTNESS = 0.25  # the width of a reference box's soft edge, in half boxes: one place
TYPICAL_LOG_ERROR = -3.0  # an edge's log error, in boxes, where its error map is 0
OFFSET_GAIN = 0.25  # boxes that a place's vote moves for each unit of its offset map


class Layer(NamedTuple):
    size: int
    inputs: int
    outputs: int
    stride: int


LAYERS = {
    "stem": Layer(3, len(INPUT_MIX), 16, 2),
    "reduce": Layer(3, 16, FEATURES, 2),
    "context": Layer(3, FEATURES, FEATURES, 1),
    "key": Layer(1, FEATURES, KEYS, 1),
    "fuse": Layer(1, FEATURES + 2 * MATCHES + HINTS + 2, 32, 1),
    "down_to_middle": Layer(3, 32, 48, 2),
    "middle": Layer(3, 48, 48, 1),
    "down_to_coarse": Layer(3, 48, 64, 2),
    "coarse": Layer(3, 64, 64, 1),
    "overall": Layer(3, 64, 64, 1),
    "up_to_middle": Layer(1, 64, 48, 1),
    "mixed": Layer(3, 48, 48, 1),
    "remixed": Layer(3, 48, 48, 1),
    "up_to_fine": Layer(1, 48, 32, 1),
    "fine": Layer(3, 32, 16, 1),
    "maps": Layer(1, 16, 16, 1),
    "summary": Layer(1, 64, 48, 1),
    "verdict": Layer(1, 48, 16, 1),
}
"""In the order of the weights' array."""
