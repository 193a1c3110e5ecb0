"""The two-stage sparse representation of one candidate (section 3).

Vectors have a multiple of 16 entries, and templates come in fours.
"""

import numpy as np

from keepsight.native.arrays import Floats1, Floats2, Ints1
from keepsight.native.jit import kernel
from keepsight.native.simd import LANES, larger, load, smaller, splat, store, total

_RIDGE = 1e-4


@kernel
def project(vector: Floats1, templates: Floats2, dots: Floats1) -> float:
    """Fill `dots` with the vector's product with each template; returns its squared length.

    Four templates share each read of the vector, which also keeps eight sums in flight.
    """
    size = len(vector)
    length = splat(0)
    for first in range(0, len(templates), 4):
        a = b = c = d = length = splat(0)
        for i in range(0, size, LANES):
            lanes, at = load(vector, i), first * size + i
            a += lanes * load(templates, at)
            b += lanes * load(templates, at + size)
            c += lanes * load(templates, at + 2 * size)
            d += lanes * load(templates, at + 3 * size)
            length += lanes * lanes
        dots[first], dots[first + 1] = total(a), total(b)
        dots[first + 2], dots[first + 3] = total(c), total(d)
    return total(length)


@kernel
def code_locally(dots: Floats1, length: float, gram: Floats2, nearest: Ints1, code: Floats1, system: Floats2) -> None:
    """Equation 5: fill `nearest` and `code` with the K nearest templates and their coefficients.

    Distances and the local covariance come from dot products alone. `system` is K × K scratch.
    """
    count = len(nearest)
    for j in range(len(dots)):  # insertion sort, with `code` holding the distances
        distance = gram[j, j] - 2 * dots[j]
        slot = min(j, count)
        while slot > 0 and distance < code[slot - 1]:
            if slot < count:
                nearest[slot], code[slot] = nearest[slot - 1], code[slot - 1]
            slot -= 1
        if slot < count:
            nearest[slot], code[slot] = j, distance
    trace = np.float32(1e-3)  # so that a patch equal to its templates has a solution too
    for i in range(count):
        for j in range(count):
            system[i, j] = gram[nearest[i], nearest[j]] - dots[nearest[i]] - dots[nearest[j]] + length
        trace += abs(system[i, i])
    for i in range(count):
        system[i, i] += _RIDGE * (trace + length)
        code[i] = 1
    for i in range(count):  # Gauss-Jordan; the system is positive definite and needs no pivoting
        inverse = np.float32(1) / system[i, i]
        for row in range(count):
            if row != i:
                factor = system[row, i] * inverse
                code[row] -= factor * code[i]
                for column in range(i + 1, count):
                    system[row, column] -= factor * system[i, column]
    summed = np.float32(0)
    for i in range(count):
        code[i] /= system[i, i]
        summed += code[i]
    for i in range(count):
        code[i] /= summed


@kernel
def shrink(vector: Floats1, templates: Floats2, nearest: Ints1, code: Floats1, sparsity: float, cleaned: Floats1) -> float:
    """Equations 6 and 12: fill `cleaned` with y − e, for e soft-thresholded; returns the distance.

    With r = y − Ta and c = r clipped to ±λ, e is r − c and the distance sums c·(r − c/2).
    """
    size = len(vector)
    distance = splat(0)
    for i in range(0, size, LANES):
        fitted = splat(0)
        for k in range(len(nearest)):
            fitted += code[k] * load(templates, nearest[k] * size + i)
        residual = load(vector, i) - fitted
        clipped = smaller(larger(residual, -sparsity), sparsity)
        distance += clipped * (residual - 0.5 * clipped)
        store(cleaned, i, fitted + clipped)
    return total(distance)
