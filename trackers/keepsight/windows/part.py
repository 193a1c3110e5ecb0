"""A part of a frame, which a caller may give in place of the whole, and the checks on one."""

import operator
import reprlib
from collections.abc import Iterable
from typing import NamedTuple

from keepsight.errors import FrameError
from keepsight.frames import checked_pixels
from keepsight.geometry import Size, Window
from keepsight.native.arrays import Pixels

Scale = tuple[float, float]
"""A part's pixels for each of the frame's, across and down."""


class Part(NamedTuple):
    """The pixels of a window of the frame. They may have been shrunk, differently each way."""

    window: Window
    pixels: Pixels

    @classmethod
    def whole(cls, frame: object) -> "Part":
        pixels = checked_pixels(frame)
        return cls(Window(0, 0, pixels.shape[1], pixels.shape[0]), pixels)

    def is_unshrunk(self) -> bool:
        return self.pixels.shape[1::-1] == self.window[2:]

    def sharpness(self, wanted: Scale) -> float:
        """Its resolution divided by the one that is wanted, along the worse axis."""
        (rows, columns, _), (_, _, width, height) = self.pixels.shape, self.window
        return float(min(columns / width / wanted[0], rows / height / wanted[1]))


PartPair = tuple[Part, Part]
"""What one tracker reads: a wide part, and a sharper one near its target. They may be the same."""


def part_at(origin: tuple[int, int], pixels: Pixels, frame: Size) -> Part:
    """Unshrunk pixels whose top left corner is at a caller's `origin`, or a FrameError."""
    try:
        left, top = map(operator.index, origin)
    except (TypeError, ValueError):
        raise FrameError(f"origin must be two whole numbers, not {reprlib.repr(origin)}") from None
    window = Window(left, top, pixels.shape[1], pixels.shape[0])
    _check_fit("the part from that origin", window, frame)
    return Part(window, pixels)


def checked_parts(parts: Iterable[object], frame: Size) -> list[Part]:
    checked = []
    for number, part in enumerate(parts):
        if not isinstance(part, Part):
            raise FrameError(f"part {number} must be a keepsight.Part, not {type(part).__name__}")
        try:
            window = Window(*map(operator.index, part.window))
        except TypeError:
            shown = reprlib.repr(part.window)
            raise FrameError(f"a part's window must be four whole numbers, not {shown}") from None
        pixels = checked_pixels(part.pixels)
        check_part(number, window, Size(pixels.shape[1], pixels.shape[0]), frame)
        checked.append(Part(window, pixels))
    return checked


def check_part(number: int, window: Window, size: Size, frame: Size) -> None:
    """Raise a FrameError unless an image of `size` can stand for this window of the frame."""
    _check_fit(f"part {number}", window, frame)
    if size.width > window.width or size.height > window.height:
        raise FrameError(
            f"part {number} has {size.width}×{size.height} pixels for a window of "
            f"{window.width}×{window.height}; a part may be shrunk, but not enlarged"
        )


def _check_fit(name: str, window: Window, frame: Size) -> None:
    if not Window(0, 0, *frame).covers(window):
        raise FrameError(
            f"{name}, at {tuple(window)}, does not fit in the {frame.width}×{frame.height} frame"
        )
