"""From an envelope's payload to pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from keepsight import Part, Size, Window
from keepsight.errors import FrameError
from keepsight.frames import checked_pixels
from keepsight.media.images.decoding import (
    Decoded,
    Levels,
    PixelLimitError,
    check_pixels,
    decode_image,
    decode_top,
    inspect_image,
)
from keepsight.media.images.jpeg import Layouts
from keepsight.windows.parts import check_part
from keepsight_service.protocol import Envelope, Header
from keepsight_service.protocol.envelope import PartHeader, PixelFormat

Image = bytes | memoryview | NDArray[np.uint8]
"""An image file, raw pixels that a header describes, or a frame that is already decoded."""

# Bytes a pixel, and the view of them that is in BGR order.
_RAW_LAYOUTS = {
    "gray8": (1, slice(None)),
    "bgr24": (3, slice(None)),
    "rgb24": (3, slice(None, None, -1)),
    "rgba32": (4, slice(2, None, -1)),
}
# Parts are costed unread, as images of the costliest kinds, so that many don't hold up the loop.
_PART_PIXEL_BYTES, _PART_PIXEL_SECONDS = 12, 15e-9


def read_top(
    image: Image, header: Header, layouts: Layouts, size: Size, window: Window
) -> Part | None:
    """A whole JPEG of the usual size, decoded only as far down as `window`, where that can be."""
    if isinstance(image, np.ndarray) or header.format or header.origin:
        return None
    if not (layout := layouts.read(image)) or layout.size != size:
        return None
    pixels = decode_top(image, layout, window.y + window.height)
    return None if pixels is None else Part.whole(pixels)


def read_pixels(image: Image, header: Header, levels: Levels | None, max_pixels: int) -> Decoded:
    if isinstance(image, np.ndarray):
        return Decoded(image, levels)
    if not (header.format and header.width and header.height):
        return decode_image(
            image, levels=levels, part=header.origin is not None, max_pixels=max_pixels
        )
    check_pixels(size := Size(header.width, header.height), max_pixels)
    return Decoded(_read_raw(image, header.format, size), levels)


def read_parts(
    payload: bytes | memoryview, header: Header, frame: Size, levels: Levels | None, max_pixels: int
) -> list[Part]:
    """Nothing is decoded unless the header's account of all the parts is sound."""
    listed, data = header.parts or [], memoryview(payload)
    if (length := sum(each.length for each in listed)) != len(data):
        raise FrameError(
            f"the parts' lengths add up to {length:,} bytes, but the payload has {len(data):,}"
        )
    if (count := _count_pixels(listed)) > max_pixels:
        raise PixelLimitError(
            f"the parts have {count:,} pixels in all, over the limit of {max_pixels:,}; "
            "send the whole frame"
        )
    for number, each in enumerate(listed):
        check_part(number, each.window, each.size, frame)
    parts, start = [], 0
    for number, each in enumerate(listed):
        image, start = data[start : start + each.length], start + each.length
        try:
            pixels = _read_part(image, header.format, each.size, levels)
            parts.append(Part(each.window, checked_pixels(pixels)))
        except FrameError as error:
            raise FrameError(f"part {number}: {error}") from None
    return parts


def _read_part(
    image: memoryview, layout: PixelFormat | None, size: Size, levels: Levels | None
) -> NDArray[np.uint8]:
    if layout:
        return _read_raw(image, layout, size)
    try:
        pixels = decode_image(image, levels=levels, part=True, max_pixels=math.prod(size)).pixels
        if (found := pixels.shape[1::-1]) == size:
            return pixels
    except PixelLimitError:
        found = inspect_image(image).size
    raise FrameError("the image is {}×{}, but columns and rows say {}×{}".format(*found, *size))


def _read_raw(image: bytes | memoryview, layout: PixelFormat, size: Size) -> NDArray[np.uint8]:
    (width, height), (channels, as_bgr) = size, _RAW_LAYOUTS[layout]
    if len(image) != (expected := width * height * channels):
        raise FrameError(
            f"{width}×{height} {layout} is {expected:,} bytes, but the "
            f"payload has a length of {len(image):,}; send rows without padding"
        )
    return np.frombuffer(image, np.uint8).reshape(height, width, channels)[..., as_bgr]


def _count_pixels(parts: list[PartHeader]) -> int:
    return sum(each.columns * each.rows for each in parts)


def reading_cost(envelope: Envelope, max_pixels: int) -> tuple[float, int]:
    """The seconds and the bytes that a frame's pixels will take: none if it will be refused."""
    payload = envelope.payload
    if envelope.header.format:
        return 0, 0  # raw pixels are read in place
    if parts := envelope.header.parts:
        if (pixels := _count_pixels(parts)) > max_pixels:
            return 0, 0
        return pixels * _PART_PIXEL_SECONDS, pixels * _PART_PIXEL_BYTES + len(payload)
    try:
        image = inspect_image(payload)
        check_pixels(image.size, max_pixels)
    except FrameError:
        return 0, 0
    return image.decoding_seconds, image.decoding_bytes + len(payload)  # `decode_top` copies it
