"""MOTChallenge's files and folders. Their frames and pixels count from 1, and ours from 0."""

import csv
import math
import reprlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from keepsight import Box, Detections, KeepsightError, MultiTracker, Status
from keepsight.association.assignment import assign
from keepsight.evaluation.identities import (
    MATCH,
    Boxes,
    IdentityScores,
    box_overlaps,
    score_identities,
)
from keepsight.evaluation.table import read_table
from keepsight.media.sources import Frame, Source, open_source

_DISTRACTORS = {2, 7, 8, 12}  # classes: on a vehicle, static, distractor and reflection


class _Row(NamedTuple):
    id: int
    box: Box
    score: float
    """In ground truth, 0 for an object that does not count."""
    kind: int
    """Its class, in ground truth since MOT16."""


@dataclass(frozen=True)
class MotSequence:
    name: str
    source: Source
    truth: list[Boxes]
    detections: dict[int, Detections]
    _rows: Mapping[int, list[_Row]]

    @classmethod
    def load(cls, folder: Path, name: str) -> Self:
        source, path = open_source(folder), _file(folder, "gt")
        rows, frames = _read(path), source.count() or 0
        _check_length(path, rows, frames)
        truth = [_boxes(path, (row for row in rows[seq] if row.score)) for seq in range(frames)]
        detections = read_detections(_file(folder, "det"))
        _check_length(_file(folder, "det"), detections, frames)
        return cls(name, source, truth, detections, rows)

    def read_results(self, path: Path) -> list[Boxes]:
        """From a file, or from the one with this sequence's name in a folder."""
        path = path / f"{Path(self.name).name}.txt" if path.is_dir() else path
        _check_length(path, rows := _read(path), len(self.truth))
        return [_boxes(path, rows[seq]) for seq in range(len(self.truth))]

    def score(self, results: Sequence[Boxes]) -> IdentityScores:
        """A box on a distractor, such as a reflection, counts neither way."""
        counted = []
        for seq, boxes in enumerate(results):
            rows, names = self._rows[seq], list(boxes)
            if any(row.kind in _DISTRACTORS for row in rows):
                ious = box_overlaps([row.box for row in rows], list(boxes.values()))
                pairs = assign(ious * (ious >= MATCH))
                excused = {names[j] for i, j in pairs if rows[i].kind in _DISTRACTORS}
                boxes = {name: box for name, box in boxes.items() if name not in excused}
            counted.append(boxes)
        return score_identities(self.truth, counted)


def is_mot_folder(folder: Path) -> bool:
    return _file(folder, "gt").is_file() and _file(folder, "det").is_file()


def read_detections(path: Path) -> dict[int, Detections]:
    """By frame number, for the frames that have rows. A score of −1 throughout means none."""
    rows, detections = _read(path), {}
    scored = any(row.score != -1 for each in rows.values() for row in each)
    for seq, each in sorted(rows.items()):
        try:
            scores = [row.score for row in each] if scored else None
            detections[seq] = Detections([row.box for row in each], scores)
        except KeepsightError as error:
            raise KeepsightError(f"{path}, frame {seq + 1}: {error}") from None
    return detections


def follow(
    tracker: MultiTracker, frames: Iterable[Frame], detections: Mapping[int, Detections]
) -> Iterator[Boxes]:
    """The boxes that are `tracking` in each frame, given the detections that come with some."""
    for seq, frame in enumerate(frames):
        targets = tracker.update(frame, detections=detections.get(seq))
        yield {each.id: each.box for each in targets if each.status is Status.TRACKING}


def _file(folder: Path, kind: str) -> Path:
    nested = folder / kind / f"{kind}.txt"
    return nested if nested.is_file() else folder / f"{kind}.txt"


def _read(path: Path) -> defaultdict[int, list[_Row]]:
    try:
        columns, table = read_table(path.read_text("utf-8-sig", errors="replace"))
    except (ValueError, csv.Error) as error:
        raise KeepsightError(f"cannot read {path}: {error}") from None
    if columns and (columns.box != [2, 3, 4, 5] or columns.to_box([1, 2, 7, 9])[2:] != [7, 9]):
        raise KeepsightError(f"{path} must have the columns frame, id, x, y, width, height, score")
    rows = defaultdict(list)
    for line, cells in table:
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            continue
        try:
            values = [float(cell.replace(",", ".")) for cell in cells]
            frame, name, x, y, width, height, score = [*values, -1][:7]
            sound = all(map(math.isfinite, values)) and min(width, height) >= 0 and len(values) < 11
        except ValueError:
            sound = False
        if not sound:
            raise KeepsightError(
                f"{path}, line {line}: {reprlib.repr(','.join(cells))} is not MOTChallenge's "
                "frame, id, x, y, width, height, score"
            )
        if frame < 1 or not frame.is_integer():
            raise KeepsightError(f"{path}, line {line}: frames count from 1, so not {frame:g}")
        kind = int(values[7]) if len(values) == 9 else 1
        rows[int(frame) - 1].append(_Row(int(name), Box(x - 1, y - 1, width, height), score, kind))
    sides = [side for each in rows.values() for row in each for side in row.box[2:]]
    if sides and 0 < max(sides) <= 1:
        raise KeepsightError(f"{path} has boxes that are fractions of the frame; give pixels")
    return rows


def _boxes(path: Path, rows: Iterable[_Row]) -> Boxes:
    boxes: dict[Hashable, Box] = {}
    for row in rows:
        if boxes.setdefault(row.id, row.box) is not row.box:
            raise KeepsightError(f"{path} has the id {row.id} twice in one frame")
    return boxes


def _check_length(path: Path, frames: Iterable[int], count: int) -> None:
    if (last := max(frames, default=-1)) >= count:
        raise KeepsightError(f"{path} has rows for frame {last + 1}, but there are {count} frames")
