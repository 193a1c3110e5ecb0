"""How well many targets keep their ids: IDF1, MOTA and HOTA, as MOTChallenge defines them.

Ristani and others (2016), Bernardin and Stiefelhagen (2008), and Luiten and others (2021).
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight.association.assignment import Matrix, assign, overlaps

BoxesById = Mapping[Any, Sequence[float]]
"""The x, y, width and height of each id in one frame."""

MATCH = 0.5  # the IoU at which IDF1 and MOTA count a box as found
_HOTA_LEVELS = np.arange(1, 20) / 20
_ROUNDING = 1e-12


class IdentityScores(NamedTuple):
    idf1: float
    mota: float
    hota: float
    switches: int
    """Times that an object's id changed."""


class _Overlaps(NamedTuple):
    """One frame's true objects, its reported ids, and the IoU of each object with each id."""

    objects: NDArray[np.intp]
    ids: NDArray[np.intp]
    ious: Matrix


def score_identities(truth: Sequence[BoxesById], results: Sequence[BoxesById]) -> IdentityScores:
    """`truth` and `results` each have an entry for every frame."""
    objects, ids = _numbered(truth), _numbered(results)
    frames = [
        _Overlaps(one, other, box_overlaps(list(true.values()), list(found.values())))
        for one, other, true, found in zip(objects, ids, truth, results, strict=True)
    ]
    # In how many frames each object is present, and each id.
    lives = [np.bincount(np.concatenate([np.zeros(0, int), *each])) for each in (objects, ids)]
    true_count, count = (int(each.sum()) for each in lives)
    matches, switches = _clear(frames)
    return IdentityScores(
        2 * _identified(frames, lives) / max(true_count + count, 1),
        (matches - (count - matches) - switches) / max(true_count, 1),
        _hota(frames, lives),
        switches,
    )


def box_overlaps(rows: Sequence[Sequence[float]], columns: Sequence[Sequence[float]]) -> Matrix:
    one, other = (np.array(boxes, float).reshape(-1, 4) for boxes in (rows, columns))
    for boxes in (one, other):
        boxes[:, :2] += boxes[:, 2:] / 2
    return overlaps(one, other)


def _numbered(frames: Sequence[BoxesById]) -> list[NDArray[np.intp]]:
    numbers: dict[Hashable, int] = {}
    return [
        np.array([numbers.setdefault(name, len(numbers)) for name in frame], np.intp)
        for frame in frames
    ]


def _identified(frames: list[_Overlaps], lives: list[NDArray[np.intp]]) -> float:
    """IDF1's true positives: the boxes found, if each object is paired with one id for good."""
    together = np.zeros((len(lives[0]), len(lives[1])))
    for objects, ids, ious in frames:
        together[np.ix_(objects, ids)] += ious >= MATCH
    return float(sum(together[pair] for pair in assign(together)))


def _clear(frames: list[_Overlaps]) -> tuple[int, int]:
    """MOTA's matches and id switches. An object keeps its last id while their boxes overlap."""
    matches = switches = 0
    latest: dict[int, int] = {}
    current: dict[int, int] = {}
    for objects, ids, ious in frames:
        if not ious.size:
            continue
        continued = np.array([current.get(each, -1) for each in objects.tolist()])[:, None] == ids
        pairs = assign((1000 * continued + ious) * (ious >= MATCH - _ROUNDING))
        current = {int(objects[row]): int(ids[column]) for row, column in pairs}
        matches += len(current)
        switches += sum(latest.get(each, name) != name for each, name in current.items())
        latest |= current
    return matches, switches


def _hota(frames: list[_Overlaps], lives: list[NDArray[np.intp]]) -> float:
    """Each frame's boxes are matched by IoU, weighted by how well the pair aligns overall."""
    either = lives[0][:, None] + lives[1]
    together = np.zeros(either.shape)
    for objects, ids, ious in frames:
        rivals = ious.sum(0) + ious.sum(1, keepdims=True) - ious
        together[np.ix_(objects, ids)] += ious / np.maximum(rivals, _ROUNDING)
    alignment = together / (either - together)
    matched = [
        (objects[row], ids[column], ious[row, column])
        for objects, ids, ious in frames
        for row, column in assign(alignment[np.ix_(objects, ids)] * ious)
    ]
    table, total, scores = np.array(matched).reshape(-1, 3), lives[0].sum() + lives[1].sum(), []
    for level in _HOTA_LEVELS:
        found = table[table[:, 2] >= level - _ROUNDING, :2].astype(int)
        pairs, counts = np.unique(found, axis=0, return_counts=True)
        association = (counts**2 / (either[pairs[:, 0], pairs[:, 1]] - counts)).sum()
        scores.append(np.sqrt(association / max(total - len(found), 1)))
    return float(np.mean(scores))
