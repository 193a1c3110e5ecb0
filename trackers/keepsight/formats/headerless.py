"""What the columns are in a file without a header: MOTChallenge's, OTB's or VOT's."""

import re
from itertools import accumulate
from statistics import median

from keepsight.formats.cells import NO_VALUE, is_blank, is_word, number
from keepsight.formats.columns import Columns, from_polygon, from_size
from keepsight.formats.table import Row

SIZE = Columns([], "x y width height", [0, 1, 2, 3], from_size, {})
POLYGON = Columns([], "x1 y1 x2 y2 x3 y3 x4 y4", list(range(8)), from_polygon, {})

NAME_THE_COLUMNS = "name the columns in a first line, such as frame,x1,y1,x2,y2,score,label"
_MOT = "MOTChallenge's frame, id, x, y, width, height, score"
_SAMPLE = 1000  # rows that are enough to tell what a column holds


def is_mot(rows: list[Row]) -> bool:
    """MOTChallenge's rows open with a frame and an id, and the seventh value is a flag or score."""
    sample = [
        cells
        for _, cells in rows[:_SAMPLE]
        if len(cells) > 6 and any(cell.strip("0.") for cell in cells)
    ]
    # A row with an unreadable cell has no say here, so that the cell is named when it is read.
    openings = [[number(cells[place]) for place in (0, 1, 6)] for cells in sample]
    fits = [
        frame.is_integer() and name.is_integer() and abs(flag) <= 1
        for frame, name, flag in openings
        if frame is not None and name is not None and flag is not None
    ]
    # Eight values may also be a polygon on the frame's left edge, whose x1 and x4 are 0 or 1.
    on_edge = all(len(cells) == 8 and cells[0] == cells[6] for cells in sample)
    return bool(fits) and all(fits) and not on_edge


def mot_columns(rows: list[Row]) -> Columns:
    """A label may follow the score or take its place. Rows in another order are refused."""
    filled = [row for row in rows if not is_blank(row.cells)]
    sample = [cells for _, cells in filled[:_SAMPLE]]
    if sample and all(_is_yolo(cells) for cells in sample):
        raise ValueError(
            "the boxes are fractions of the frame, as in YOLO's label files; give each row its "
            "frame, and name the columns in a first line, such as "
            "frame class x_center y_center width height score"
        )
    for line, cells in filled:
        if len(cells) < 6 or any(cells[10:]):
            raise ValueError(f"line {line} has {len(cells)} values, not {_MOT}; {NAME_THE_COLUMNS}")
    if _is_other_order(sample):
        raise ValueError(f"the rows are not {_MOT}, in pixels; {NAME_THE_COLUMNS}")
    others = {"frame": 0, "id": 1}
    label = next((place for place in (6, 7, 1) if _are_words(sample, place)), None)
    # If there is a tenth value, the eighth to tenth are a position in the world, and not a class.
    if label is None and _are_whole(_column(sample, 7)) and set(_column(sample, 9)) <= {-1}:
        label = 7
    if label != 6:
        others["score"] = 6
    if label is not None:
        others["label"] = label
    return SIZE._replace(box=[2, 3, 4, 5], others=others)


def _is_other_order(sample: list[list[str]]) -> bool:
    """Whether a score, a class or a coordinate stands where MOTChallenge has something else."""
    ids, lefts, _, widths, heights, scores = (_column(sample, place) for place in range(1, 7))
    if _are_fractions(widths) or _are_fractions(heights):
        return True
    if _are_fractions(lefts) and scores and min(scores) > 1:  # frame, class, score, box
        return True
    # In frame, box, class, score, the "id" is an x that keeps changing, and the "height" a class.
    counting = set(ids) <= set(range(len(set(ids)) + 1))  # as real ids do, from 0 or 1
    changing = 2 * len(set(ids)) > len(ids) > 2 and not counting and not _column(sample, 8)
    flat = _are_whole(heights) and bool(widths) and median(widths) > 4 * median(heights)
    return (changing and flat) or not all(each.is_integer() for each in ids)


def has_class_before_score(rows: list[Row]) -> bool:
    """Whether the seventh value, which should be the score, looks less like one than the eighth."""
    sample = [cells for _, cells in rows[:_SAMPLE]]
    seventh, eighth, ninth = (_column(sample, place) for place in (6, 7, 8))
    return (_are_whole(seventh) or _are_words(sample, 6)) and _are_fractions(eighth) and not ninth


def box_cells(row: Row) -> Row:
    """One of OTB's or VOT's rows as the four cells of `SIZE` or the eight of `POLYGON`."""
    line, cells = row
    if all(cell.lower() in NO_VALUE or cell == "0" for cell in cells):
        return Row(line, [""] * 4)
    if re.fullmatch(r"m-?\d+", cells[0]):
        return Row(line, [str(value) for value in _around_mask(row)])
    filled = [place for place, cell in enumerate(cells) if cell]
    if len(cells) not in (4, 8) or filled[-1] - filled[0] == 3:
        cells = cells[filled[0] : filled[-1] + 1]  # a spreadsheet's empty columns
    if len(cells) not in (4, 8):
        raise ValueError(
            f"line {line} has {len(cells)} values, not 4 (x, y, width, height) or 8 (corners); "
            "if there are other columns, name them all in a header"
        )
    return Row(line, cells)


def _around_mask(row: Row) -> list[int]:
    """VOT's mask is a rectangle, and then the lengths of its runs of background and target."""
    cells = [row.cells[0][1:], *row.cells[1:]]
    if len(cells) < 4 or not all(re.fullmatch(r"-?\d{1,9}", cell) for cell in cells):
        raise ValueError(f"line {row.line} is not a VOT mask, which is `m` and then whole numbers")
    x, y, width, _, *lengths = map(int, cells)
    edges = list(accumulate(lengths))
    runs = [(start, end - 1) for start, end in zip(edges[::2], edges[1::2], strict=False)]
    runs = [(start, last) for start, last in runs if last >= start]
    if not runs or width <= 0:
        return [0, 0, 0, 0]
    wraps = any(start // width < last // width for start, last in runs)
    left = 0 if wraps else min(start % width for start, _ in runs)
    right = width if wraps else max(last % width for _, last in runs) + 1
    top, bottom = runs[0][0] // width, runs[-1][1] // width + 1
    return [x + left, y + top, right - left, bottom - top]


def _is_yolo(cells: list[str]) -> bool:
    box = [value for value in map(number, cells[1:5]) if value is not None]
    return len(box) == 4 and _are_fractions(box)


def _column(sample: list[list[str]], place: int) -> list[float]:
    """The numbers in a column. Other cells are left out."""
    values = (number(cells[place]) for cells in sample if place < len(cells))
    return [value for value in values if value is not None]


def _are_words(sample: list[list[str]], place: int) -> bool:
    texts = (cells[place] for cells in sample if place < len(cells))
    filled = [text for text in texts if text.lower() not in NO_VALUE]
    return 2 * sum(map(is_word, filled)) > len(filled)


def _are_whole(values: list[float]) -> bool:
    return bool(values) and all(value >= 0 and value.is_integer() for value in values)


def _are_fractions(values: list[float]) -> bool:
    return all(0 <= value <= 1 for value in values) and not set(values) <= {0, 1}
