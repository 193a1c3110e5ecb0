"""A session: the targets of one video, and the step that every frame takes."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Self

from keepsight import MultiTracker, Part, Size, Tracker
from keepsight.errors import BoxError, TooManyTargetsError, WindowError
from keepsight.media.images.jpeg import HeaderCache
from keepsight.media.levels import Levels
from keepsight_service.protocol import (
    Code,
    FrameResult,
    Header,
    Resumed,
    ServiceError,
    SessionInfo,
    Target,
    Timing,
)
from keepsight_service.protocol.envelope import NO_HEADER
from keepsight_service.protocol.messages import MAX_DROPPED, RESULTS_KEPT
from keepsight_service.protocol.ordering import checked_seq
from keepsight_service.sessions.config import TrackerConfig, check_cost, too_many_targets
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.pixels import Image, read_frame, read_top

DEFAULT_LIMITS = Limits()


@dataclass
class Session:
    """Used by one thread at a time. A call that raises a KeepsightError changes nothing."""

    config: TrackerConfig
    limits: Limits
    tracker: MultiTracker
    levels: Levels | None = None
    """How its last 16-bit frame was brought to 8 bits."""
    results: deque[FrameResult] = field(default_factory=lambda: deque(maxlen=RESULTS_KEPT))
    jpeg_headers: HeaderCache = field(default_factory=HeaderCache)

    @classmethod
    def open(
        cls,
        image: Image,
        boxes: Iterable[Sequence[float]],
        config: TrackerConfig,
        *,
        header: Header = NO_HEADER,
        limits: Limits = DEFAULT_LIMITS,
        received: float | None = None,
    ) -> Self:
        """Start on a first frame. `boxes` get the ids "0", "1"…; `header.set` adds named ones."""
        config.check(limits)
        changes = {str(index): box for index, box in enumerate(boxes)} | (header.set or {})
        header = header.model_copy(update={"set": changes})
        if not header.changes_targets:
            raise BoxError("a session needs a target or detections: give box=x,y,width,height")
        if header.origin or header.parts:
            raise WindowError("the first frame must be whole: send it without origin or parts")
        session = cls(config, limits, config.create_multi(limits.max_targets))
        session.results.append(session._process(image, header, header.seq or 0, received, ()))
        return session

    @property
    def seq(self) -> int:
        return self.results[-1].seq

    @property
    def size(self) -> Size:
        return self.tracker.scene.size

    @property
    def trackers(self) -> dict[str, Tracker]:
        return {name: track.tracker for name, track in self.tracker.scene.tracks.items()}

    def step(
        self,
        image: Image,
        header: Header = NO_HEADER,
        *,
        received: float | None = None,
        dropped: Sequence[int] = (),
        max_targets: int | None = None,
    ) -> FrameResult:
        """Decode a frame once and update every target, or correct the last frame.

        `received` is the `perf_counter` time of its arrival, and `dropped` the frames skipped
        since the last result. Its detections start targets only while there are fewer than
        `max_targets`, for a server that has no room for as many as its limits allow.
        """
        last = self.results[-1]
        if (seq := checked_seq(header, last)) is None:
            return last
        self.tracker.updater.manager.room = max_targets
        result = self._process(image, header, seq, received, dropped)
        if seq > last.seq:
            self.results.append(result)
        else:
            self.results[-1] = replace(
                result,
                timestamp=last.timestamp if header.timestamp is None else header.timestamp,
                dropped=last.dropped,
                checkpoint=last.checkpoint,
                tag=header.tag or last.tag,
            )
        return self.results[-1]

    def resumed(self, after: int) -> Resumed:
        """The first message of a stream that has every result up to the seq `after`."""
        missed = [result for result in self.results if result.seq > after]
        return Resumed(seq=self.seq, missed=missed, tag=self.results[-1].tag)

    def describe(self, session_id: str) -> SessionInfo:
        last = self.results[-1]
        return SessionInfo(
            id=session_id,
            tracker=self.config.tracker,
            preset=self.config.preset,
            seed=self.config.seed,
            params=dict(self.config.params),
            width=self.size.width,
            height=self.size.height,
            seq=last.seq,
            timestamp=last.timestamp,
            targets=last.targets,
            window=last.window,
            windows=last.windows,
            timing=last.timing,
            max_message_bytes=self.limits.max_message_bytes,
        )

    def _process(
        self, image: Image, header: Header, seq: int, received: float | None, dropped: Sequence[int]
    ) -> FrameResult:
        began = perf_counter()
        tracker, updater = self.tracker, self.tracker.updater
        elapsed = seq - updater.scene.seq
        try:
            frame, size, levels = self._read(image, header, elapsed)
        except MemoryError:
            raise ServiceError(
                Code.OVERLOADED, "there was no memory to decode the frame; send it again shortly"
            ) from None
        decoded = perf_counter()
        if header.starts_targets:  # a restored session's preset may have become costlier
            check_cost(tracker.params.cost, self.limits)
        try:
            if elapsed:
                exact = header.exact or header.origin is not None
                updater.advance(frame, size, seq, header.set, header.detections, exact)
            else:
                updater.amend(frame, header.set or {}, header.detections)
        except TooManyTargetsError as error:
            raise too_many_targets(error) from None
        self.levels = levels
        window, windows = updater.windows()
        return FrameResult(
            source=header.source or (self.results[-1].source if self.results else None),
            seq=seq,
            timestamp=header.timestamp,
            targets=tracker.targets_as(Target),
            removed=tracker.removed,
            window=window,
            windows=windows,
            dropped=list(dropped[-MAX_DROPPED:]),
            timing=_timing(received or began, began, decoded, perf_counter()),
            tag=header.tag,
        )

    def _read(
        self, image: Image, header: Header, elapsed: int
    ) -> tuple[Part | list[Part], Size, Levels | None]:
        """The pixels, the size of the whole frame, and the levels for the next one."""
        size, levels = self.size, self.levels
        if not (header.changes_targets or header.parts):
            window = self.results[-1].window if elapsed == 1 else self.tracker.window(elapsed)
            if top := read_top(image, header, self.jpeg_headers, size, window):
                return top, size, levels
        return read_frame(image, header, size, levels, self.limits.max_pixels, again=not elapsed)


def _timing(received: float, began: float, decoded: float, tracked: float) -> Timing:
    # Whole microseconds keep the JSON short. Integer rounding is several times quicker than
    # round(x, 3), which formats the number.
    return Timing(
        queue_ms=round((began - received) * 1e6) / 1e3,
        decode_ms=round((decoded - began) * 1e6) / 1e3,
        track_ms=round((tracked - decoded) * 1e6) / 1e3,
        total_ms=round((tracked - received) * 1e6) / 1e3,
    )
