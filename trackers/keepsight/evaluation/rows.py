"""What each row of a file of boxes says: in the header's terms, OTB's, VOT's or MOTChallenge's."""

import math
import re
import reprlib
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from keepsight.evaluation.columns import Columns, from_corners, from_polygon
from keepsight.evaluation.table import Row, read_table

ABSENT = [math.nan] * 4

_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "null", "none", "nan"}
_TRUE, _FALSE = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no"}
_NOT_TRACKING = {"occluded", "lost"}


class Record(NamedTuple):
    """A row's box, with the text of its columns `seq`, `frame`, `time`, `file` and `id`."""

    line: int
    box: list[float]
    tracking: bool
    fields: dict[str, str]


def read_records(text: str) -> list[Record]:
    """Raises ValueError or csv.Error."""
    columns, rows = read_table(text)
    read: Callable[[list[str]], tuple[list[float], dict[str, str]]]
    if columns:
        _check_commas([cell for row in rows for cell in _at(row.cells, columns.box)], pairs=False)
        read = partial(_named, columns)
    else:
        _check_commas([cell for row in rows for cell in row.cells], pairs=True)
        read = _mot if _is_mot(rows) else _unnamed
        if len(rows) > 1 and rows[0].cells == ["1"]:  # how VOT's results mark the first frame
            rows[0] = Row(rows[0].line, [""])
    records = []
    for line, cells in rows:
        try:
            box, fields = read(cells)
            box = _checked(box)
        except ValueError as error:
            raise ValueError(f"line {line}, {reprlib.repr(','.join(cells))}, {error}") from None
        tracking = box is not ABSENT and fields.get("status", "").lower() not in _NOT_TRACKING
        records.append(Record(line, box, tracking, fields))
    sides = [side for record in records if record.box is not ABSENT for side in record.box[2:]]
    if sides and max(sides) < 1:
        raise ValueError("the boxes are fractions of the frame, as YOLO writes them; give pixels")
    return records


def _at(cells: list[str], places: list[int]) -> list[str]:
    return [cells[place] for place in places if place < len(cells)]


def _named(columns: Columns, cells: list[str]) -> tuple[list[float], dict[str, str]]:
    if all(cell.lower() in _NO_VALUE for cell in cells):
        return ABSENT, {}
    if len(cells) <= max(columns.box):
        raise ValueError("has fewer values than the header")
    if any(cells[columns.length :]):
        raise ValueError("has more values than the header")
    fields = {name: cells[place] for name, place in columns.others.items() if place < len(cells)}
    if _flag(fields.get("absent", "")) is True or _flag(fields.get("present", "")) is False:
        return ABSENT, fields
    values = _box_numbers(_at(cells, columns.box))
    if set(values) == {-1} or any(map(math.isnan, values)):
        return ABSENT, fields
    return columns.to_box(values), fields


def _unnamed(cells: list[str]) -> tuple[list[float], dict[str, str]]:
    if all(cell.lower() in _NO_VALUE or cell == "0" for cell in cells):
        return ABSENT, {}
    if re.fullmatch(r"m-?\d+", cells[0]):
        return _around_mask([cells[0][1:], *cells[1:]]), {}
    filled = [place for place, cell in enumerate(cells) if cell]
    values = _box_numbers(cells[filled[0] : filled[-1] + 1])
    if len(values) == 4:
        return values, {}
    if len(values) == 8:
        return ABSENT if any(map(math.isnan, values)) else from_polygon(values), {}
    raise ValueError(
        f"has {len(values)} values, not 4 (x, y, width, height) or 8 (corners); "
        "if there are other columns, name them all in a header"
    )


def _is_mot(rows: list[Row]) -> bool:
    """MOTChallenge's rows open with a frame and an id, and the seventh value is a flag or score."""

    def fits(cells: list[str]) -> bool:
        try:
            frame, name, flag = (_number(cells[place]) for place in (0, 1, 6))
        except (ValueError, IndexError):
            return False
        return len(cells) <= 10 and frame.is_integer() and name.is_integer() and abs(flag) <= 1

    # Eight values may also be corners, of which a box on the frame's left edge has two at 0 or 1.
    boxed = [cells for _, cells in rows if any(cell.strip("0.") for cell in cells)]
    on_edge = all(len(cells) == 8 and cells[0] == cells[6] for cells in boxed)
    return bool(boxed) and not on_edge and all(map(fits, boxed))


def _mot(cells: list[str]) -> tuple[list[float], dict[str, str]]:
    if not any(cells):
        return ABSENT, {}
    frame, name, x, y, width, height, counted = map(_number, cells[:7])
    box = [x - 1, y - 1, width, height] if counted else ABSENT  # all are one-based
    return box, {"seq": f"{frame - 1:.0f}", "id": f"{name:.0f}"}


def _around_mask(cells: list[str]) -> list[float]:
    """VOT's mask: a rectangle, and runs of background and target by turns, row after row in it."""
    if len(cells) < 4 or not all(re.fullmatch(r"-?\d{1,9}", cell) for cell in cells):
        raise ValueError("is not a VOT mask, which is `m` and then whole numbers")
    x, y, width, _, *lengths = map(int, cells)
    edges = list(accumulate(lengths))
    runs = [(start, end - 1) for start, end in zip(edges[::2], edges[1::2], strict=False)]
    runs = [(start, last) for start, last in runs if last >= start]
    if not runs or width <= 0:
        return ABSENT
    wraps = any(start // width < last // width for start, last in runs)
    left = 0 if wraps else min(start % width for start, _ in runs)
    right = width if wraps else max(last % width for _, last in runs) + 1
    top, bottom = runs[0][0] // width, runs[-1][1] // width + 1
    return from_corners([x + left, y + top, x + right, y + bottom])


def _checked(box: list[float]) -> list[float]:
    width, height = box[2:]
    if (width < 0 or height < 0) and box != [-1] * 4:  # which some datasets write for "absent"
        raise ValueError("has a negative size; write x, y, width, height")
    return box if width > 0 and height > 0 and all(map(math.isfinite, box)) else ABSENT


def _check_commas(cells: list[str], *, pairs: bool) -> None:
    """A comma left inside a number is a decimal comma, unless it might be something else."""
    numbers = [cell for cell in cells if re.fullmatch(r"-?\d[\d.,]*", cell)]
    commas = [number for number in numbers if "," in number]
    if commas and (
        (pairs and len(commas) == len(numbers))  # corners, as x,y;x,y;x,y;x,y
        or any("." in number for number in numbers)
        or all(re.fullmatch(r"-?[1-9],\d{3}", number) for number in commas)
    ):
        raise ValueError(
            f"the comma in {commas[0]!r} could mark decimals, thousands or two numbers; "
            "use decimal points, one kind of separator, and no thousands separator"
        )


def _flag(cell: str) -> bool | None:
    if cell.lower() in _NO_VALUE:
        return None
    if cell.lower() not in _TRUE | _FALSE:
        raise ValueError(f"has {reprlib.repr(cell)} where 0 or 1 belongs")
    return cell.lower() in _TRUE


def _box_numbers(cells: list[str]) -> list[float]:
    values = [_number(cell) for cell in cells]
    if "" in cells and not all(map(math.isnan, values)):
        raise ValueError("has an empty cell in its box; leave all of them empty if there is none")
    return values


def _number(cell: str) -> float:
    try:
        return math.nan if cell.lower() in _NO_VALUE else float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"has {reprlib.repr(cell)} where a number belongs") from None
