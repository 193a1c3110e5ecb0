"""Ground truth or results as each target's box in every frame, for one-pass evaluation."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight.formats.columns import Boxes
from keepsight.formats.rows import BoxRows, Flags, Indices, naming, read_rows
from keepsight.media.images.folders import order_frames

_NO_ROW = -1


class Trajectory(NamedTuple):
    """One target's box in each frame, and whether the file says that it is being tracked there."""

    boxes: Boxes
    tracking: Flags


def read_truth(path: Path, frames: int | None = None) -> dict[str, Boxes]:
    """Each target's zero-based boxes, by its id in the file, or by "" if the file has no ids.

    `frames` is the video's length. A file named as OTB's are, `groundtruth_rect*`, is one-based.
    """
    rows = read_rows(path)
    if path.name.lower() == "gt.txt":
        rows = rows.expecting_mot()
    with naming(path):
        boxes = np.where(rows.counted[:, None], _zero_based(rows), np.nan)
        if path.name.lower().startswith("groundtruth_rect") and not rows.mot:
            boxes[:, :2] -= 1
        targets = _rows_by_target(rows, frames, gaps=False)
        return {name: _take(boxes, own, np.nan) for name, own in targets.items()}


def read_trajectories(path: Path, frames: int) -> list[Trajectory]:
    """Each target in a tracker's results. Rows with frame numbers may leave frames out."""
    rows = read_rows(path)
    with naming(path):
        boxes, tracking = _zero_based(rows), rows.tracking
        return [
            Trajectory(_take(boxes, own, np.nan), _take(tracking, own, False))
            for own in _rows_by_target(rows, frames, gaps=True).values()
        ]


def _zero_based(rows: BoxRows) -> Boxes:
    first = rows.first_number(rows.frame_numbers(), None) if rows.mot else None
    return rows.pixel_boxes() - rows.pixel_shift(first or 0)


def _take(values: NDArray[Any], rows: Indices, missing: object) -> NDArray[Any]:
    taken = values[rows]
    taken[rows == _NO_ROW] = missing
    return taken


def _rows_by_target(rows: BoxRows, frames: int | None, *, gaps: bool) -> dict[str, Indices]:
    """For each target, the index of its row in each frame, or `_NO_ROW`.

    Args:
        gaps: Whether a file without ids may leave frames out. One with ids always may.
    """
    keys = _frame_keys(rows)
    targets = {name: _sorted(rows, own, keys) for name, own in _grouped(rows, keys).items()}
    if rows.order not in ("seq", "frame"):
        return targets
    first = rows.first_number(keys, frames)
    return {
        name: _placed(rows, own, keys[own], first, frames if gaps or name else None)
        for name, own in targets.items()
    }


def _frame_keys(rows: BoxRows) -> NDArray[Any]:
    """A number for each row, which rises with the row's frame."""
    if rows.order is None:
        return np.arange(len(rows.rows))
    if rows.order == "time":
        return rows.numbers("time")
    if rows.order == "file":
        files = [Path(text) for text in rows.texts("file")]
        ranks = {file: rank for rank, file in enumerate(order_frames(files)[0])}
        return np.array([ranks[file] for file in files])
    return rows.frame_numbers()


def _grouped(rows: BoxRows, keys: NDArray[Any]) -> dict[str, list[int]]:
    targets = defaultdict(list)
    for index, name in enumerate(rows.ids()):
        targets[name].append(index)
    if len(targets) == len(np.unique(keys)) == len(keys) > 1:  # the ids only number the rows
        return {"": list(range(len(keys)))}
    if "" in targets and len(targets) > 1:
        raise ValueError(f"line {rows.rows[targets[''][0]].line} has no id")
    return targets


def _sorted(rows: BoxRows, own: list[int], keys: NDArray[Any]) -> Indices:
    ordered = np.array(own)[np.argsort(keys[own], kind="stable")]
    for place in np.flatnonzero(np.diff(keys[ordered]) == 0):
        line, again = (rows.rows[index].line for index in ordered[place : place + 2])
        raise ValueError(
            f"lines {line} and {again} are for the same frame; "
            "give each target a file of its own, or a value in a column called id"
        )
    return ordered


def _placed(
    rows: BoxRows, own: Indices, numbers: Indices, first: int | None, frames: int | None
) -> Indices:
    """Put a target's sorted rows at their frames. Without `frames`, they must leave none out."""
    steps = np.diff(numbers)
    even = len(np.unique(steps)) <= 1
    if frames is None and not even:
        raise ValueError(
            f"frame {numbers[np.argmax(steps > steps.min())] + steps.min()} has no row; "
            "give one for each frame, with NaN or zeros where the target is absent"
        )
    if frames is None or (even and len(own) == frames):
        return own
    placed = np.full(frames, _NO_ROW)
    placed[rows.seqs(own, numbers, first, frames)] = own
    return placed
