"""Which parts of a frame to send, from the windows that an earlier result asked for."""

import math
from collections import deque
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from keepsight import ScaledWindow, Size
from keepsight.model import spread_after
from keepsight_service.protocol.envelope import MAX_PARTS
from keepsight_service.protocol.messages import RESULTS_KEPT

# Of a window's size: the room on each side for each frame that is not yet answered. Shrunk parts
# get less, as the server lets them lack a window's rim.
_MARGIN, _SHRUNK_MARGIN = 1 / 24, 1 / 64
_PART_PIXELS = 2500  # what a part's headers cost, in pixels


class Request(NamedTuple):
    """The windows that the result of frame `seq` asked for. The frame's size may be unknown."""

    seq: int
    size: Size | None
    windows: Sequence[ScaledWindow]


class Requests(deque[Request]):
    """Those of the latest results."""

    def __init__(self, first: Request) -> None:
        super().__init__([first], RESULTS_KEPT)

    def before(self, results: int) -> Request:
        """So many before the latest, or as near as is known."""
        return self[-1 - min(max(results, 0), len(self) - 1)]

    def restart(self, latest: Request) -> None:
        self.clear()
        self.append(latest)


def plan_parts(request: Request, after: int, seq: int, *, shrink: bool) -> list[ScaledWindow]:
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
    """The target may slow down, and a window that the frame's edge has cut may go on beyond it."""
    shift = min(max(shift, -start - length // 2), limit - start - length // 2)
    low = max(int(start + min(shift, shift / 2) - room), 0) if start else 0
    end = start + length
    high = min(math.ceil(end + max(shift, shift / 2) + room), limit) if end < limit else limit
    return low, high - low


def _add(parts: list[ScaledWindow], new: ScaledWindow) -> None:
    """Joined to another, if one part costs less than the two."""
    for index, part in enumerate(parts):
        if part.window.shared_area(new.window):
            union = part.union(new)
            if union.pixels <= part.pixels + new.pixels + _PART_PIXELS:
                parts[index] = union
                return
    parts.append(new)
