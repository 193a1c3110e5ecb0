"""Which parts of a frame to send, from the windows that an earlier result asked for."""

import math
from collections import deque
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from keepsight import ScaledWindow, Size, Status
from keepsight.model import spread_after
from keepsight_service.protocol import FrameResult, SessionInfo
from keepsight_service.protocol.envelope import MAX_PARTS
from keepsight_service.protocol.messages import RESULTS_KEPT

# The room added on each side of a window for each unanswered frame, as a share of its size.
# Shrunk parts get less, as the server accepts one that misses a window's outer edge.
_MARGIN, _SHRUNK_MARGIN = 1 / 24, 1 / 64
_PART_PIXELS = 2500  # what a part's headers cost, in pixels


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

    def to_cut_by(self, early: int) -> WindowRequest:
        """The request for a frame that is sent after `early` more results than it had to wait for.

        Boxes depend a little on how shrunk parts are cut. So that every run gives the same boxes,
        results that happened to come early are not used.
        """
        skipped = 0 if self._exact else min(max(early, 0), len(self._requests) - 1)
        return self._requests[-1 - skipped]

    def restart(self, latest: WindowRequest) -> None:
        self._requests = deque([latest], RESULTS_KEPT)


def plan_parts(request: WindowRequest, after: int, seq: int, *, shrink: bool) -> list[ScaledWindow]:
    """The parts of frame `seq`, which follows frame `after`. With none, it must go whole."""
    if not (request.size and request.windows and request.seq <= after < seq):
        return []
    parts: list[ScaledWindow] = []
    for window in request.windows:
        asked = window if shrink else window._replace(columns=window.width, rows=window.height)
        _add(parts, _forecast(asked, request.size, after - request.seq, seq - after))
    if len(parts) == 1:
        return parts
    union = reduce(ScaledWindow.union, parts)
    apart = sum(part.pixels + _PART_PIXELS for part in parts)
    return parts if apart < union.pixels and len(parts) <= MAX_PARTS else [union]


def _forecast(window: ScaledWindow, frame: Size, ahead: int, elapsed: int) -> ScaledWindow:
    """Where a window may be after `ahead` more frames, and then a gap that widens the search."""
    if not ahead and elapsed == 1:
        return window
    x, y, width, height, columns, rows, dx, dy = window
    margin = _MARGIN if (columns, rows) == (width, height) else _SHRUNK_MARGIN
    room, frames = ahead * margin + (spread_after(elapsed) - 1) / 2, ahead + elapsed - 1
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
