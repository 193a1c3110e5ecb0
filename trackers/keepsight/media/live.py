"""Following a camera: through its restarts, and without falling behind it."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Self

from keepsight.errors import KeepsightError
from keepsight.media.base import Source, SourceDownError, TimedFrame, TimedFrames

logger = logging.getLogger(__name__)

RECONNECT_SECONDS = 120
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 4
_STOP_CHECK_SECONDS = 0.1
# How many times faster than real time an HLS segment is played: slow enough to track each frame,
# and fast enough to catch up.
_SEGMENT_SPEED = 2


class Reconnecting(Source):
    """A source that may be live, whose frames come through `reconnecting`."""

    def __init__(self, source: Source, patience: float) -> None:
        super().__init__(source.name, source.files)
        self._source, self._patience, self.live = source, patience, source.live

    def frames(self, start: int = 0) -> TimedFrames:
        source, never = self._source, threading.Event()
        with closing(
            reconnecting(source, start, patience=self._patience, stop=never, report=logger.warning)
        ) as frames:
            for frame in frames:
                self.live, self.segmented, self.fps = source.live, source.segmented, source.fps
                yield frame

    def count(self) -> int | None:
        return self._source.count()

    def estimate_count(self) -> int | None:
        return self._source.estimate_count()


def retry_notice(cause: object, patience: float) -> str:
    how_long = "until it is back" if patience == math.inf else f"for up to {patience:g} s"
    return f"{cause}; reconnecting {how_long}"


def reconnecting(
    source: Source,
    start: int,
    *,
    patience: float,
    stop: threading.Event,
    report: Callable[[str], None],
) -> TimedFrames:
    """The frames of a source, which is opened again whenever it breaks off while live.

    A live frame's time is the Unix time of its arrival. Numbers run on through an outage at the
    camera's rate, which tells a tracker how far its target may have gone.

    Args:
        patience: Seconds to go on trying after a break. Before the first frame, only a source that
            is down is tried again, and not one that refuses its address or its password.
        report: Called with a message at each break, and each time that the source is back.
    """
    epoch = time.time() - time.monotonic()  # times then never go back, even if the clock is set
    began = arrived = 0.0
    last: int | None = None
    broke: float | None = None
    delay, offset = _FIRST_RETRY_SECONDS, 0
    while True:
        try:
            with closing(source.frames(start if last is None else 0)) as frames:
                for frame in frames:
                    if last is None and not source.live:
                        yield frame
                        yield from frames
                        return
                    if source.segmented:  # its frames come in bursts, of which `Newest` keeps one
                        due = arrived + frame.duration / _SEGMENT_SPEED
                        stop.wait(max(due - epoch - time.monotonic(), 0))
                    now = epoch + time.monotonic()
                    if last is None:
                        began = now
                        if broke is not None:
                            report(f"{source.name} is up")
                    elif broke is not None:
                        report(f"{source.name} is back after {now - arrived:.1f} s")
                        fps = (last - start) / (arrived - began) if arrived - began > 1 else 0
                        offset = last + max(round((now - arrived) * (fps or source.fps)), 1)
                    broke, delay = None, _FIRST_RETRY_SECONDS
                    last, arrived = offset + frame.number, now
                    yield frame._replace(number=last, time=round(now, 6))
            if last is None and not source.live:
                return
            cause = f"{source.name} ended"
        except KeepsightError as error:
            is_down = source.live and isinstance(error, SourceDownError)
            if last is None and not (is_down and patience):
                raise
            cause = str(error)
        if stop.is_set():
            return
        if broke is None:
            broke = time.monotonic()
            if patience:
                report(retry_notice(cause, patience))
        if (left := broke + patience - time.monotonic()) <= 0:
            raise KeepsightError(f"gave up after {patience:g} s: {cause}")
        if stop.wait(min(delay, left)):
            return
        delay = min(2 * delay, _LONGEST_RETRY_SECONDS)


class Newest:
    """Reads frames on a thread as they arrive. Iterating gives the newest, and waits if need be.

    Args:
        needed: Numbers of frames that are never skipped. If one is missing, the next is kept.
        stop: Ends the iteration, even while no frames come.
    """

    def __init__(self, frames: TimedFrames, needed: Iterable[int], stop: threading.Event) -> None:
        self._frames, self._needed, self._stop = frames, deque(sorted(needed)), stop
        self._ready: deque[TimedFrame] = deque()
        self._changed = threading.Condition()
        self._failure: Exception | None = None
        self._ended = self._closed = False
        self._reader = threading.Thread(target=self._read, name="camera", daemon=True)

    def __enter__(self) -> Self:
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._reader.join(1)  # it hangs up at the next frame; a silent camera is not waited for

    def __iter__(self) -> TimedFrames:
        while not self._stop.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._ready or self._ended, _STOP_CHECK_SECONDS)
                frame, ended = self._ready.popleft() if self._ready else None, self._ended
            if frame:
                yield frame
            elif self._failure and ended:
                raise self._failure
            elif ended:
                return

    def _read(self) -> None:
        replaceable = False
        try:
            with closing(self._frames):
                for frame in self._frames:
                    if self._closed:
                        return
                    if frame.damaged:
                        continue
                    with self._changed:
                        if self._ready and replaceable:
                            self._ready.pop()
                        self._ready.append(frame)
                        self._changed.notify()
                    replaceable = True
                    while self._needed and self._needed[0] <= frame.number:
                        self._needed.popleft()
                        replaceable = False
        except Exception as error:  # raised again for the consumer
            self._failure = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()
