"""Which parts of a frame to send, from the windows that an earlier result asked for."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from functools import reduce
from types import MappingProxyType
from typing import NamedTuple

from keepsight import Detections, ScaledWindow, Size, Status
from keepsight.model import spread_after
from keepsight.windows.detected import detection_windows
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import MAX_PARTS
from keepsight_service.protocol.messages import RESULTS_KEPT

# The room added on each side of a window for each unanswered frame, as a share of its size.
# Shrunk parts get less, as the server accepts one that misses a window's outer edge.
_MARGIN, _SHRUNK_MARGIN = 1 / 24, 1 / 64
_PART_PIXELS = 2500  # what a part's headers cost, in pixels

# A detector keeps correcting its targets, so they do as well on coarser parts.
_DETECTING_FRAMES = 30  # for so long after a run
_DETECTING_SCALE, _LEAST_SIDE = 0.75, 64  # a side of fewer pixels has none to spare
_NEWCOMER_ROOM = 0.75  # on each side of a detection's window, so that it holds a first search

Runs = Mapping[int, Detections]
"""The detections that went with recent frames, by those frames' seq."""
_NO_RUNS: Runs = MappingProxyType({})


class WindowRequest(NamedTuple):
    """The windows that the result of frame `seq` asked for. The frame's size may be unknown."""

    seq: int
    size: Size | None
    windows: Sequence[ScaledWindow]


class WindowHistory:
    """The windows that the latest results asked for. With `exact`, parts are never shrunk."""

    def __init__(self, info: SessionInfo, exact: bool) -> None:
        self._exact = exact
        self._requests: deque[WindowRequest] = deque(maxlen=RESULTS_KEPT)
        self.runs: dict[int, Detections] = {}
        self.add(info, Size(info.width, info.height))

    @property
    def latest(self) -> WindowRequest:
        return self._requests[-1]

    def add(self, result: FrameResult | SessionInfo, size: Size | None) -> None:
        windows = result.windows
        # A lost target's `windows` hold one tile of its search, but exact boxes need all of it.
        if self._exact and any(target.status is Status.LOST for target in result.targets):
            windows = [ScaledWindow(*result.window, *result.window[2:])]
        self._requests.append(WindowRequest(result.seq, size, windows))

    def add_run(self, seq: int, detections: Detections | None) -> None:
        """Note what goes with a frame. Runs that no unanswered frame can need are forgotten."""
        oldest = min(seq, self._requests[0].seq) - _DETECTING_FRAMES
        self.runs = {n: run for n, run in self.runs.items() if n > oldest and n != seq}
        if detections:
            self.runs[seq] = detections

    def to_cut_by(self, early: int) -> WindowRequest:
        """The request for a frame that is sent after `early` more results than it had to wait for.

        Boxes depend a little on how shrunk parts are cut. So that every run gives the same boxes,
        results that happened to come early are not used.
        """
        skipped = 0 if self._exact else min(max(early, 0), len(self._requests) - 1)
        return self._requests[-1 - skipped]

    def restart(self, latest: WindowRequest) -> None:
        self._requests = deque([latest], RESULTS_KEPT)


def plan_parts(
    request: WindowRequest, after: int, seq: int, *, shrink: bool, runs: Runs = _NO_RUNS
) -> list[ScaledWindow]:
    """The parts of frame `seq`, which follows frame `after`. With none, it must go whole."""
    if not (request.size and request.windows and request.seq <= after < seq):
        return []
    # Detections need a picture of the whole frame, which is asked for once a detector has run.
    if seq in runs and not (shrink and request.windows[0].window == (0, 0, *request.size)):
        return []
    windows = []
    for window in request.windows:
        asked = window if shrink else window._replace(columns=window.width, rows=window.height)
        windows.append(_forecast(asked, request.size, after - request.seq, seq - after))
    if shrink and is_detecting(runs, seq):
        windows += _around_detections(runs, request.size, request.seq, seq)
        windows = [_coarser(window) for window in windows]
    parts: list[ScaledWindow] = []
    for window in windows:
        _add(parts, window)
    if len(parts) == 1:
        return parts
    union = reduce(ScaledWindow.union, parts)
    apart = sum(part.pixels + _PART_PIXELS for part in parts)
    return parts if apart < union.pixels and len(parts) <= MAX_PARTS else [union]


def is_detecting(runs: Runs, seq: int) -> bool:
    return any(0 <= seq - earlier < _DETECTING_FRAMES for earlier in runs)


def _around_detections(runs: Runs, size: Size, answered: int, seq: int) -> list[ScaledWindow]:
    """What this frame's detections need, and the targets that unanswered ones may have started."""
    windows = detection_windows(runs[seq], size, seq) if seq in runs else []
    for earlier, run in runs.items():
        if answered < earlier < seq:
            around = detection_windows(run.with_seq(None), size, seq)
            windows += (_moved(window, size, 0, _NEWCOMER_ROOM) for window in around)
    return windows


def _coarser(window: ScaledWindow) -> ScaledWindow:
    columns, rows = (
        max(math.ceil(side * _DETECTING_SCALE), min(side, _LEAST_SIDE)) for side in window[4:6]
    )
    return window._replace(columns=columns, rows=rows)


def _forecast(window: ScaledWindow, frame: Size, ahead: int, elapsed: int) -> ScaledWindow:
    """Where a window may be after `ahead` more frames, and then a gap that widens the search."""
    if not ahead and elapsed == 1:
        return window
    margin = _MARGIN if window[4:6] == window[2:4] else _SHRUNK_MARGIN
    room = ahead * margin + (spread_after(elapsed) - 1) / 2
    return _moved(window, frame, ahead + elapsed - 1, room)


def _moved(window: ScaledWindow, frame: Size, frames: int, room: float) -> ScaledWindow:
    """After so many frames at its speed, and with that share of its size added on each side."""
    x, y, width, height, columns, rows, dx, dy = window
    left, wide = _span(x, width, dx * frames, room * width, frame.width)
    top, tall = _span(y, height, dy * frames, room * height, frame.height)
    scaled = math.ceil(wide * columns / width), math.ceil(tall * rows / height)
    return ScaledWindow(left, top, wide, tall, *scaled)


def _span(start: int, length: int, shift: int, room: float, limit: int) -> tuple[int, int]:
    """One axis of a forecast. It covers half of `shift` as well, in case the target slows down.

    A side that lies on the frame's edge stays there, as the unclipped window may reach beyond it.
    """
    shift = min(max(shift, -start - length // 2), limit - start - length // 2)
    low = max(int(start + min(shift, shift / 2) - room), 0) if start else 0
    end = start + length
    high = min(math.ceil(end + max(shift, shift / 2) + room), limit) if end < limit else limit
    return low, high - low


def _add(parts: list[ScaledWindow], new: ScaledWindow) -> None:
    """Add a part, or join it to one that it overlaps if their union costs less than the two."""
    for index, part in enumerate(parts):
        if part.window.shared_area(new.window):
            union = part.union(new)
            if union.pixels <= part.pixels + new.pixels + _PART_PIXELS:
                parts[index] = union
                return
    parts.append(new)
