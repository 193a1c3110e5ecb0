"""Ground truth or results as the objects in each frame, for MOTChallenge's measures."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from keepsight.formats.rows import BoxRows, Flags, naming, read_rows
from keepsight.geometry import Box


class TrueObject(NamedTuple):
    id: str
    box: Box
    label: str
    counted: bool


def read_true_objects(path: Path, frames: int) -> list[list[TrueObject]]:
    """The objects in each of the video's frames, including those marked as not to be scored."""
    rows = read_rows(path, mot=True)
    with naming(path):
        labels, counted = rows.names("label"), rows.counted.tolist()
        return [
            [TrueObject(name, box, labels[at], counted[at]) for name, (at, box) in frame.items()]
            for frame in _by_frame(rows, rows.boxed, frames)
        ]


def read_tracks(path: Path, frames: int) -> list[dict[str, Box]]:
    """A tracker's boxes in each of the video's frames, by id."""
    rows = read_rows(path, mot=True)
    with naming(path):
        return [
            {name: box for name, (_, box) in frame.items()}
            for frame in _by_frame(rows, rows.tracking, frames)
        ]


def _by_frame(rows: BoxRows, kept: Flags, frames: int) -> list[dict[str, tuple[int, Box]]]:
    """In each frame, the index and the box of each id's row."""
    by_frame: list[dict[str, tuple[int, Box]]] = [{} for _ in range(frames)]
    if not rows.rows:
        return by_frame
    numbers, names = rows.frame_numbers(), rows.ids()
    first = rows.first_number(numbers, frames)
    seqs = rows.seqs(np.arange(len(numbers)), numbers, first, frames).tolist()
    boxes = (rows.pixel_boxes() - rows.pixel_shift(first or 0)).tolist()
    for index in np.flatnonzero(kept).tolist():
        name, frame, line = names[index], by_frame[seqs[index]], rows.rows[index].line
        if not name:
            raise ValueError(f"line {line} has no id; give each object one, in a column called id")
        if name in frame:
            raise ValueError(f"line {line} has the id {name} for the second time in its frame")
        frame[name] = index, Box(*boxes[index])
    return by_frame
