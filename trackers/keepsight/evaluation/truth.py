"""Ground-truth files, as benchmarks publish them and as people save them."""

import csv
import math
import re
import reprlib
from collections import deque
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keepsight.errors import KeepsightError

Boxes = NDArray[np.float64]
"""N×4: x, y, width and height in each frame. NaN where the frame has no annotation."""

_ABSENT = [math.nan] * 4
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "null", "none"}
_COMMENT_OR_BRACKET = re.compile(r"(^| )#(?!N/A|\S+[!?]).*|[][()]")  # `#REF!` is no comment
_COLUMNS = {
    "x": {"x", "left", "x1", "xmin", "xtl"},
    "y": {"y", "top", "y1", "ymin", "ytl"},
    "width": {"w", "width"},
    "height": {"h", "height"},
    "right": {"right", "x2", "xmax", "xbr"},
    "bottom": {"bottom", "y2", "ymax", "ybr"},
}
_SIZES = [("width", "height"), ("right", "bottom")]


def read_truth(path: Path) -> Boxes:
    """Zero-based boxes, one a row. A file named as OTB's are, `groundtruth_rect*`, is one-based."""
    text = path.read_text("utf-8-sig", errors="replace")
    try:
        boxes = _parse(text)
    except (ValueError, csv.Error) as error:
        raise KeepsightError(f"{path}: {error}") from None
    if path.name.lower().startswith("groundtruth_rect"):
        boxes[:, :2] -= 1
    return boxes


def _parse(text: str) -> Boxes:
    if "\0" in text:
        raise ValueError("this is not UTF-8 text (UTF-16, perhaps); save it as UTF-8")
    lines = {
        number: line
        for number, whole in enumerate(text.splitlines(), 1)
        if (line := _COMMENT_OR_BRACKET.sub("", whole)).strip()
    }
    rows = deque((number, _fields(line)) for number, line in lines.items())
    while rows and not any(rows[-1][1]):  # a spreadsheet's empty rows
        rows.pop()
    columns: dict[str, int] = {}
    while rows and _is_heading(rows[0][1], after_header=bool(columns)):
        columns = _named_columns(rows.popleft()[1]) or columns
    if lines and not rows:
        raise ValueError("no line is a box; write x, y, width, height on a line for each frame")
    _check_commas([field for _, fields in rows for field in fields])
    boxes = []
    for number, fields in rows:
        try:
            boxes.append(_box(fields, columns))
        except ValueError as error:
            raise ValueError(f"line {number}, {reprlib.repr(lines[number])}, {error}") from None
    return np.array(boxes, np.float64).reshape(-1, 4)


def _fields(line: str) -> list[str]:
    marks = [mark for mark in ";\t," if mark in line.strip()]
    if not marks or re.fullmatch(r" *(-?[\d.]+(,\d+)?( +|$)){4,}", line):
        return line.replace('"', "").lower().split()
    (fields,) = csv.reader([line.lower()], delimiter=marks[0], skipinitialspace=True)
    return [field.strip(" \t,") for field in fields]


def _check_commas(fields: list[str]) -> None:
    """A comma left inside a number is a decimal comma, unless it might be something else."""
    numbers = [field for field in fields if re.fullmatch(r"-?\d[\d.,]*", field)]
    commas = [number for number in numbers if "," in number]
    if commas and (
        len(commas) == len(numbers)  # corners, as x,y;x,y;x,y;x,y
        or any("." in number for number in numbers)
        or all(re.fullmatch(r"-?[1-9],\d{3}", number) for number in commas)
    ):
        raise ValueError(
            f"the comma in {commas[0]!r} could mark decimals, thousands or two numbers; "
            "use decimal points, one kind of separator, and no thousands separator"
        )


def _is_heading(fields: list[str], *, after_header: bool) -> bool:
    """A title or header is mostly words; a box, even a mistyped one, is mostly numbers."""
    words = " ".join(fields).split()
    numbers = sum(bool(re.fullmatch(r"nan|[-+.,\de]*\d\.?", word)) for word in words)
    return numbers == 0 if after_header else 2 * numbers <= len(words)


def _named_columns(header: list[str]) -> dict[str, int]:
    """Where a header puts the box, if it names one. Four corners are read by position."""
    names = [re.sub(r"^b?box|px$|[\W_]", "", field) for field in header]
    columns = {
        column: index
        for index, name in enumerate(names)
        for column, spellings in _COLUMNS.items()
        if name in spellings
    }
    if len(columns) < 3 or "x3" in names:
        return {}
    if not any({"x", "y", *size} <= columns.keys() for size in _SIZES):
        raise ValueError(
            f"the header names only {', '.join(columns)}; a box needs x, y, width and height"
        )
    return columns


def _box(fields: list[str], columns: dict[str, int]) -> list[float]:
    if all(field in _NO_VALUE or field in ("nan", "0") for field in fields):
        return _ABSENT
    if columns:
        if len(fields) <= max(columns.values()):
            raise ValueError("has fewer values than the header")
        named = {column: _number(fields[index]) for column, index in columns.items()}
        x, y = named["x"], named["y"]
        width = named["width"] if "width" in named else named["right"] - x
        height = named["height"] if "height" in named else named["bottom"] - y
    else:
        values = [_number(word) for word in " ".join(fields).split()]
        if len(values) == 4:
            x, y, width, height = values
        elif len(values) == 8:
            corners = np.reshape(values, (4, 2))
            (x, y), (width, height) = corners.min(axis=0), np.ptp(corners, axis=0)
        else:
            raise ValueError(
                f"has {len(values)} values, not 4 (x, y, width, height) or 8 (corners); "
                "if there are other columns, name them all in a header"
            )
    box = [x, y, width, height]
    if (width < 0 or height < 0) and box != [-1] * 4:  # which some datasets write for "absent"
        raise ValueError("has a negative size; write x, y, width, height")
    return box if width > 0 and height > 0 and all(map(math.isfinite, box)) else _ABSENT


def _number(field: str) -> float:
    try:
        return math.nan if field in _NO_VALUE else float(field.replace(",", "."))
    except ValueError:
        raise ValueError(f"has {reprlib.repr(field)} where a number belongs") from None
