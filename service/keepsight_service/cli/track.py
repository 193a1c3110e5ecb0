"""`keepsight track`."""

import itertools
import math
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from keepsight import Box, KeepsightError, Size, Window
from keepsight.formats.detections import DetectorRuns, detector_runs
from keepsight.formats.rows import BoxRows, read_rows
from keepsight.frames import Frame
from keepsight.geometry import checked_box
from keepsight.media.base import Source, TimedFrame, TimedFrames
from keepsight.media.live import RECONNECT_SECONDS, Newest, reconnecting
from keepsight.media.output import VideoWriter, check_video_name, draw
from keepsight.media.sources import open_source
from keepsight_service.cli import terminal
from keepsight_service.cli.detecting import DetectedFrames, as_saved, on_every, when_free
from keepsight_service.cli.detector import DEFAULT_EVERY, Detector
from keepsight_service.cli.engines import Answer, Engine, InProcess, Step
from keepsight_service.cli.frame import damaged_frame, no_such_frame
from keepsight_service.cli.marks import Marks
from keepsight_service.cli.outputs import check_outputs, choose_format, open_writer, result_files
from keepsight_service.protocol import FrameResult, Mode, Timing
from keepsight_service.resources.machine import reuse_freed_memory
from keepsight_service.sessions import TrackerConfig


@dataclass(frozen=True)
class Reading:
    """Which frames are tracked and detected. `None` stands for an option that was not given."""

    start: int
    end: int | None
    mode: Mode
    reconnect_seconds: float | None
    detect_every: int | None


class _Tracked(NamedTuple):
    frame: TimedFrame
    pixels: Frame
    answer: Answer


def track(
    location: str,
    marks: Marks,
    config: TrackerConfig,
    reading: Reading,
    *,
    detections: Path | None,
    detector_name: str | None,
    name: str | None,
    form: str | None,
    server: str | None,
    api_key: str | None,
    output: Path | None,
    render: Path | None,
) -> None:
    reuse_freed_memory()
    source = open_source(location, reconnect_seconds=0)  # `_start` reconnects, until `stop`
    stop = threading.Event()
    ids = list(dict.fromkeys(name for boxes in marks.values() for name in boxes))
    form = choose_format(output, form, detecting=bool(detections or detector_name))
    files = result_files(output, form, len(ids))
    rows = read_rows(detections, mot=True) if detections else None
    fit = partial(_fit_detections, rows, source, config, reading, needed=not marks)
    check_outputs([*files, render], [*source.files, *filter(None, [detections])])
    if render:
        check_video_name(render)

    with terminal.interrupting_on_sigterm(), ExitStack() as stack:
        engine: Engine
        if server:
            from keepsight_service.cli.remote import OnServer  # the client is slow to import

            engine = stack.enter_context(
                OnServer(config, source, server, api_key, name, reading.reconnect_seconds, stop)
            )
        else:
            engine = InProcess(config)
        stdout, detector = sys.stdout, None
        if detector_name:
            stdout = stack.enter_context(terminal.reserve_stdout())
            detector = stack.enter_context(Detector(detector_name))
        frames, runs = _start(source, marks, fit, reading, engine, stop, stack)
        detected = _detect(source, frames, detector or runs, reading, config)
        stack.enter_context(closing(detected))
        steps = _ahead(_track(source, detected, marks, engine, stop), engine.depth)
        if (opening := next(steps, None)) is None:
            raise KeepsightError(f"{source.name} has no frame that decodes")
        # Only now that tracking has begun are earlier outputs replaced.
        with terminal.finishing_on_interrupt(stop), ExitStack() as outputs:
            skipping = source.live and reading.mode == "latest"
            write = outputs.enter_context(
                open_writer(files, stdout, form, ids, reading.start, skipping=skipping)
            )
            rendering = _Render(render, source, opening.frame, outputs) if render else None
            advance = _open_progress(source, reading, not files and stdout.isatty(), outputs)
            for step in terminal.until(stop, itertools.chain([opening], steps)):
                if not step.frame.damaged:
                    result = step.answer()
                    result.source = name
                    write(result)
                if rendering:
                    rendering.write(step)
                advance()
            if rendering and reading.end is None and not stop.is_set():
                rendering.video.write_remaining_sound()


def _start(
    source: Source,
    marks: Marks,
    fit_detections: Callable[[Size], DetectorRuns],
    reading: Reading,
    engine: Engine,
    stop: threading.Event,
    stack: ExitStack,
) -> tuple[TimedFrames, DetectorRuns]:
    """The frames to track and their saved detections, once the engine is ready for them."""
    # Preparing may take a while. A camera is opened afterwards, so that its first frame is fresh.
    # A recording is opened first, so that a mistake is reported without that wait.
    if prepared := source.live:
        engine.prepare()
    patience = RECONNECT_SECONDS if reading.reconnect_seconds is None else reading.reconnect_seconds
    frames = reconnecting(
        source, reading.start, patience=patience, stop=stop, report=terminal.complain
    )
    with ExitStack() as on_error:
        on_error.enter_context(closing(frames))
        opening, size = _read_to_first_picture(source, frames, reading.start)
        _check_marks(source, marks, opening[0].number, size)
        runs = fit_detections(size)
        if not prepared:
            engine.prepare()
        on_error.pop_all()
    if source.live and reading.mode == "latest":
        needed = {*marks, *runs.recorded, *([] if reading.end is None else [reading.end])}
        later = [number for number in needed if number > opening[-1].number]
        frames = iter(stack.enter_context(Newest(frames, later, stop)))
    return _until(reading.end, opening, frames), runs


def _detect(
    source: Source,
    frames: TimedFrames,
    detector: Detector | DetectorRuns,
    reading: Reading,
    config: TrackerConfig,
) -> DetectedFrames:
    if isinstance(detector, DetectorRuns):
        return as_saved(detector, frames)
    if not source.live:
        return on_every(detector, reading.detect_every or DEFAULT_EVERY, frames)
    max_lateness = config.create_multi(1).settings.max_lateness
    return when_free(detector, reading.detect_every or 1, frames, max_lateness)


def _read_to_first_picture(
    source: Source, frames: Iterator[TimedFrame], start: int
) -> tuple[list[TimedFrame], Size]:
    """The frames up to the first that is not damaged, and that frame's size."""
    damaged: list[TimedFrame] = []
    for frame in frames:
        if not frame.damaged:
            height, width = (picture := frame.decoded()).read().shape[:2]
            return [*damaged, picture], Size(width, height)
        damaged.append(frame)
    raise damaged_frame(source, damaged[0].number) if damaged else no_such_frame(source, start)


def _fit_detections(
    rows: BoxRows | None,
    source: Source,
    config: TrackerConfig,
    reading: Reading,
    size: Size,
    *,
    needed: bool,
) -> DetectorRuns:
    """Detections that start no target get a warning, or an error if they are `needed`."""
    if rows is None:
        return DetectorRuns({})
    start_score = config.create_multi(1).settings.start_score
    runs = detector_runs(rows, source, size, start_score, terminal.complain)
    runs = DetectorRuns(runs.recorded, reading.detect_every)
    if reason := runs.why_no_target(start_score, reading.start, reading.end):
        message = f"{rows.path} starts no target: {reason}"
        if needed:
            raise KeepsightError(message)
        terminal.complain(message)
    return runs


def _check_marks(source: Source, marks: Marks, first: int, size: Size) -> None:
    """Find a bad box on a later frame now, and not after all the tracking before it."""
    for boxes in marks.values():
        for box in boxes.values():
            checked_box(box, size)
    last = max(marks, default=first)
    # An exact count may decode the whole video, so the estimate is tried first.
    if (
        last > first
        and last >= (source.estimate_count() or math.inf)
        and last >= (source.count() or 0)
    ):
        raise no_such_frame(source, last)


def _until(end: int | None, opening: list[TimedFrame], rest: TimedFrames) -> TimedFrames:
    with closing(rest):
        for frame in itertools.chain(opening, rest):
            if end is None or frame.number <= end:
                yield frame
            if end is not None and frame.number >= end:
                return


def _track(
    source: Source, frames: DetectedFrames, marks: Marks, engine: Engine, stop: threading.Event
) -> Iterator[_Tracked]:
    """Each frame with its result. A damaged frame repeats the last picture and result."""
    waiting, last, begun = deque(marks), None, False
    for damaged, run in itertools.groupby(frames, lambda pair: pair[0].damaged):
        skipped = []
        for frame, detections in run:
            if damaged:
                if frame.number in marks and not source.live:
                    raise damaged_frame(source, frame.number)
                skipped.append(frame.number)
                if last:
                    yield last._replace(frame=frame)
                continue
            boxes: dict[str, Box] = {}
            while waiting and waiting[0] <= frame.number:
                boxes |= marks[waiting.popleft()]
            pixels = frame.read()
            if begun := begun or bool(boxes) or detections is not None:
                answer = engine.step(Step(frame.number, frame.time, pixels, boxes, detections))
            else:
                answer = partial(_without_targets, frame, pixels)
            yield (last := _Tracked(frame, pixels, answer))
        if skipped:
            which = f"s {skipped[0]} to {skipped[-1]}" if len(skipped) > 1 else f" {skipped[0]}"
            terminal.complain(f"skipped damaged frame{which} of {source.name}")
    if waiting and not stop.is_set():
        raise no_such_frame(source, waiting[0])


def _ahead(steps: Iterator[_Tracked], depth: int) -> Iterator[_Tracked]:
    """Begin `depth` steps before giving out the first, so that a server is never left idle.

    If the source fails, the steps that were begun are given out before the error is raised.
    """
    begun: deque[_Tracked] = deque()
    try:
        for step in steps:
            begun.append(step)
            if len(begun) == depth:
                yield begun.popleft()
    except Exception:
        yield from begun
        raise
    yield from begun


def _without_targets(frame: TimedFrame, pixels: Frame) -> FrameResult:
    return FrameResult(
        seq=frame.number,
        timestamp=frame.time,
        targets=[],
        window=Window(0, 0, pixels.shape[1], pixels.shape[0]),
        dropped=[],
        timing=Timing(0, 0, 0, 0),
    )


class _Render:
    """Writes `--render`'s video from the frame `first` on. The file closes with `stack`."""

    def __init__(self, path: Path, source: Source, first: TimedFrame, stack: ExitStack) -> None:
        self._fps = source.fps
        self._start = self._time(first) if first.number or source.live else 0
        self.video = stack.enter_context(
            VideoWriter(path, source.fps, sound=source, sound_start=self._start)
        )

    def write(self, step: _Tracked) -> None:
        picture = draw(step.pixels, {target.id: target for target in step.answer().targets})
        self.video.write(picture, self._time(step.frame) - self._start, step.frame.duration)

    def _time(self, frame: TimedFrame) -> float:
        return frame.number / self._fps if frame.time is None else frame.time


def _open_progress(
    source: Source, reading: Reading, results_shown: bool, stack: ExitStack
) -> Callable[[], None]:
    shown = sys.stderr.isatty() and not results_shown
    count = source.estimate_count() if shown else None
    if count and reading.end is not None:
        count = min(count, reading.end + 1)
    total = count - reading.start if count else None
    return stack.enter_context(terminal.progress("Tracking", total, shown=shown))
