"""One-pass evaluation: start each tracker on its target's first box, and never reset it."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from keepsight.errors import BoxError
from keepsight.evaluation.metrics import Floats, Score, overlaps, score
from keepsight.formats.columns import Boxes
from keepsight.frames import Frame
from keepsight.geometry import Box
from keepsight.result import Result, Status


class SingleTracker(Protocol):
    """A Keepsight tracker, or anything else that is wrapped to look like one."""

    def init(self, frame: Frame, box: Box, /) -> object: ...

    def update(self, frame: Frame, /) -> Result: ...


@dataclass(frozen=True)
class Run:
    """One tracker's pass over one target with one seed, from the first annotated frame on.

    Attributes:
        seconds: The time of each update. Its length is one less than the others', or 0 for
            results read from a file.
    """

    tracker: str
    target: str
    seed: int
    truth: Boxes
    boxes: Boxes
    confidence: Floats
    status: list[Status]
    seconds: Floats

    @property
    def score(self) -> Score:
        return score(self.boxes, self.truth)

    @property
    def overlaps(self) -> Floats:
        """Each frame's IoU with the truth. NaN where the target is absent."""
        return overlaps(self.boxes, self.truth)

    @property
    def tracking(self) -> NDArray[np.bool_]:
        return np.array([status is Status.TRACKING for status in self.status])


def run_one_pass(
    frames: Iterable[Frame],
    truths: Mapping[str, Boxes],
    trackers: Mapping[str, Callable[[int], SingleTracker]],
    seeds: Iterable[int] = (0,),
) -> list[Run]:
    """Run every tracker on every target with every seed, reading the frames once.

    Args:
        frames: Such as a `Sequence`, whose `truths` are then the next argument.
        truths: Each target's boxes, by its name.
        trackers: By name, functions that make a tracker from a seed.
    """
    passes = [
        _Pass(name, target, seed, create(seed), np.asarray(truth, np.float64))
        for seed in seeds
        for name, create in trackers.items()
        for target, truth in truths.items()
    ]
    for index, frame in enumerate(frames):
        for each in passes:
            each.step(index, frame)
    return [each.finish() for each in passes]


def first_annotated(truth: Boxes) -> int:
    return int(np.isnan(truth[:, 0]).argmin())


class _Pass:
    def __init__(
        self, name: str, target: str, seed: int, tracker: SingleTracker, truth: Boxes
    ) -> None:
        self._name, self._target, self._seed = name, target, seed
        self._tracker = tracker
        self._start = first_annotated(truth)
        self._truth = truth[self._start :]
        self._results = [Result(Box(*self._truth[0].tolist()), 0.0, 1.0, Status.TRACKING)]
        self._seconds: list[float] = []

    def step(self, index: int, frame: Frame) -> None:
        if index > self._start:
            began = time.perf_counter()
            result = self._tracker.update(frame)
            self._seconds.append(time.perf_counter() - began)
            self._results.append(result)
        elif index == self._start:
            try:
                self._tracker.init(frame, self._results[0].box)
            except BoxError as error:
                raise BoxError(f"the ground truth of {self._target}: {error}") from None

    def finish(self) -> Run:
        return Run(
            tracker=self._name,
            target=self._target,
            seed=self._seed,
            truth=self._truth,
            boxes=np.array([result.box for result in self._results], np.float64),
            confidence=np.array([result.confidence for result in self._results]),
            status=[result.status for result in self._results],
            seconds=np.array(self._seconds),
        )
