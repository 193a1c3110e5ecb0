"""Random numbers from one 64-bit word of state (SplitMix64), which a snapshot stores exactly."""

import math

import numpy as np

from keepsight.native.arrays import RandomState
from keepsight.native.jit import kernel


@kernel
def uniform(state: RandomState) -> float:
    """In [0, 1)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def normal_pair(state: RandomState) -> tuple[float, float]:
    """Two independent standard normals, by Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(state) - 1, 2 * uniform(state) - 1
        squared = x * x + y * y
        if 0 < squared < 1:
            gain = math.sqrt(-2 * math.log(squared) / squared)
            return x * gain, y * gain
