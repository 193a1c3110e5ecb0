"""Any file of boxes, read into a box for each row and the other columns by their meaning."""

import csv
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keepsight.errors import KeepsightError
from keepsight.formats import cells, headerless
from keepsight.formats.columns import Boxes, Columns, from_size
from keepsight.formats.table import Row, read_table

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_NOT_TRACKING = {"occluded", "lost"}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns this package's ValueErrors into the user's error, which names the file."""
    try:
        yield
    except UnicodeDecodeError:
        raise KeepsightError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise KeepsightError(f"{path}: {error}") from None


@dataclass(frozen=True)
class BoxRows:
    """A file's rows. A column is read when it is asked for, and a bad cell is a ValueError.

    Attributes:
        mot: Whether the columns are MOTChallenge's, whose frames and pixels count from 1.
    """

    path: Path
    columns: Columns
    rows: list[Row]
    mot: bool = False

    def expecting_mot(self) -> "BoxRows":
        """Take a header with a frame, an id, a corner and a size to be MOTChallenge's."""
        named = self.columns.to_boxes is from_size and {"frame", "id"} <= self.columns.others.keys()
        return replace(self, mot=named)

    def has(self, meaning: str) -> bool:
        """Whether there is such a column, with a value in any row."""
        return meaning in self.columns.others and not cells.is_blank(self.texts(meaning))

    def texts(self, meaning: str) -> list[str]:
        """Empty where a row, or the whole file, has no such cell."""
        place = self.columns.others.get(meaning)
        return [""] * len(self.rows) if place is None else self._cells(place)

    def names(self, meaning: str) -> list[str]:
        texts = self.texts(meaning)
        names = {text: cells.name(text) for text in set(texts)}
        return [names[text] for text in texts]

    def ids(self) -> list[str]:
        if self.mot and not self.columns.names:
            self.numbers("id")  # MOTChallenge's are numbers, so any other is mistyped
        return self.names("id")

    def numbers(self, meaning: str, needed: Flags | bool = True) -> NDArray[np.float64]:
        """NaN where a row has no number, which is an error in the rows that are `needed`."""
        place = self.columns.others[meaning]
        values = self._numbers(place)
        self._refuse(np.isnan(values) & needed, place, "a number")
        return values

    def frame_numbers(self) -> NDArray[np.int64]:
        """As the file counts them."""
        if self.order not in ("seq", "frame"):
            raise ValueError("no column numbers the frames; add one called frame")
        place = self.columns.others[self.order]
        values = self._numbers(place)
        whole = (values == np.floor(values)) & (abs(values) < 2**53)
        self._refuse(~whole, place, "a frame's number")
        return values.astype(np.int64)

    def first_number(self, numbers: NDArray[np.int64], frames: int | None) -> int | None:
        """What the file calls the first of the video's `frames`: 0, 1, or `None` if unclear."""
        if self.order == "seq" or not numbers.all():
            return 0
        return 1 if self.mot or numbers.max(initial=0) == frames else None

    def seqs(
        self, own: Indices, numbers: NDArray[np.int64], first: int | None, frames: int
    ) -> NDArray[np.int64]:
        """The frame `numbers` of the rows `own`, counted from 0. They must be in the video."""
        if first is None:
            raise ValueError(
                "the frames could be counted from 0 or from 1; "
                "count from 0, and call the column seq"
            )
        if (outside := (numbers < first) | (numbers - first >= frames)).any():
            line, number = self.rows[own[outside.argmax()]].line, numbers[outside.argmax()]
            raise ValueError(f"line {line} is for frame {number}, but there are {frames} frames")
        return numbers - first

    def pixel_shift(self, first_number: int) -> tuple[int, int, int, int]:
        """What to subtract from a box to make it zero-based.

        A file of x, y, width and height that counts frames from 1 is taken to follow MOTChallenge,
        which counts pixels from 1 too.
        """
        shift = first_number if self.columns.to_boxes is from_size else 0
        return shift, shift, 0, 0

    @cached_property
    def order(self) -> str | None:
        """The meaning of the column that says which frame a row is for."""
        for meaning in filter(self.has, ("seq", "frame", "time", "file")):
            values = set(self.texts(meaning)) - {""}
            if meaning in ("time", "file") and len(values) == 1:
                continue
            if meaning != "time" or None not in map(cells.number, values):
                return meaning
        return None

    @cached_property
    def boxes(self) -> Boxes:
        """In the file's own units. NaN where a row has no box, or says its target is absent."""
        if not self.columns.box:
            return self._otb_boxes()
        places = self.columns.box
        values = np.column_stack([self._numbers(place) for place in places])
        absent = self._flags("absent", default=False) | ~self._flags("present", default=True)
        absent |= (values == -1).all(axis=1)
        for index in np.flatnonzero(np.isnan(values).any(axis=1) & ~absent):
            row = self.rows[index].cells
            absent[index] = cells.is_blank([row[at] for at in places if row[at : at + 1] != ["0"]])
        for place, column in zip(places, values.T, strict=True):
            self._refuse(np.isnan(column) & ~absent, place, "a number")
        values[absent] = np.nan
        boxes = self.columns.to_boxes(values)
        if (negative := (boxes[:, 2:] < 0).any(axis=1)).any():
            line = self.rows[negative.argmax()].line
            raise ValueError(f"line {line} has a negative size, read as {self.columns.layout}")
        boxes[~(boxes[:, 2:] > 0).all(axis=1)] = np.nan
        return boxes

    @property
    def boxed(self) -> Flags:
        return ~np.isnan(self.boxes[:, 0])

    @property
    def tracking(self) -> Flags:
        """The rows that have a box, and no status such as `lost`."""
        doubted = [text.lower() in _NOT_TRACKING for text in self.texts("status")]
        return np.where(doubted, False, self.boxed)

    @property
    def counted(self) -> Flags:
        """The rows of ground truth to score. MOTChallenge marks the others with a score of 0."""
        flag = next(filter(self.has, ("counted", "score")), None) if self.mot else None
        return self.boxed & (self.numbers(flag, self.boxed) != 0) if flag else self.boxed

    @property
    def normalised(self) -> bool:
        """Whether the boxes are fractions of the frame, and not pixels."""
        sizes = self.boxes[self.boxed, 2:]
        return bool(len(sizes) and sizes.max() <= 1.01 and sizes.min() < 1)

    def pixel_boxes(self) -> Boxes:
        if self.normalised:
            raise ValueError("the boxes are fractions of the frame, as YOLO's are; give pixels")
        return self.boxes

    def _otb_boxes(self) -> Boxes:
        """VOT's files mix rows of four values with rows of eight."""
        rows, boxes = [*map(headerless.box_cells, self.rows)], np.empty((len(self.rows), 4))
        for columns in (headerless.SIZE, headerless.POLYGON):
            own = [index for index, row in enumerate(rows) if len(row.cells) == len(columns.box)]
            boxes[own] = BoxRows(self.path, columns, [rows[index] for index in own]).boxes
        return boxes

    def _cells(self, place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for _, row in self.rows]

    def _numbers(self, place: int) -> NDArray[np.float64]:
        texts = self._cells(place)
        with suppress(ValueError):  # most columns are plain numbers, which are quicker to read
            values = np.array(texts, np.float64)
            return np.where(np.isfinite(values), values, np.nan)
        return np.array([cells.number(text) for text in texts], np.float64)

    def _flags(self, meaning: str, *, default: bool) -> Flags:
        if meaning not in self.columns.others:
            return np.full(len(self.rows), default)
        known = _FLAGS | {"": default}
        flags = [known.get(name.lower()) for name in self.names(meaning)]
        self._refuse(np.array([f is None for f in flags]), self.columns.others[meaning], "0 or 1")
        return np.array(flags, bool)

    def _refuse(self, bad: Flags, place: int, wanted: str) -> None:
        """Name the first bad cell of a column, if it has any."""
        if bad.any():
            index = int(bad.argmax())
            text, names = self._cells(place)[index], self.columns.names
            column = reprlib.repr(names[place]) if names else place + 1
            raise ValueError(
                f"line {self.rows[index].line}, column {column}, has "
                f"{reprlib.repr(text) if text else 'an empty cell'} where {wanted} belongs"
            )


def read_rows(path: Path, *, mot: bool = False) -> BoxRows:
    """`mot` says that MOTChallenge's format is expected. A header may still name other columns."""
    with naming(path):
        columns, rows = read_table(path.read_text("utf-8-sig"))
        if columns:
            rows = [_as_long_as_header(row, columns) for row in rows]
        elif mot or headerless.is_mot(rows):
            columns = headerless.mot_columns(rows)
        else:
            return _otb_rows(path, rows)
        read = BoxRows(path, columns, rows)
        if read.order or not columns.names:  # no row's place matters, so blank ones can go
            read = replace(read, rows=[row for row in rows if not cells.is_blank(row.cells)])
        if columns.names and read.order == "frame" and all(map(cells.is_word, read.texts("frame"))):
            others = {"file" if key == "frame" else key: at for key, at in columns.others.items()}
            read = replace(read, columns=columns._replace(others=others))
        numbered = read.texts(read.order) if read.order in ("seq", "frame") else []
        values = numbered + [row[at] for _, row in read.rows for at in columns.box]
        _refuse_comma(cells.unclear_comma(values), rows)
        return read.expecting_mot() if mot or not columns.names else read


def _otb_rows(path: Path, rows: list[Row]) -> BoxRows:
    if len(rows) > 1 and rows[0].cells == ["1"]:  # how VOT's results mark the first frame
        rows[0] = Row(rows[0].line, [""])
    values = [cell for row in rows for cell in row.cells if cell.lower() not in cells.NO_VALUE]
    pairs = values and all("," in cell for cell in values)  # perhaps corners: x,y;x,y;x,y;x,y
    _refuse_comma(values[0] if pairs else cells.unclear_comma(values), rows)
    return BoxRows(path, headerless.SIZE._replace(box=[]), rows)


def _refuse_comma(cell: str | None, rows: list[Row]) -> None:
    if cell:
        line = next(row.line for row in rows if cell in row.cells)
        raise ValueError(
            f"line {line}: the comma in {cell!r} could mark decimals, thousands or two numbers; "
            "use decimal points, one kind of separator, and no thousands separator"
        )


def _as_long_as_header(row: Row, columns: Columns) -> Row:
    length = len(columns.names)
    if len(row.cells) == length:
        return row
    if cells.is_blank(row.cells):
        return Row(row.line, [""] * length)
    if len(row.cells) <= max(columns.box):
        raise ValueError(f"line {row.line} has fewer values than the header")
    if any(row.cells[length:]):
        raise ValueError(f"line {row.line} has more values than the header")
    return row
