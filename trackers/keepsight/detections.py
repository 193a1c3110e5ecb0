"""What a detector saw in one frame."""

import json
import math
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, Self

import numpy as np

from keepsight.errors import DetectionsError
from keepsight.geometry import Box, as_box

MAX_DETECTIONS = 1000
MAX_LABEL_LENGTH = 64
MAX_LABELS_BYTES = 100_000
"""For all of a frame's labels as ASCII JSON, so that any detections fit a message's header."""


@dataclass(frozen=True, init=False)
class Detections:
    """Boxes as x, y, width, height, in lists or arrays. No boxes means that it saw nothing.

    A label that is a whole number, such as a class index, becomes text. `seq` names the earlier
    frame that late detections describe.
    """

    boxes: tuple[Box, ...]
    scores: tuple[float, ...] | None
    labels: tuple[str | None, ...] | None
    seq: int | None

    def __init__(
        self,
        boxes: Iterable[Iterable[float]] = (),
        scores: Iterable[float] | None = None,
        labels: Iterable[str | int | None] | None = None,
        seq: int | None = None,
    ) -> None:
        if seq is not None and not (isinstance(seq, int | np.integer) and seq >= 0):
            raise DetectionsError(
                f"detections' seq must be a frame's number, not {reprlib.repr(seq)}"
            )
        checked = tuple(map(_box, _listed("boxes", boxes)))
        count = len(checked)
        vars(self).update(
            boxes=checked,
            scores=None if scores is None else tuple(map(_score, _listed("scores", scores, count))),
            labels=None if labels is None else _labels(_listed("labels", labels, count)),
            seq=None if seq is None else int(seq),
        )

    @classmethod
    def from_corners(
        cls,
        xyxy: Iterable[Iterable[float]],
        scores: Iterable[float] | None = None,
        labels: Iterable[str | int | None] | None = None,
        seq: int | None = None,
    ) -> Self:
        """From boxes as left, top, right, bottom, which most detectors give."""
        return cls([_from_corners(each) for each in _listed("boxes", xyxy)], scores, labels, seq)

    def with_seq(self, seq: int | None) -> Self:
        """The same boxes, said to describe that frame."""
        return type(self)(self.boxes, self.scores, self.labels, seq)


class SupervisionDetections(Protocol):
    xyxy: Any


class UltralyticsResults(Protocol):
    boxes: Any
    names: Any


AnyDetections = (
    Detections | SupervisionDetections | UltralyticsResults | Sequence[UltralyticsResults]
)


def as_detections(value: AnyDetections) -> Detections:
    """Ours, supervision's, or an Ultralytics result, alone or in the list that a model returns.

    They are known by their attributes, so neither package is imported. A class's name is its
    label, or else its index.
    """
    if isinstance(value, Detections):
        return value
    found: Any = value
    if isinstance(found, list | tuple) and found and _has(found[0], "boxes", "names"):
        if len(found) > 1:
            raise DetectionsError(f"detections are for one frame, not a list of {len(found)}")
        found = found[0]
    if _has(found, "xyxy", "confidence", "class_id", "data"):
        labels = found.data.get("class_name", found.class_id)
        return Detections.from_corners(found.xyxy, found.confidence, labels)
    if _has(found, "boxes", "obb", "names"):
        if (boxes := found.obb if found.boxes is None else found.boxes) is None:
            raise DetectionsError("the Ultralytics result has no boxes; use a model that detects")
        labels = [found.names.get(int(index), index) for index in boxes.cls.tolist()]
        return Detections.from_corners(boxes.xyxy, boxes.conf, labels)
    raise DetectionsError(
        "detections must be a keepsight.Detections, supervision's Detections or an Ultralytics "
        f"Results, not {type(value).__name__}"
    )


def _has(value: object, *attributes: str) -> bool:
    return all(hasattr(value, name) for name in attributes)


def _listed(name: str, values: Any, count: int | None = None) -> list[Any]:
    try:
        if isinstance(values, str | bytes | dict):
            raise TypeError
        # One copy of a tensor is far quicker than reading each of its numbers from a GPU.
        plain = values[: MAX_DETECTIONS + 1].tolist() if hasattr(values, "tolist") else values
        listed = list(islice(plain, MAX_DETECTIONS + 1))
    except (TypeError, IndexError):
        raise DetectionsError(
            f"detections' {name} must be a list, not {reprlib.repr(values)}"
        ) from None
    if len(listed) > MAX_DETECTIONS:
        raise DetectionsError(
            f"a frame may have {MAX_DETECTIONS:,} detections at most; send those that score best"
        )
    if count not in (None, len(listed)):
        raise DetectionsError(f"detections have {count} boxes but {len(listed)} {name}")
    return listed


def _box(values: Any) -> Box:
    if (box := as_box(values)) is None:
        raise DetectionsError(
            f"a detection must be four numbers (x, y, width, height), not {reprlib.repr(values)}"
        )
    if not all(map(math.isfinite, box)) or box.width < 0 or box.height < 0:
        raise DetectionsError(
            "detection ({:g}, {:g}, {:g}, {:g}) must be finite, with no negative size; "
            "give x, y, width, height".format(*box)
        )
    return box


def _from_corners(values: Any) -> Box:
    if (corners := as_box(values)) is not None:
        left, top, right, bottom = corners
        if -math.inf < left <= right < math.inf and -math.inf < top <= bottom < math.inf:
            return Box(left, top, right - left, bottom - top)
    raise DetectionsError(
        "a detection's corners must be four finite numbers (left, top, right, bottom), "
        f"not {reprlib.repr(values)}"
    )


def _score(value: Any) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, OverflowError):
        pass
    raise DetectionsError(f"a detection's score must be a finite number, not {reprlib.repr(value)}")


def _labels(values: list[Any]) -> tuple[str | None, ...]:
    labels = tuple(map(_label, values))
    if (size := len(json.dumps(labels))) > MAX_LABELS_BYTES:
        raise DetectionsError(
            f"a frame's labels take {size:,} bytes as JSON, and the limit is "
            f"{MAX_LABELS_BYTES:,}; send shorter ones, or class indices"
        )
    return labels


def _label(value: Any) -> str | None:
    if value is None:
        return None
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's or a tensor's scalar
    if isinstance(value, int | float) and abs(value) < 2**53:
        value = str(int(value)) if value == int(value) else value
    if not isinstance(value, str) or len(value) > MAX_LABEL_LENGTH or _has_surrogates(value):
        raise DetectionsError(
            f"a detection's label must be text of up to {MAX_LABEL_LENGTH} characters, "
            f"or a whole number, not {reprlib.repr(value)}"
        )
    return str(value)


def _has_surrogates(text: str) -> bool:
    """UTF-8 cannot encode a lone surrogate, so no message or snapshot could hold one."""
    return any("\ud800" <= character <= "\udfff" for character in text)
