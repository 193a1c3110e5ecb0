"""The template update of Mei and Ling (ICCV 2009), which the paper adopts."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.methods.sparse_pf.coding import PATCH, Coder, represent
from keepsight.native.arrays import Floats1
from keepsight.native.jit import kernel, subroutine
from keepsight.native.vectors import dot, mix

_HEAVIEST = 0.3
_LIGHTEST = 1e-6


class Renewal(NamedTuple):
    update_angle: float
    occlusion_share: float


@subroutine
def renew(patch: Floats1, coder: Coder, weights: Floats1, renewal: Renewal, fixed: int) -> float:
    """Learn a result, unless it is occluded; returns the share of it that is in error.

    The first `fixed` templates are never replaced.
    """
    represent(patch, coder, np.inf)
    errors = 0
    for i in range(PATCH):
        errors += abs(patch[i] - coder.cleaned[i]) > 1e-5
    if errors / PATCH > renewal.occlusion_share:
        return errors / PATCH

    templates, nearest, code = coder.templates, coder.nearest, coder.code
    main = 0
    for k in range(len(code)):
        weights[nearest[k]] *= math.exp(min(max(code[k], -2.0), 2.0))
        main = k if code[k] > code[main] else main
    like = templates[nearest[main]]
    lengths = math.sqrt(dot(patch, patch) * dot(like, like))
    if dot(patch, like) < math.cos(math.radians(renewal.update_angle)) * lengths:
        lightest = fixed
        for t in range(fixed, len(weights)):
            lightest = t if weights[t] < weights[lightest] else lightest
        mix(templates[lightest], 0.0, patch, 1.0)
        weights[lightest] = _median(weights)
    summed = _LIGHTEST
    for weight in weights:
        summed += weight
    for t in range(len(weights)):
        weights[t] = min(max(weights[t] / summed, _LIGHTEST), _HEAVIEST)
    return errors / PATCH


@kernel
def _median(values: Floats1) -> float:
    """The upper median. np.median would take seconds to compile."""
    median = 0.0
    for value in values:
        below = 0
        for other in values:
            below += other < value
        if below <= len(values) // 2:
            median = max(median, value)
    return median
