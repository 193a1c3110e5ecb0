"""The classifiers that turn evidence into a probability.

They are fitted to the trackers' own successes and failures, by `training/calibration.py`.
"""

import math
import operator
from typing import NamedTuple

from keepsight.boxes.weights import read_weights
from keepsight.longterm.evidence import Evidence


class HeldEvidence(NamedTuple):
    """For a box that is being held, beside the best match that was refused."""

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


class Classifier:
    """Logistic regression. Its weights are one for each field that it reads, and then the bias."""

    def __init__(self, name: str) -> None:
        *self._weights, self._bias = read_weights(name, (INPUTS[name] + 1,)).tolist()

    def __call__(self, evidence: tuple[float, ...]) -> float:
        logit = sum(map(operator.mul, self._weights, evidence), self._bias)
        return 1 / (1 + math.exp(min(-logit, 50.0)))
