"""A session: the targets of one video, and the step that every frame takes."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, Self

import numpy as np

import keepsight
from keepsight import MultiTracker, Part, Size
from keepsight.association.settings import split_settings
from keepsight.errors import BoxError, TooManyTargetsError, UnknownTargetError, WindowError
from keepsight.media.images.decoding import Levels
from keepsight.media.images.jpeg import Layouts
from keepsight.tracker import Frame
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
from keepsight_service.protocol.envelope import MAX_SEQ, NO_HEADER, Changes
from keepsight_service.protocol.messages import MAX_DROPPED, RESULTS_KEPT
from keepsight_service.sessions.limits import Limits
from keepsight_service.sessions.pixels import Image, read_parts, read_pixels, read_top

DEFAULT_LIMITS = Limits()
_UNCHANGED = nullcontext()


@dataclass(frozen=True)
class TrackerConfig:
    """How a session makes the tracker of each target."""

    tracker: str = "fssl-ct"
    preset: str = "robust"
    seed: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def cost(self) -> float:
        return self.create_multi(1).params.cost

    def check(self, limits: Limits) -> None:
        check_cost(self.cost, limits)

    def create(self) -> "keepsight.Tracker":
        _, params = split_settings(self.params)
        return keepsight.create(self.tracker, preset=self.preset, seed=self.seed, **params)

    def create_multi(self, max_targets: int) -> MultiTracker:
        return MultiTracker.configured(
            self.tracker, self.preset, self.seed, max_targets, self.params
        )


@dataclass
class Session:
    """Used by one thread at a time. A call that raises a KeepsightError changes nothing."""

    config: TrackerConfig
    limits: Limits
    tracker: MultiTracker
    levels: Levels | None = None
    results: deque[FrameResult] = field(default_factory=lambda: deque(maxlen=RESULTS_KEPT))
    layouts: Layouts = field(default_factory=Layouts)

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
        if not changes and header.detections is None:
            raise BoxError("a session needs a target or detections: give box=x,y,width,height")
        if header.origin or header.parts:
            raise WindowError("the first frame must be whole: send it without origin or parts")
        session = cls(config, limits, config.create_multi(limits.max_targets))
        session._advance(image, header, header.seq or 0, 1, changes, received, ())
        return session

    @property
    def seq(self) -> int:
        return self.results[-1].seq

    @property
    def size(self) -> Size:
        return self.tracker.scene.size

    @property
    def trackers(self) -> dict[str, "keepsight.Tracker"]:
        return {name: track.tracker for name, track in self.tracker.scene.tracks.items()}

    def step(
        self,
        image: Image,
        header: Header = NO_HEADER,
        *,
        received: float | None = None,
        dropped: Sequence[int] = (),
    ) -> FrameResult:
        """Decode a frame once and update every target, or correct the last frame.

        `received` is the `perf_counter` time of its arrival, and `dropped` the frames skipped
        since the last result.
        """
        last = self.results[-1]
        seq = last.seq + 1 if header.seq is None else header.seq
        if seq == last.seq:
            return self._revisit(image, header, received)
        if not last.seq < seq <= MAX_SEQ:
            raise ServiceError(
                Code.STALE_SEQ,
                f"seq {seq} cannot follow the last frame, {last.seq}; "
                "send a later one, up to 2^53 − 1",
            )
        self._check_order(header, seq)
        elapsed = seq - last.seq
        return self._advance(image, header, seq, elapsed, header.set or {}, received, dropped)

    def resumed(self, after: int) -> Resumed:
        """For a stream that has every result up to the seq `after`."""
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

    def _check_order(self, header: Header, seq: int) -> None:
        last = self.results[-1]
        if header.after not in (None, last.seq):
            raise ServiceError(
                Code.OUT_OF_ORDER,
                f"frame {seq} was to come after {header.after}, but the last frame is {last.seq}",
            )
        if header.after_tag not in (None, last.tag):
            raise ServiceError(
                Code.OUT_OF_ORDER,
                f"frame {seq} was to come after the one tagged {header.after_tag!r}, "
                f"but the last frame, {last.seq}, is another",
            )

    def _revisit(self, image: Image, header: Header, received: float | None) -> FrameResult:
        """The last seq again: a retry, a correction, or another client's frame of that number."""
        last = self.results[-1]
        if header.tag != last.tag:
            self._check_order(header, last.seq)
            if header.tag and header.after is None and not header.changes_targets:
                raise ServiceError(
                    Code.STALE_SEQ,
                    f"frame {last.seq} has come already, with another tag; send a later seq",
                )
        elif header.tag:
            return last
        return self._correct(image, header, received) if header.changes_targets else last

    def _correct(self, image: Image, header: Header, received: float | None) -> FrameResult:
        """Apply a `set` or detections to the last frame, without tracking."""
        last, began = self.results[-1], perf_counter()
        # Read as a part is, it keeps the 16-bit levels that it had.
        pixels, _ = self._read(image, header.model_copy(update={"origin": (0, 0)}))
        decoded = perf_counter()
        with self._changing(header.set or {}, header):
            self.tracker.amend(
                pixels, set=header.set, detections=header.detections, origin=header.origin
            )
        window, windows = self.tracker.plan()
        self.results[-1] = replace(
            last,
            timestamp=last.timestamp if header.timestamp is None else header.timestamp,
            targets=self.tracker.report(Target),
            removed=self.tracker.removed,
            window=window,
            windows=windows,
            timing=_timing(received or began, began, decoded, perf_counter()),
            tag=header.tag or last.tag,
        )
        return self.results[-1]

    def _advance(
        self,
        image: Image,
        header: Header,
        seq: int,
        elapsed: int,
        changes: Changes,
        received: float | None,
        dropped: Sequence[int],
    ) -> FrameResult:
        began = perf_counter()
        tracker, frame = self.tracker, None
        if not changes and header.detections is None:
            frame = self._read_in_part(image, header, elapsed)
        if frame:
            decoded = perf_counter()
            tracker.advance(frame, tracker.scene.size, seq, exact=header.exact)
        else:
            pixels, levels = self._read(image, header)
            decoded = perf_counter()
            with self._changing(changes, header) if changes or header.detections else _UNCHANGED:
                tracker.update(
                    pixels,
                    set=changes,
                    detections=header.detections,
                    seq=seq,
                    origin=header.origin,
                    exact=header.exact,
                )
            self.levels = levels

        window, windows = tracker.plan()
        result = FrameResult(
            seq=seq,
            timestamp=header.timestamp,
            targets=self.tracker.report(Target),
            removed=self.tracker.removed,
            window=window,
            windows=windows,
            dropped=list(dropped[-MAX_DROPPED:]),
            timing=_timing(received or began, began, decoded, perf_counter()),
            tag=header.tag,
        )
        self.results.append(result)
        return result

    def _read_in_part(self, image: Image, header: Header, elapsed: int) -> Part | list[Part] | None:
        """Parts, or the top of a JPEG. They are checked as they are read."""
        size = self.tracker.scene.size
        if header.parts and not isinstance(image, np.ndarray):
            return read_parts(image, header, size, self.levels, self.limits.max_pixels)
        window = self.results[-1].window if elapsed == 1 else self.tracker.window(elapsed)
        return read_top(image, header, self.layouts, size, window)

    def _read(self, image: Image, header: Header) -> tuple[Frame | list[Part], Levels | None]:
        levels, most = self.levels, self.limits.max_pixels
        if header.parts and not isinstance(image, np.ndarray):
            return read_parts(image, header, self.size, levels, most), levels
        return read_pixels(image, header, levels, most)

    @contextmanager
    def _changing(self, changes: Changes, header: Header) -> Iterator[None]:
        """Holds new targets to the server's limits, and words refusals for its clients."""
        if header.detections or any(box is not None for box in changes.values()):
            # A restored session has only had its trackers checked.
            check_cost(self.tracker.params.cost, self.limits)
        try:
            yield
        except TooManyTargetsError as error:
            raise too_many_targets(error) from None
        except UnknownTargetError as error:
            raise ServiceError(Code.UNKNOWN_TARGET, str(error)) from None


def check_cost(cost: float, limits: Limits) -> None:
    if cost > limits.max_cost:
        raise ServiceError(
            Code.TOO_COSTLY,
            f"params make an update cost {cost:.1f} times the default, over this server's "
            f"limit of {limits.max_cost:g}; lower them, or raise KEEPSIGHT_MAX_COST",
        )


def too_many_targets(error: TooManyTargetsError) -> ServiceError:
    advice = "a session on this server; use more sessions, or raise KEEPSIGHT_MAX_TARGETS"
    return ServiceError(Code.TOO_MANY_TARGETS, f"{error} {advice}")


def _timing(received: float, began: float, decoded: float, tracked: float) -> Timing:
    # Whole microseconds keep the JSON short. Integer rounding is several times quicker than
    # round(x, 3), which formats the number.
    return Timing(
        queue_ms=round((began - received) * 1e6) / 1e3,
        decode_ms=round((decoded - began) * 1e6) / 1e3,
        track_ms=round((tracked - decoded) * 1e6) / 1e3,
        total_ms=round((tracked - received) * 1e6) / 1e3,
    )
