"""One Gaussian a feature for each class, compared and learned by the Bhattacharyya coefficient."""

import math

import numpy as np

from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import kernel

MEAN, VARIANCE = 0, 1


@kernel
def overlaps(first: Floats2, second: Floats2) -> Floats1:
    """Equation 8: the Bhattacharyya coefficient of each pair of Gaussians (2 × features)."""
    result = np.empty(first.shape[1], np.float32)
    for i in range(len(result)):
        pooled = first[VARIANCE, i] + second[VARIANCE, i]
        shapes = math.sqrt(2 * math.sqrt(first[VARIANCE, i] * second[VARIANCE, i]) / pooled)
        result[i] = shapes * math.exp(-((first[MEAN, i] - second[MEAN, i]) ** 2) / (4 * pooled))
    return result


@kernel
def adapt(model: Floats2, seen: Floats2, adaptive: bool, memory: float, threshold: float) -> float:
    """Equations 9 to 12: move the model towards this frame's Gaussians; returns their mean overlap.

    Each feature keeps a share of its past: its overlap with `seen` if adaptive, and at least
    `memory`. One that overlaps by less than `threshold` is taken as occluded and left alone.
    """
    overlap = overlaps(model, seen)
    summed = 0.0
    for i in range(len(overlap)):
        summed += overlap[i]
        if overlap[i] >= threshold:
            kept = max(overlap[i], memory) if adaptive else memory
            shift = seen[MEAN, i] - model[MEAN, i]
            model[MEAN, i] += (1 - kept) * shift
            model[VARIANCE, i] = kept * model[VARIANCE, i] + (1 - kept) * (
                seen[VARIANCE, i] + kept * shift * shift
            )
    return summed / len(overlap)
