"""Overlaps between two sets of boxes, and the best way to pair them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from keepsight.pose import Pose

Matrix = NDArray[np.float64]


def overlaps(rows: Sequence[Pose] | Matrix, columns: Sequence[Pose] | Matrix) -> Matrix:
    """The IoU of each pair. A box is its centre, width and height; any angle is ignored."""
    if not (len(rows) and len(columns)):
        return np.zeros((len(rows), len(columns)))
    one, other = np.array(rows, float).T[:, :, None], np.array(columns, float).T[:, None, :]
    shared = (one[2:4] + other[2:4]) / 2 - np.abs(one[:2] - other[:2])
    shared = np.maximum(np.minimum(shared, np.minimum(one[2:4], other[2:4])), 0)
    common = shared[0] * shared[1]
    result: Matrix = common / np.maximum(one[2] * one[3] + other[2] * other[3] - common, 1e-12)
    return result


def share_in(pose: Pose, other: Pose) -> float:
    """The share of the first box's area that lies inside the other."""
    iou, area = pose.overlap(other), pose.width * pose.height
    return iou / (1 + iou) * (area + other.width * other.height) / area


def neighbours(poses: Sequence[Pose], room: float = 1.0) -> list[tuple[int, int]]:
    """The pairs of boxes that overlap when `room` times as large, by a sweep from left to right.

    On the few dozen boxes of a scene, this takes a fraction of the time of `overlaps`.
    """
    half, pairs = room / 2, []
    spans = [
        (x - half * width, x + half * width, y, half * height, index)
        for index, (x, y, width, height, _) in enumerate(poses)
    ]
    spans.sort()
    for start, (_, right, y, reach, index) in enumerate(spans, 1):
        for left, _, other_y, other_reach, other in spans[start:]:
            if left >= right:
                break
            if abs(y - other_y) < reach + other_reach:
                pairs.append((index, other))
    return pairs


def assign(gains: Matrix) -> list[tuple[int, int]]:
    """The rows and columns to pair for the greatest total. Only positive gains are taken."""
    allowed = gains > 0
    alone = allowed & (allowed.sum(0) == 1) & (allowed.sum(1, keepdims=True) == 1)
    pairs = [(row, column) for row, column in np.argwhere(alone).tolist()]
    contested = allowed & ~alone
    rows, columns = np.flatnonzero(contested.any(1)), np.flatnonzero(contested.any(0))
    costs = -np.maximum(gains[np.ix_(rows, columns)], 0)
    if len(rows) <= len(columns):
        solved = _hungarian(costs)
    else:
        solved = [(row, column) for column, row in _hungarian(costs.T)]
    pairs += [(int(rows[i]), int(columns[j])) for i, j in solved if costs[i, j] < 0]
    return sorted(pairs)


def _hungarian(costs: Matrix) -> list[tuple[int, int]]:
    """A column for every row at the least total cost, by shortest augmenting paths."""
    rows, columns = costs.shape
    row_prices, column_prices = np.zeros(rows), np.zeros(columns + 1)
    owners = np.full(columns + 1, -1)  # each path starts from the extra column
    for row in range(rows):
        owners[columns], column = row, columns
        slack, previous = np.full(columns, np.inf), np.zeros(columns, int)
        visited = np.zeros(columns + 1, bool)
        while (owner := owners[column]) >= 0:
            visited[column], slack[column : column + 1] = True, np.inf
            reduced = costs[owner] - row_prices[owner] - column_prices[:columns]
            better = (reduced < slack) & ~visited[:columns]
            slack[better], previous[better] = reduced[better], column
            column = int(slack.argmin())
            step = slack[column]
            row_prices[owners[visited]] += step
            column_prices[visited] -= step
            slack -= step
        while column != columns:
            owners[column], column = owners[previous[column]], int(previous[column])
    return [(row, column) for column, row in enumerate(owners[:columns].tolist()) if row >= 0]
