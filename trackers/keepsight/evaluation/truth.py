"""Files of boxes, ground truth or results, as benchmarks publish them and as people save them."""

import csv
import itertools
import re
import reprlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepsight.errors import KeepsightError
from keepsight.evaluation.rows import ABSENT, Record, read_records
from keepsight.media.images.folders import order_frames

Boxes = NDArray[np.float64]
"""N×4: x, y, width and height in each frame. NaN where the frame has no annotation."""


class Trajectory(NamedTuple):
    """One target's box in each frame, and whether the file says that it is being tracked there."""

    boxes: Boxes
    tracking: NDArray[np.bool_]


def read_truth(path: Path, frames: int | None = None) -> dict[str, Boxes]:
    """Each target's zero-based boxes, by its id in the file, or by "" if the file has no ids.

    A file named as OTB's are, `groundtruth_rect*`, is one-based.
    """
    origin = 1 if path.name.lower().startswith("groundtruth_rect") else 0
    trajectories = read_trajectories(path, frames, gaps=False)
    return {name: each.boxes - (origin, origin, 0, 0) for name, each in trajectories.items()}


def read_trajectories(path: Path, frames: int | None, *, gaps: bool) -> dict[str, Trajectory]:
    """Each target's rows, in the order of their frames.

    Args:
        frames: The video's length, which places numbered rows that do not cover it.
        gaps: Whether a file without ids may leave frames out. One with ids always may.
    """
    try:
        records = read_records(path.read_text("utf-8-sig", errors="replace"))
        column = _ordering_column(records)
        if column:
            records = [record for record in records if record.fields]  # empty rows hold no place
        targets = _by_target(records, column)
        if column not in ("seq", "frame"):
            return {name: _trajectory(_sorted(own, column)) for name, own in targets.items()}
        origin = _first_number(records, column, frames)
        return {
            name: _trajectory(_placed(own, column, origin, frames if gaps or name else None))
            for name, own in targets.items()
        }
    except (ValueError, csv.Error) as error:
        raise KeepsightError(f"{path}: {error}") from None


def _ordering_column(records: list[Record]) -> str | None:
    """The column that says which frame a row is for. One called `frame` may hold a file's name."""
    filled = [record.fields for record in records if record.fields]
    for column in ("seq", "frame", "time", "file"):
        values = {fields.get(column) or "" for fields in filled}
        if values <= {""} or (len(values) == 1 and column in ("time", "file")):
            continue
        if column == "time" and not all(re.fullmatch(r"-?\d+([.,]\d+)?", each) for each in values):
            continue
        if column == "frame" and all(re.search(r"[^\W\d]", each) for each in values):
            for fields in filled:
                fields["file"] = fields.pop("frame")
            return "file"
        return column
    return None


def _by_target(records: list[Record], column: str | None) -> dict[str, list[Record]]:
    targets = defaultdict(list)
    for record in records:
        targets[record.fields.get("id", "")].append(record)
    frames = {record.fields.get(column or "id") for record in records}
    if len(targets) == len(frames) == len(records) > 1:  # the ids only number the rows
        return {"": records}
    if "" in targets and len(targets) > 1:
        raise ValueError(f"line {targets[''][0].line} has no id")
    return targets


def _sorted(records: list[Record], column: str | None) -> list[Record]:
    if column is None:
        return records
    texts = [record.fields.get(column, "") for record in records]
    if column == "time":
        keys = [float(text.replace(",", ".")) for text in texts]
    elif column == "file":
        files, _ = order_frames([Path(text) for text in texts])
        ranks = {path: rank for rank, path in enumerate(files)}
        keys = [ranks[Path(text)] for text in texts]
    else:
        keys = [_frame_number(record, column) for record in records]
    ordered = sorted(zip(keys, records, strict=True), key=lambda pair: pair[0])
    for (key, record), (next_key, again) in itertools.pairwise(ordered):
        if key == next_key:
            raise ValueError(
                f"lines {record.line} and {again.line} are for the same frame; "
                "give each target a file of its own, or a value in a column called id"
            )
    return [record for _, record in ordered]


def _frame_number(record: Record, column: str) -> int:
    text = record.fields.get(column, "")
    if not (number := re.fullmatch(r"(-?\d{1,15})([.,]0*)?", text)):
        raise ValueError(f"line {record.line} has {reprlib.repr(text)} for its frame's number")
    return int(number[1])


def _first_number(records: list[Record], column: str, frames: int | None) -> int | None:
    """What the file calls the video's first frame, if that can be told."""
    numbers = [_frame_number(record, column) for record in records]
    if column == "seq" or 0 in numbers:
        return 0
    return 1 if max(numbers) == frames else None


def _placed(
    records: list[Record], column: str, origin: int | None, frames: int | None
) -> list[Record | None]:
    """A row for each frame. Without `frames`, the rows must leave none out."""
    ordered = _sorted(records, column)
    numbers = [_frame_number(record, column) for record in ordered]
    steps = np.diff(numbers)
    even = len(set(steps)) <= 1
    if frames is None and not even:
        raise ValueError(
            f"frame {numbers[np.argmax(steps > steps.min())] + steps.min()} has no row; "
            "give one for each frame, with NaN or zeros where the target is absent"
        )
    if frames is None or (even and len(ordered) == frames):
        return list(ordered)
    if origin is None:
        raise ValueError(
            "the frames could be counted from 0 or from 1; count from 0, and call the column seq"
        )
    placed: list[Record | None] = [None] * frames
    for number, record in zip(numbers, ordered, strict=True):
        if not 0 <= number - origin < frames:
            raise ValueError(f"line {record.line} is for a frame outside the video's {frames}")
        placed[number - origin] = record
    return placed


def _trajectory(records: list[Record] | list[Record | None]) -> Trajectory:
    boxes = [record.box if record else ABSENT for record in records]
    tracking = [bool(record and record.tracking) for record in records]
    return Trajectory(np.array(boxes, np.float64).reshape(-1, 4), np.array(tracking, bool))
