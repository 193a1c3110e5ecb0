"""A simulated detector, for videos whose truth is known."""

import numpy as np

from keepsight import Detections

MISSED = 0.1  # of the objects in plain sight
NOISE = 0.04  # of a box's size
FALSE_BOXES = 0.3  # a frame
HIDDEN = 0.6  # an object is never detected once a nearer one covers this much of it


def detect(truth, size, rng):
    """The nearer of two objects is the one that reaches lower in the frame."""
    true = np.array(list(truth.values()), float).reshape(-1, 4)
    starts, ends = true[:, :2], true[:, :2] + true[:, 2:]
    shared = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
    covered = shared.clip(0).prod(2) / true[:, 2:].prod(1)[:, None] * (ends[:, 1] > ends[:, 1:])
    seen = true[(covered.max(1, initial=0) < HIDDEN) & (rng.random(len(true)) > MISSED)]
    boxes = list(seen + rng.normal(0, NOISE, seen.shape) * seen[:, [2, 3, 2, 3]])
    scores = list(rng.uniform(0.6, 1, len(seen)))
    for _ in range(rng.poisson(FALSE_BOXES) if len(true) else 0):
        shape = true[rng.integers(len(true)), 2:]
        boxes.append([*(rng.random(2) * (size - shape)), *shape])
        scores.append(rng.uniform(0.3, 0.7))
    return Detections(boxes, scores)
