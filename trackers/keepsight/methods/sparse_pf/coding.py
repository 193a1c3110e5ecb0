"""The two-stage sparse representation of a candidate patch (section 3)."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from keepsight.native.arrays import Floats1, Floats2, Ints1
from keepsight.native.jit import inlined, kernel, subroutine
from keepsight.native.simd import LANES, Lanes, larger, load, smaller, splat, store, total

PATCH = 1024
"""Entries of a patch: 32 × 32 pixels, or 8 × 8 cells of 16 channels."""
RMS = 0.2
"""Of every patch. At unit length, entries would be too small for the paper's λ₂ to matter."""

_RIDGE = 1e-4
_CONVERGED = 0.01
_HOPELESS = 1.05


class Coding(NamedTuple):
    neighbours: int
    sparsity: float
    iterations: int


class Coder(NamedTuple):
    """A set of templates, and room for the code of one patch at a time."""

    templates: Floats2
    gram: Floats2
    dots: Floats1
    nearest: Ints1
    code: Floats1
    system: Floats2
    cleaned: Floats1
    """y − e: the patch without its sparse errors."""
    coding: Coding


@subroutine
def make_coder(templates: Floats2, coding: Coding) -> Coder:
    count, k = len(templates), coding.neighbours
    gram = np.empty((count, count), np.float32)
    for i in range(count):
        project(templates[i], templates, gram[i])
    dots, code = np.empty(count, np.float32), np.empty(k, np.float32)
    system, cleaned = np.empty((k + 1, LANES), np.float32), np.empty(PATCH, np.float32)
    return Coder(templates, gram, dots, np.zeros(k, np.int32), code, system, cleaned, coding)


@subroutine
def represent(patch: Floats1, coder: Coder, best: float) -> float:
    """Alternate the two stages from e = 0; returns the distance of equation 12.

    Later rounds lower a distance only a little, so it stops early if well over the `best` so far.
    """
    templates, gram, dots, nearest, code, system, cleaned, coding = coder
    distance = np.inf
    for iteration in range(coding.iterations):
        length = project(cleaned if iteration else patch, templates, dots)
        code_locally(dots, length, gram, nearest, code, system)
        before, distance = (
            distance,
            shrink(patch, templates, nearest, code, coding.sparsity, cleaned),
        )
        if distance > best * _HOPELESS or distance > before * (1 - _CONVERGED):
            break
    return distance


@kernel
def project(patch: Floats1, templates: Floats2, dots: Floats1) -> float32:
    """Fill `dots` with the patch's product with each template; returns its squared length.

    Templates come in fours, which share each read of the patch and keep eight sums in flight.
    """
    for first in range(0, len(templates), 4):
        a = b = c = d = splat(0.0)
        for i in range(0, PATCH, LANES):
            lanes, at = load(patch, i), first * PATCH + i
            a += lanes * load(templates, at)
            b += lanes * load(templates, at + PATCH)
            c += lanes * load(templates, at + 2 * PATCH)
            d += lanes * load(templates, at + 3 * PATCH)
        dots[first], dots[first + 1] = total(a), total(b)
        dots[first + 2], dots[first + 3] = total(c), total(d)
    even = odd = splat(0.0)
    for i in range(0, PATCH, 2 * LANES):
        even += load(patch, i) * load(patch, i)
        odd += load(patch, i + LANES) * load(patch, i + LANES)
    return float32(total(even + odd))


@kernel
def code_locally(
    dots: Floats1, length: float32, gram: Floats2, nearest: Ints1, code: Floats1, system: Floats2
) -> None:
    """Equation 5: fill `nearest` and `code` with the K nearest templates and their coefficients.

    Distances and the local covariance come from dot products alone.
    """
    count = len(nearest)
    for j in range(len(dots)):  # insertion sort, with `code` holding the distances
        distance = gram[j, j] - float32(2) * dots[j]
        slot = min(j, count)
        while slot > 0 and distance < code[slot - 1]:
            if slot < count:
                nearest[slot], code[slot] = nearest[slot - 1], code[slot - 1]
            slot -= 1
        if slot < count:
            nearest[slot], code[slot] = j, distance
    trace = float32(1e-3) + length  # keeps the ridge above rounding when the patch is a template
    for i in range(count):
        store(system, i * LANES, splat(1.0))  # the right-hand side is in the last lane
        for j in range(count):
            system[i, j] = (
                gram[nearest[i], nearest[j]] - dots[nearest[i]] - dots[nearest[j]] + length
            )
        trace += abs(system[i, i])
    for i in range(count):
        system[i, i] += float32(_RIDGE) * trace
    for i in range(count):  # Gauss-Jordan; the system is positive definite and needs no pivoting
        pivot = load(system, i * LANES) * (float32(1) / system[i, i])
        for row in range(count):
            store(system, row * LANES, load(system, row * LANES) - pivot * system[row, i])
        store(system, i * LANES, pivot)
    summed = float32(0)
    for i in range(count):
        summed += system[i, LANES - 1]
    for i in range(count):
        code[i] = system[i, LANES - 1] / summed


@kernel
def shrink(
    patch: Floats1,
    templates: Floats2,
    nearest: Ints1,
    code: Floats1,
    sparsity: float,
    cleaned: Floats1,
) -> float:
    """Equations 6 and 12: fill `cleaned` with y − e, for e soft-thresholded; returns the distance.

    With r = y − Ta and c = r clipped to ±λ, e is r − c and the distance sums c·(r − c/2).
    """
    distance = splat(0.0)
    for block in range(0, PATCH, 4 * LANES):
        a = b = c = d = splat(0.0)
        for k in range(len(nearest)):
            at, weight = nearest[np.uint64(k)] * PATCH + block, code[np.uint64(k)]
            a += weight * load(templates, at)
            b += weight * load(templates, at + LANES)
            c += weight * load(templates, at + 2 * LANES)
            d += weight * load(templates, at + 3 * LANES)
        distance += _clean(patch, a, block, sparsity, cleaned) + _clean(
            patch, b, block + LANES, sparsity, cleaned
        )
        distance += _clean(patch, c, block + 2 * LANES, sparsity, cleaned) + _clean(
            patch, d, block + 3 * LANES, sparsity, cleaned
        )
    return float(total(distance))


@inlined
def _clean(patch: Floats1, fitted: Lanes, at: int, sparsity: float, cleaned: Floats1) -> Lanes:
    residual = load(patch, at) - fitted
    clipped = smaller(larger(residual, -sparsity), sparsity)
    store(cleaned, at, fitted + clipped)
    return clipped * (residual - 0.5 * clipped)
