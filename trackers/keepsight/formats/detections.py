"""A detector's saved boxes, checked against the video that they are said to describe."""

import bisect
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from keepsight.detections import Detections
from keepsight.errors import DetectionsError
from keepsight.formats.columns import Boxes
from keepsight.formats.headerless import NAME_THE_COLUMNS, has_class_before_score
from keepsight.formats.rows import BoxRows, naming
from keepsight.geometry import Size
from keepsight.media.base import Source

Warn = Callable[[str], None]

_MOST_OUTSIDE = 0.1  # the share of boxes that may lie wholly outside the frame
_MOST_OVERHANGING = 0.4  # the share that may have their centre outside it
_FAR_OVER = 1.25  # boxes that reach this many times the frame's width or height are far over it
_SMALLER_FRAME = 0.7  # boxes that keep within this share of each side suggest a smaller frame
_ENOUGH_BOXES = 20  # with fewer, an empty part of the frame means nothing


class DetectorRuns:
    """What the detector saw on each frame that it ran on.

    A file has no row for a run that saw nothing. So the detector is taken to have kept its usual
    interval through the file's longer gaps, and after its last row. With `every`, it ran on the
    multiples of that number instead, and rows for other frames are left out.

    Attributes:
        recorded: The runs that have rows, by frame number, in order.
    """

    def __init__(self, recorded: Mapping[int, Detections], every: int | None = None) -> None:
        self.recorded = {seq: recorded[seq] for seq in sorted(recorded) if not seq % (every or 1)}
        self._every = every
        self._seqs = list(self.recorded)
        self._interval = statistics.median_low([b - a for a, b in pairwise(self._seqs)] or [1])

    def at(self, seq: int) -> Detections | None:
        """`None` if the detector did not run on that frame."""
        if self._every:
            return None if seq % self._every else self.recorded.get(seq, Detections())
        later = bisect.bisect_right(self._seqs, seq)
        if seq in self.recorded or not later:
            return self.recorded.get(seq)
        due = (seq - self._seqs[later - 1]) % self._interval == 0
        clear_of_next = later == len(self._seqs) or self._seqs[later] - seq >= self._interval
        return Detections() if due and clear_of_next else None

    def why_no_target(self, start_score: float, start: int, end: int | None) -> str | None:
        """Why no target would start on the frames from `start` to `end`; `None` if one would."""
        if not any(run.boxes for run in self.recorded.values()):
            where = f" on frames 0, {self._every}, {2 * self._every}…" if self._every else ""
            return f"it has no boxes{where}"
        last = self._seqs[-1] if end is None else end
        runs = [run for seq, run in self.recorded.items() if start <= seq <= last and run.boxes]
        if not runs:
            return (
                f"its rows are for frames {self._seqs[0]} to {self._seqs[-1]}, counted from 0, "
                "and none of its boxes is on a frame that is tracked"
            )
        best = max(max(run.scores or [start_score]) for run in runs)
        if best < start_score:
            return (
                f"its best score is {best:g}, and a target needs {start_score:g}; "
                "lower that with --param start_score=SCORE"
            )
        return None


def detector_runs(
    rows: BoxRows, source: Source, size: Size, start_score: float, warn: Warn
) -> DetectorRuns:
    """The detections in a file's rows. It is an error if they plainly do not fit the source.

    Args:
        rows: From `read_rows(path, mot=True)`.
        size: Of the source's frames.
        warn: Is told of likely mistakes that a correct file could also show.
    """

    def doubt(message: str) -> None:
        warn(f"{rows.path}: {message}")

    if not rows.rows:
        return DetectorRuns({})
    with naming(rows.path):
        seqs, first = _frames(rows, source, doubt)
        boxes = _scaled(rows, size) if rows.normalised else rows.boxes - rows.pixel_shift(first)
        if rows.boxed.any():
            _check_not_corners(rows, size, doubt)
            _check_fit(boxes[rows.boxed], size, doubt)
        scores = _scores(rows, start_score, doubt)
        return DetectorRuns(_by_frame(rows, seqs, boxes, scores))


def _frames(rows: BoxRows, source: Source, doubt: Warn) -> tuple[list[int], int]:
    """Each row's frame counted from 0, and the number that the file gives to the first frame."""
    if rows.order in ("file", None):
        names = [PureWindowsPath(text).stem for text in rows.texts("file")]  # takes either slash
        images = {file.stem: seq for seq, file in enumerate(source.files)}
        if len(images) > 1 and images.keys() >= set(names):
            return [images[name] for name in names], 0
    if rows.order == "file":
        numbers = np.array([_last_number(name) for name in names])
    else:
        numbers = rows.frame_numbers()
    lowest, highest = numbers.min(), numbers.max()
    if lowest < 0:
        raise ValueError(f"line {rows.rows[numbers.argmin()].line} is for frame {lowest}")
    frames = source.estimate_count()
    if frames is not None and highest > frames:  # an exact count may decode the whole video
        frames = source.count()
    if (first := rows.first_number(numbers, frames)) is None:
        first = int(lowest == 1 and highest + 1 != frames)
        doubt(
            f"its frames could count from 0 or from 1, and are taken to count from {first}; "
            "to be sure, count from 0 and call the column seq"
        )
    if frames is not None and highest - first >= frames:
        message = (
            f"it has rows up to frame {highest}, but {source.name} has {frames} frames; "
            "is it for another video, or another frame rate?"
        )
        if lowest - first >= frames:
            raise ValueError(message)
        doubt(message)
    return (numbers - first).tolist(), first


def _last_number(name: str) -> int:
    if not (numbers := re.findall(r"\d{1,15}", name)):
        raise ValueError(f"the image {name[:80]!r} is not one of the source's, and has no number")
    return int(numbers[-1])


def _scaled(rows: BoxRows, size: Size) -> Boxes:
    if rows.columns.layout == "x y width height":
        raise ValueError(
            "the boxes are fractions of the frame, so x and y may be YOLO's centre or the top left "
            "corner; call them x_center and y_center, or left and top, in a header"
        )
    return rows.boxes * (*size, *size)


def _check_not_corners(rows: BoxRows, size: Size, doubt: Warn) -> None:
    """Without a header, the right and bottom edges are easily given in place of the size."""
    near, far = np.hsplit(rows.boxes[rows.boxed], 2)
    if rows.columns.names or not (far > near).all():
        return
    message = (
        "the boxes look like corners (x1, y1, x2, y2), but without a header they are read as "
        f"x, y, width, height; {NAME_THE_COLUMNS}"
    )
    # Read as sizes, corners that fit the frame put many boxes' edges, or even centres, outside it.
    margin = 1.1 * np.array(size)
    fit = (far <= margin).all()
    edges_outside = fit and (near + far > margin).any(axis=1).mean() > _MOST_OUTSIDE
    centres_outside = fit and (near + far / 2 > size).any(axis=1).mean() > _MOST_OUTSIDE
    # Far corners follow the near ones as the objects move. So, loosely, does the size of an object
    # that comes closer from the top left.
    moving, apart = far.var(axis=0).sum() - 1, (far - near).var(axis=0).sum()
    if centres_outside or moving > 25 * apart:
        raise ValueError(message)
    if edges_outside or moving > 4 * apart:
        doubt(message)


def _check_fit(boxes: Boxes, size: Size, doubt: Warn) -> None:
    near, far = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    centres, reach = (near + far) / 2, far.max(axis=0)
    outside = ((near >= size) | (far <= 0)).any(axis=1).mean() > _MOST_OUTSIDE
    overhanging = ((centres > size) | (centres < 0)).any(axis=1).mean() > _MOST_OVERHANGING
    extent = "its boxes reach to x = {:.0f} and y = {:.0f}".format(*reach)
    frame = f"the {size.width}×{size.height} frame"
    too_large = (
        f"{extent}, and many lie outside {frame}; are they for another resolution, or for "
        "the picture turned on its side?"
    )
    # A correct file may follow an object just out of the frame, or give the whole of a close one.
    far_over = (reach / size > _FAR_OVER).any()
    if outside and far_over:
        raise ValueError(too_large)
    if outside or (overhanging and far_over):
        doubt(too_large)
    roaming = (np.ptp(centres, axis=0) > reach / 3).any()
    if len(boxes) >= _ENOUGH_BOXES and roaming and (reach / size <= _SMALLER_FRAME).all():
        doubt(f"{extent}, only the top left of {frame}; are they for a smaller resolution?")


def _scores(rows: BoxRows, start_score: float, doubt: Warn) -> NDArray[np.float64] | None:
    if not rows.columns.names and has_class_before_score(rows.rows):
        raise ValueError(f"the seventh value looks like a class, not a score; {NAME_THE_COLUMNS}")
    column = next(filter(rows.has, ("score", "percent")), None)
    if column is None:
        return None
    scores = rows.numbers(column, rows.tracking)
    if column == "percent" and not any("%" in text for text in rows.texts(column)):
        scores /= 100
    given = scores[rows.tracking]
    if (given == -1).all():  # MOTChallenge's way to give no scores
        return None
    # Some detectors' scores have no upper limit, so a large one does not prove a percentage.
    if start_score <= 1 and 10 < given.max() <= 100 and 0 <= given.min() < 100 * start_score:
        doubt(
            f"its scores run up to {given.max():g}, and {start_score:g} starts a target; "
            f"if they are percentages, give --param start_score={100 * start_score:g}"
        )
    return scores


def _by_frame(
    rows: BoxRows, seqs: list[int], boxes: Boxes, scores: NDArray[np.float64] | None
) -> dict[int, Detections]:
    in_frame: dict[int, list[int]] = defaultdict(list)
    for index, (seq, kept) in enumerate(zip(seqs, rows.tracking.tolist(), strict=True)):
        in_frame[seq] += [index] if kept else []  # a row without a box still shows a run
    labels, runs = _labels(rows), {}
    for seq, own in in_frame.items():
        try:
            runs[seq] = Detections(
                boxes[own].tolist(),
                None if scores is None else scores[own].tolist(),
                labels and [labels[index] for index in own],
            )
        except DetectionsError as error:
            raise ValueError(f"in the frame of line {rows.rows[own[0]].line}, {error}") from None
    return runs


def _labels(rows: BoxRows) -> list[str | None] | None:
    if not (rows.has("label") or rows.has("name")):
        return None
    names = rows.names("label")
    # Ultralytics has a class's index under `class`, and its text under `name`.
    if rows.has("name") and (not rows.has("label") or names[0].isdecimal()):
        texts = rows.names("name")
        if not rows.has("label") or len(set(zip(names, texts, strict=True))) == len(set(names)):
            names = texts
    return [name or None for name in names]
