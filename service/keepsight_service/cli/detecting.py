"""Gives the frames of `keepsight track` their detections, while earlier ones are tracked."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, wait
from contextlib import closing
from typing import NamedTuple, TypeVar

from keepsight import Detections
from keepsight.formats.detections import DetectorRuns
from keepsight.media.base import TimedFrame, TimedFrames
from keepsight_service.cli.detector import Detector
from keepsight_service.worker import Worker

T = TypeVar("T")

DetectedFrames = Generator[tuple[TimedFrame, Detections | None], None, None]
"""Each frame, and the detections that go with it."""

_MOST_AHEAD = 16  # decoded frames that wait for their turn
_LAST_READ_S = 1  # a silent pipe is not waited for


class _Run(NamedTuple):
    number: int
    found: Future[Detections]


def as_saved(runs: DetectorRuns, frames: TimedFrames) -> DetectedFrames:
    with closing(frames):
        for frame in frames:
            yield frame, runs.at(frame.number)


def on_every(detector: Detector, every: int, frames: TimedFrames) -> DetectedFrames:
    """For a recording: run on each multiple of `every`, or on the next frame that is not damaged.

    Frames are decoded ahead, so the detector has its next one while the last are being tracked.
    """

    def submitted() -> Generator[tuple[TimedFrame, Future[Detections] | None], None, None]:
        due = False
        with closing(frames):
            for frame in frames:
                due, found = due or frame.number % every == 0, None
                if not frame.damaged:
                    frame = frame.decoded()
                    if due:
                        due, found = False, detector.submit(frame.number, frame.read())
                yield frame, found

    with closing(_read_ahead(submitted(), min(2 * every, _MOST_AHEAD))) as ahead:
        for frame, found in ahead:
            yield frame, found.result() if found else None


def when_free(
    detector: Detector, every: int, frames: Iterable[TimedFrame], max_lateness: int
) -> DetectedFrames:
    """For a live source: run whenever it is free, at least `every` frames after the last run began.

    Its answers go with later frames. They are waited for only at the start, when there are no
    targets yet, and when they would soon be too late to use.
    """
    patience = max_lateness * 5 // 6  # the rest is for frames that are skipped
    run: _Run | None = None
    due = 0
    for frame in frames:
        if frame.damaged:
            yield frame, None
            continue
        frame, found = frame.decoded(), None
        overdue = run is not None and frame.number - run.number >= patience
        if run and (overdue or run.found.done()):
            late = run.found.result()
            if frame.number - run.number <= max_lateness:
                found = late.with_seq(run.number)
            run = None
        if not (run or overdue) and frame.number >= due:  # after a wait, this frame is old
            run = _Run(frame.number, detector.submit(frame.number, frame.read()))
            if not (due and patience):  # the first run, or none may be late
                found, run = run.found.result(), None
            due = frame.number + every
        yield frame, found


def _read_ahead(items: Generator[T, None, None], count: int) -> Generator[T, None, None]:
    """The items, of which a thread keeps `count` ready. An error is raised in its turn."""
    reader = Worker()
    reads = deque(reader.submit(next, items, None) for _ in range(count))
    try:
        while (item := reads.popleft().result()) is not None:
            reads.append(reader.submit(next, items, None))
            yield item
    finally:
        wait([reader.submit(items.close)], _LAST_READ_S)
