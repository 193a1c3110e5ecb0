"""Targets as supervision's `Detections`, for its zones, counters and annotators."""

import re
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from keepsight.geometry import Box
from keepsight.result import Status

if TYPE_CHECKING:
    import supervision

_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")
_HASHES = 2**30  # text is numbered from here to twice this, clear of the ids that count from 0


class Target(Protocol):
    """The library's or a client's."""

    @property
    def id(self) -> str: ...
    @property
    def box(self) -> Box: ...
    @property
    def confidence(self) -> float: ...
    @property
    def status(self) -> Status: ...
    @property
    def label(self) -> str | None: ...


def to_supervision(targets: Iterable[Target]) -> "supervision.Detections":
    """The targets that are `tracking`. `data` has each one's `id` and `class_name` as text.

    An id or a label that is a number becomes that `tracker_id` or `class_id`. Any other becomes a
    hash, which is the same on every frame and in every process.
    """
    import supervision  # only its own users need the package

    seen = [target for target in targets if target.status == Status.TRACKING]
    ids, labels = [each.id for each in seen], [each.label or "" for each in seen]
    xyxy = np.array([each.box for each in seen], float).reshape(-1, 4)
    xyxy[:, 2:] += xyxy[:, :2]
    return supervision.Detections(
        xyxy,
        confidence=np.array([each.confidence for each in seen], float),
        class_id=np.array([_number(label) for label in labels], np.int64),
        tracker_id=np.array([_number(name) for name in ids], np.int64),
        data={"id": np.array(ids, str), "class_name": np.array(labels, str)},
    )


def _number(text: str) -> int:
    if _NUMBER.fullmatch(text):
        return int(text)
    return _HASHES + zlib.crc32(text.encode(errors="surrogatepass")) % _HASHES
