"""A text file of boxes as rows of cells, with the columns that its header names."""

import csv
import re
import reprlib
from collections.abc import Iterator
from typing import NamedTuple

from keepsight.formats.columns import Columns, box_names, count_known, read_header

_SEPARATORS = ";\t,|"
_COMMENT = re.compile(r"""\s*"?(#(?!N/A|\S+[!?])|%|```)""")  # `#REF!` is a spreadsheet's error
_NUMBER = re.compile(r"nan|m?[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_PLAIN_ROW = re.compile(r"[-+.,\de]+")
_LABEL_AFTER_SCORE = re.compile(r"((?:[-+.\de]+ +){7})([^\W\d]+(?: [^\W\d]+)+)")  # `traffic light`
_UNITS = {"", "px", "pixel", "pixels"}
_WHOLE_BOX = re.compile(r"b?box|xyxy|xywh", re.IGNORECASE)  # the name of a column of lists
_KEYED_CORNER = re.compile(r"""['"]([xy][1-4])['"]+: *([^,}]*)""")


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(text: str) -> tuple[Columns | None, list[Row]]:
    """The header's columns, if there is a header, and the rows. Raises ValueError or csv.Error."""
    if re.match(r'[\s[]*\{\s*"', text):
        raise ValueError("this is JSON; give a table, such as CSV, with a row for each box")
    lines = text.split("\n")
    start = next((index for index, line in enumerate(lines) if _is_data(line)), len(lines))
    first_row = lines[start] if start < len(lines) else ""
    width = len(_split_numbers(first_row))
    for index, line in enumerate(lines[:start]):
        separator, heading = _split_heading(line)
        # Ultralytics keeps a box in one cell, as {'x1': 10, 'y1': 20, …}.
        keys = [key for key, _ in _KEYED_CORNER.findall(first_row)] if "box" in heading else []
        columns = read_header(heading + keys)
        # A comment is a header only if it fits the rows, as one written by NumPy does.
        if columns and (not _COMMENT.match(line) or width == len(heading)):
            rows = [row for row in _csv_rows(lines, index + 1, separator) if row.cells != heading]
            if keys:
                rows = [_with_corners(row, heading.index("box")) for row in rows]
            return columns, _trimmed(_without_units(rows, columns))
    for line in lines[:start]:
        _check_is_title(line, width)
    rows = [
        Row(number, _split_numbers(line))
        for number, line in enumerate(lines[start:], start + 1)
        if _has_content(line)
    ]
    if not rows and any(_has_content(line) for line in lines):
        raise ValueError("no line is a box; a box is four numbers, such as x, y, width, height")
    empty = [Row(0, [""])] * _count_empty_rows(lines[:start])
    return None, _trimmed(empty + _without_numbering(rows))


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line)


def _is_data(line: str) -> bool:
    """A title or header is mostly words; a box, even a mistyped one, is mostly numbers."""
    words = re.findall(r"""[^][\s,;|(){}"']+""", line.partition(" #")[0])
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return not _COMMENT.match(line) and (numbers >= 4 or 2 * numbers > len(words))


def _count_empty_rows(opening: list[str]) -> int:
    """Rows of empty cells before the first box stand for frames without the target.

    If there is a title among them, they only pad it, and none counts.
    """
    rows = [line for line in opening if _has_content(line)]
    empty = all(re.fullmatch(r"([\s,;\"-]|#?n/?a|null|none)+", each.lower()) for each in rows)
    return len(rows) if empty else 0


def _split_heading(line: str) -> tuple[str, list[str]]:
    """The separator that gives the most cells, and those cells."""
    if _COMMENT.match(line):
        line = line.strip().lstrip("#%").rpartition(":")[2]
    splits = [(separator, _split(line, separator)) for separator in _SEPARATORS]
    separator, cells = max(splits, key=lambda split: len(split[1]))
    return (separator, cells) if len(cells) > 1 else (" ", _split(line.strip(), " "))


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _check_is_title(line: str, width: int) -> None:
    """Refuse what looks like a header, as the order of its columns must not be guessed."""
    separator, cells = _split_heading(line)
    count, known = sum(map(bool, cells)), box_names(cells)
    if _COMMENT.match(line):
        is_header = count == width and len(known) > 1
    elif separator == " ":
        is_header = len(known) > 1 or count == width > 0
    else:
        is_header = count_known(cells) > 1 or count >= 4 or any(map(_WHOLE_BOX.fullmatch, cells))
    if is_header and not _count_empty_rows([line]):
        found = f"names only {', '.join(known)}" if known else "names no box"
        raise ValueError(
            f"the header {reprlib.repr(line)} {found}; give the box four columns, called "
            "x, y, width, height, or xmin, ymin, xmax, ymax, or x_center, y_center, width, height"
        )


def _csv_rows(lines: list[str], start: int, separator: str) -> Iterator[Row]:
    kept = [index for index in range(start, len(lines)) if _has_content(lines[index])]
    texts = (f"{lines[index].strip() if separator == ' ' else lines[index]}\n" for index in kept)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        index = kept[reader.line_num - 1]
        if len(cells) == 1:  # the row has another separator than the header
            cells = _split_numbers(lines[index])
        cells = [cell.strip() for cell in cells]
        yield Row(index + 1, _without_comment(cells) if " #" in lines[index] else cells)


def _without_comment(cells: list[str]) -> list[str]:
    """A `#` starts a comment only after a number, since a label may hold one."""
    for place, cell in enumerate(cells):
        value, mark, _ = cell.partition(" #")
        if mark and _NUMBER.fullmatch(value.strip()):
            return [*cells[:place], value.strip()]
    return cells


def _with_corners(row: Row, place: int) -> Row:
    corners = _KEYED_CORNER.findall("".join(row.cells[place : place + 1]))
    return Row(row.line, row.cells + [value for _, value in corners])


def _without_units(rows: list[Row], columns: Columns) -> list[Row]:
    """A spreadsheet may have a row of units under its header."""
    cells = rows[0].cells if rows else []
    in_box = {cells[place].lower().strip("[]()") for place in columns.box if place < len(cells)}
    return rows[1:] if any(in_box) and in_box <= _UNITS else rows


def _without_numbering(rows: list[Row]) -> list[Row]:
    """pandas heads unnamed columns 0, 1, 2…, and leaves the cell above its index column empty."""
    first = rows[0].cells if rows else []
    index = int(first[:1] == [""])
    if len(first) < 4 or first[index:] != [str(n) for n in range(len(first) - index)]:
        return rows
    return [Row(line, cells[index:]) for line, cells in rows[1:]]


def _split_numbers(line: str) -> list[str]:
    """Benchmarks mix commas, tabs and spaces, even within a file, so each line is its own case."""
    if _PLAIN_ROW.fullmatch(line):
        return line.split(",")
    line = re.sub(r"[][()]", "", re.sub(r" #(?!N/A|\S+[!?]).*", "", line)).strip()
    separator = next((each for each in _SEPARATORS if each in line), None)
    if not separator or re.match(r"(-?[\d.]+(,\d+)?( +|$)){4}", line):
        labelled = _LABEL_AFTER_SCORE.fullmatch(line)
        return [*labelled[1].split(), labelled[2]] if labelled else _split(line, " ")
    cells = (cell.strip(",") for cell in _split(line, separator))
    return [word for cell in cells for word in (cell.split() if _are_numbers(cell) else [cell])]


def _are_numbers(cell: str) -> bool:
    """Whether a cell's spaces separate numbers, and not the words of a label."""
    return " " in cell and all(_NUMBER.match(word) for word in cell.split())


def _trimmed(rows: list[Row]) -> list[Row]:
    while rows and not any(rows[-1].cells):  # a spreadsheet's empty rows
        rows.pop()
    return rows
