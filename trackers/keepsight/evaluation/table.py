"""A text file of boxes as rows of cells, with the columns that its header names."""

import csv
import re
import reprlib
from collections.abc import Iterator
from typing import NamedTuple

from keepsight.evaluation.columns import Columns, box_names, read_header

_MARKS = ";\t,|"
_COMMENT = re.compile(r"""\s*"?(#(?!N/A|\S+[!?])|%)""")  # `#REF!` is a spreadsheet's error
_NUMBER = re.compile(r"nan|m?[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_UNITS = {"", "px", "pixel", "pixels"}


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(text: str) -> tuple[Columns | None, list[Row]]:
    """The header's columns, if there is a header, and the rows. Raises ValueError or csv.Error."""
    if "\0" in text:
        raise ValueError("this is not UTF-8 text (UTF-16, perhaps); save it as UTF-8")
    lines = text.splitlines()
    start = next((index for index, line in enumerate(lines) if _is_data(line)), len(lines))
    for index, line in enumerate(lines[:start]):
        mark, cells = _split_heading(line)
        columns = read_header(cells)
        # A comment is a header only if it fits the rows, as one written by NumPy does.
        if columns and (not _COMMENT.match(line) or _width(lines[start:]) == len(cells)):
            return columns, _trimmed(list(_csv_rows(lines, index + 1, mark, columns)))
    for line in lines[:start]:
        _check_is_title(line, _width(lines[start:]))
    rows = [
        Row(number, _split_numbers(line))
        for number, line in enumerate(lines[start:], start + 1)
        if _has_content(line)
    ]
    if not rows and any(_has_content(line) for line in lines):
        raise ValueError("no line is a box; write x, y, width, height on a line for each frame")
    empty = [Row(0, [""])] * _count_empty_before(lines, start)
    return None, _trimmed(empty + rows)


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line)


def _is_data(line: str) -> bool:
    """A title or header is mostly words; a box, even a mistyped one, is mostly numbers."""
    words = re.findall(r"""[^][\s,;|()"']+""", line.partition(" #")[0])
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return not _COMMENT.match(line) and (numbers >= 4 or 2 * numbers > len(words))


def _count_empty_before(lines: list[str], start: int) -> int:
    """Rows of empty cells that open a file are frames without a target. After a title, padding."""
    opening = [line for line in lines[:start] if _has_content(line)]
    empty = all(re.fullmatch(r"([\s,;\"-]|#?n/?a|null|none)+", each.lower()) for each in opening)
    return len(opening) if empty else 0


def _width(lines: list[str]) -> int:
    return len(_split_numbers(lines[0])) if lines else 0


def _split_heading(line: str) -> tuple[str, list[str]]:
    if _COMMENT.match(line):
        line = line.strip().lstrip("#%").rpartition(":")[2]
    splits = [(mark, _split(line, mark)) for mark in _MARKS]
    mark, cells = max(splits, key=lambda split: len(split[1]))
    return (mark, cells) if len(cells) > 1 else (" ", _split(line.strip(), " "))


def _split(line: str, mark: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _check_is_title(line: str, width: int) -> None:
    """Refuse what looks like a header, as the order of its columns must not be guessed."""
    mark, cells = _split_heading(line)
    count, known = sum(map(bool, cells)), box_names(cells)
    if _COMMENT.match(line):
        is_header = count == width and len(known) > 1
    else:
        is_header = len(known) > 1 or (count == width > 0 if mark == " " else count >= 4)
    if is_header and not _count_empty_before([line], 1):
        found = f"names only {', '.join(known)}" if known else "names no box"
        raise ValueError(
            f"the header {reprlib.repr(line)} {found}; call the columns x, y, width, height, or "
            "xmin, ymin, xmax, ymax, or x_center, y_center, width, height"
        )


def _csv_rows(lines: list[str], start: int, mark: str, columns: Columns) -> Iterator[Row]:
    kept = [
        (number, line.strip() if mark == " " else line)
        for number, line in enumerate(lines[start:], start + 1)
        if _has_content(line)
    ]
    reader = csv.reader((f"{line}\n" for _, line in kept), delimiter=mark, skipinitialspace=True)
    first = True
    for cells in reader:
        number, line = kept[reader.line_num - 1]
        if len(cells) == 1:  # separated otherwise than the header
            cells = _split_numbers(line)
        cells = _without_comment([cell.strip().strip("[](),") for cell in cells])
        in_box = {cells[place].lower() for place in columns.box if place < len(cells)}
        if not (first and any(in_box) and in_box <= _UNITS):
            yield Row(number, cells)
        first = False


def _without_comment(cells: list[str]) -> list[str]:
    for place, cell in enumerate(cells):
        value, mark, _ = cell.partition(" #")
        if mark and _NUMBER.fullmatch(value.strip()):
            return [*cells[:place], value.strip()]
    return cells


def _split_numbers(line: str) -> list[str]:
    """Benchmarks mix commas, tabs and spaces, even within a file, so each line is its own case."""
    line = re.sub(r"[][()]", "", re.sub(r" #(?!N/A|\S+[!?]).*", "", line)).strip()
    marks = [mark for mark in _MARKS if mark in line]
    if not marks or re.fullmatch(r"(-?[\d.]+(,\d+)?( +|$)){4,}", line):
        return line.replace('"', "").split()
    return [word for cell in _split(line, marks[0]) for word in cell.strip(",").split() or [""]]


def _trimmed(rows: list[Row]) -> list[Row]:
    while rows and not any(rows[-1].cells):  # a spreadsheet's empty rows
        rows.pop()
    return rows
