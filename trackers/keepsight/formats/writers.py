"""Results as CSV, or as OTB's or MOTChallenge's text, written a frame at a time."""

import csv
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TextIO

from keepsight.geometry import Box
from keepsight.result import Status

_CSV_HEADER = ["seq", "id", "x", "y", "width", "height", "angle", "confidence", "status", "time"]
_FORMULA_STARTS = ("=", "+", "-", "@")


class Target(Protocol):
    id: str
    box: Box
    angle: float
    confidence: float
    status: Status


Writer = Callable[[int, float | None, Sequence[Target]], None]
"""Takes a frame's number, its time in seconds, and its targets. Frames come in order."""


def csv_writer(file: TextIO) -> Writer:
    rows = csv.writer(file, lineterminator="\n")
    rows.writerow(_CSV_HEADER)

    def write(seq: int, time: float | None, targets: Sequence[Target]) -> None:
        seconds = "" if time is None else f"{time:.6f}"
        for target in targets:
            # A spreadsheet would run such a name as a formula.
            name = f"'{target.id}" if target.id.startswith(_FORMULA_STARTS) else target.id
            numbers = (f"{number:.3f}" for number in (*target.box, target.angle, target.confidence))
            rows.writerow([seq, name, *numbers, target.status, seconds])

    return write


def otb_writer(files: Mapping[str, TextIO]) -> Writer:
    """A file for each id. Row n is frame n, so a frame without a box gets a row of NaN."""
    absent, rows = "NaN,NaN,NaN,NaN\n", 0

    def write(seq: int, _: float | None, targets: Sequence[Target]) -> None:
        nonlocal rows
        lines = {target.id: f"{_one_based(target.box, 3)}\n" for target in targets}
        for name, file in files.items():
            file.write(absent * (seq - rows) + lines.get(name, absent))
        rows = seq + 1

    return write


def mot_writer(file: TextIO) -> Writer:
    """MOTChallenge's ids are numbers, so targets are counted from 1 as they appear."""
    numbers: dict[str, int] = {}
    unused = itertools.count(1)

    def write(seq: int, _: float | None, targets: Sequence[Target]) -> None:
        nonlocal numbers
        numbers = {each.id: numbers.get(each.id) or next(unused) for each in targets}
        for each in targets:
            if each.status is Status.TRACKING:
                box = _one_based(each.box, 2)
                file.write(f"{seq + 1},{numbers[each.id]},{box},{each.confidence:.3f},-1,-1,-1\n")

    return write


def _one_based(box: Box, decimals: int) -> str:
    return ",".join(f"{value:.{decimals}f}" for value in (box.x + 1, box.y + 1, *box[2:]))
