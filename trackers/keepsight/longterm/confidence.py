"""The classifiers that turn evidence into a probability.

They are fitted to the trackers' own successes and failures, by `training/calibration.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from keepsight.boxes.weights import read_weights
from keepsight.longterm.evidence import Evidence
from keepsight.native.arrays import Floats1
from keepsight.native.jit import kernel


class HeldEvidence(NamedTuple):
    """The evidence for a box that is being held, which includes the best refused match."""

    absence: float
    lost: float
    inside: float
    overlap: float
    confidence: float


INPUTS = {
    "confidence": len(Evidence._fields),
    "confidence_without_verdict": Evidence._fields.index("overlap_fall"),
    "confidence_while_held": len(HeldEvidence._fields),
}
"""The name of each classifier's weights, and how many fields of its evidence it reads."""


def read_classifier(name: str) -> Floats1:
    """One weight for each field that it reads, and then the bias."""
    return read_weights(name, (INPUTS[name] + 1,))


@kernel
def classify(weights: Floats1, evidence: tuple[float, ...]) -> float:
    """Logistic regression."""
    logit = np.float64(weights[-1])
    for i in range(len(weights) - 1):
        logit += weights[i] * evidence[i]
    return 1 / (1 + math.exp(min(-float(logit), 50.0)))
