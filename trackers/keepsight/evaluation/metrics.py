"""The measures of OTB's one-pass evaluation (Wu, Lim and Yang)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
ERROR_THRESHOLDS = np.arange(51)


def overlaps(boxes: ArrayLike, truth: ArrayLike) -> Floats:
    """Intersection over union of each pair of boxes, (..., 4). NaN where the truth is."""
    a, b = np.asarray(boxes, np.float64), np.asarray(truth, np.float64)
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0).prod(axis=-1)
    union = a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared
    return np.asarray(np.minimum(shared / union, 1))


def centre_errors(boxes: ArrayLike, truth: ArrayLike) -> Floats:
    """Pixels between the centres of each pair of boxes, (..., 4). NaN where the truth is."""
    difference = np.asarray(boxes, np.float64) - np.asarray(truth, np.float64)
    return np.asarray(np.linalg.norm(difference[..., :2] + difference[..., 2:] / 2, axis=-1))


@dataclass(frozen=True)
class Score:
    """The share of annotated frames that pass each overlap threshold, and each error threshold."""

    success_curve: Floats
    precision_curve: Floats

    @property
    def success(self) -> float:
        """The share of frames with an overlap above 0.5."""
        return float(self.success_curve[10])

    @property
    def auc(self) -> float:
        """The area under the success curve."""
        return float(self.success_curve.mean())

    @property
    def precision(self) -> float:
        """The share of frames with a centre error of at most 20 pixels."""
        return float(self.precision_curve[20])

    def summary(self) -> dict[str, float]:
        return {"success": self.success, "auc": self.auc, "precision": self.precision}


def score(boxes: ArrayLike, truth: ArrayLike) -> Score:
    """Score N×4 boxes. Frames whose truth is NaN do not count; a NaN box is a miss."""
    annotated = ~np.isnan(np.asarray(truth, np.float64)).any(axis=1)
    return Score(
        (overlaps(boxes, truth)[annotated, None] > OVERLAP_THRESHOLDS).mean(axis=0),
        (centre_errors(boxes, truth)[annotated, None] <= ERROR_THRESHOLDS).mean(axis=0),
    )


def mean_score(scores: Iterable[Score]) -> Score:
    """Each score counts equally, however many frames it has."""
    curves = [(each.success_curve, each.precision_curve) for each in scores]
    return Score(*(np.mean(curve, axis=0) for curve in zip(*curves, strict=True)))
