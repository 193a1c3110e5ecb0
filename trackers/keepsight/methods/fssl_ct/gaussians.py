"""One Gaussian a feature for each class, compared and learned by the Bhattacharyya coefficient.

A class is an array of 2 × features: means, then variances.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import inlined, kernel, subroutine

MEAN, VARIANCE = 0, 1
_TINY = float32(1e-8)


class Classes(NamedTuple):
    target: Floats2
    background: Floats2


class Learning(NamedTuple):
    adaptive_rate: bool
    update_threshold: float
    target_memory: float
    background_memory: float


class Selection(NamedTuple):
    weighted: bool
    coarse_share: float
    fine_share: float


@subroutine
def bhattacharyya(first: Floats2, second: Floats2) -> Floats1:
    """Equation 8: the Bhattacharyya coefficient of each pair of Gaussians."""
    result = np.empty(first.shape[1], np.float32)
    for i in range(len(result)):
        one, other = abs(first[VARIANCE, i]) + _TINY, abs(second[VARIANCE, i]) + _TINY
        apart, inverse = first[MEAN, i] - second[MEAN, i], float32(1) / (one + other)
        shapes = np.sqrt(float32(2) * np.sqrt(one * other) * inverse)
        result[i] = shapes * _decay(apart * apart * inverse * float32(0.25))
    return result


@inlined
def _decay(x: float32) -> float32:
    """exp(−x) for x ≥ 0, within 0.001, in a form that vectorises."""
    x = min(x, float32(16)) * float32(0.25)
    series = float32(0.5) + x * (float32(1 / 6) + x * float32(1 / 20))
    root = float32(1) / (float32(1) + x * (float32(1) + x * series))
    return (root * root) * (root * root)


@subroutine
def update(model: Classes, seen: Classes, learning: Learning, first: bool) -> float:
    """Section 2.2; returns the share of the target's features that were steady enough to learn."""
    adaptive, threshold, target_memory, background_memory = learning
    if first:
        adaptive, threshold, target_memory, background_memory = False, 0.0, 0.0, 0.0
    adapt(model.background, seen.background, adaptive, background_memory, 0.0)
    return adapt(model.target, seen.target, adaptive, target_memory, threshold)


@kernel
def adapt(model: Floats2, seen: Floats2, adaptive: bool, memory: float, threshold: float) -> float:
    """Equations 9 to 12: move each Gaussian towards this frame's; returns the share that moved.

    Each keeps a share of its past: at least `memory` and, if adaptive, its overlap with `seen`.
    One that overlaps by less than `threshold` is taken as occluded, and left alone.
    """
    overlap, moved = bhattacharyya(model, seen), float32(0)
    for i in range(len(overlap)):
        steady = float32(1) if overlap[i] >= float32(threshold) else float32(0)
        kept = max(min(overlap[i], float32(1)) * float32(adaptive), float32(memory))
        shift, rate = seen[MEAN, i] - model[MEAN, i], (float32(1) - kept) * steady
        model[MEAN, i] += rate * shift
        model[VARIANCE, i] += rate * (seen[VARIANCE, i] + kept * shift * shift - model[VARIANCE, i])
        moved += steady
    return float(moved / len(overlap))


@subroutine
def select(overlap: Floats1, share: float, weighted: bool) -> Floats1:
    """Section 2.3: a weight for the `share` of features whose classes overlap least, else 0."""
    wanted, low, high = round(share * len(overlap)), float32(0), float32(1.001)
    for _ in range(14):  # counting vectorises, so bisection beats sorting
        middle, count = (low + high) / float32(2), float32(0)
        for i in range(len(overlap)):
            count += float32(1) if overlap[i] <= middle else float32(0)
        low, high = (middle, high) if count < wanted else (low, middle)
    weights = np.empty(len(overlap), np.float32)
    for i in range(len(overlap)):
        weight = max(float32(1) - overlap[i] * float32(weighted), float32(0))
        weights[i] = weight if overlap[i] <= high else float32(0)
    return weights
