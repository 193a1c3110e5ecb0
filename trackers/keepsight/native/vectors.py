"""Arithmetic on contiguous float32 arrays of any shape, with a multiple of 16 entries."""

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from keepsight.native.jit import kernel
from keepsight.native.simd import LANES, load, splat, store, total


@kernel
def dot(first: NDArray[float32], second: NDArray[float32]) -> float:
    products = splat(0.0)
    for i in range(0, first.size, LANES):
        products += load(first, i) * load(second, i)
    return np.float64(total(products))


@kernel
def mix(into: NDArray[float32], kept: float, other: NDArray[float32], added: float) -> None:
    """into ← kept·into + added·other"""
    for i in range(0, into.size, LANES):
        store(into, i, load(into, i) * kept + load(other, i) * added)


@kernel
def copy(into: NDArray[float32], other: NDArray[float32]) -> None:
    for i in range(0, into.size, LANES):
        store(into, i, load(other, i))
