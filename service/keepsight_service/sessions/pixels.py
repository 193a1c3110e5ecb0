"""From an envelope's payload to pixels."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight import Part, Size, Window
from keepsight.errors import FrameError
from keepsight.frames import checked_pixels
from keepsight.media.images.decoding import (
    PixelLimitError,
    check_pixels,
    decode_image,
    decode_top,
    inspect_image,
)
from keepsight.media.images.jpeg import HeaderCache
from keepsight.media.levels import Levels
from keepsight.windows.part import check_part, part_at
from keepsight_service.protocol import Envelope, Header
from keepsight_service.protocol.envelope import PartHeader, PixelFormat

Image = bytes | memoryview | NDArray[np.uint8]
"""An image file, raw pixels that a header describes, or a frame that is already decoded."""

# Bytes a pixel, and the view of them that is in BGR order.
_RAW_FORMATS = {
    "gray8": (1, slice(None)),
    "bgr24": (3, slice(None)),
    "rgb24": (3, slice(None, None, -1)),
    "rgba32": (4, slice(2, None, -1)),
}
# A plane of brightness, and then each colour difference at half its width and height.
_YUV_FORMATS = {"nv12": cv2.COLOR_YUV2BGR_NV12, "i420": cv2.COLOR_YUV2BGR_I420}
_YUV_PIXEL_BYTES, _YUV_PIXEL_SECONDS = 3, 1e-9
# Reading the headers of many parts would hold up the event loop, so each is taken to be of the
# costliest kind of image.
_PART_PIXEL_BYTES, _PART_PIXEL_SECONDS = 12, 15e-9


def read_top(
    image: Image, header: Header, jpeg_headers: HeaderCache, size: Size, window: Window
) -> Part | None:
    """A JPEG of the whole frame, decoded only as far down as `window`.

    None if the image is anything else, is not of this `size`, or has to be decoded whole.
    """
    if isinstance(image, np.ndarray) or header.format or header.origin:
        return None
    if not (jpeg := jpeg_headers.read(image)) or jpeg.size != size:
        return None
    pixels = decode_top(image, jpeg, window.y + window.height)
    return None if pixels is None else Part.whole(pixels)


def read_frame(
    image: Image, header: Header, size: Size, levels: Levels | None, max_pixels: int, *, again: bool
) -> tuple[Part | list[Part], Size, Levels | None]:
    """The whole frame or a list of its parts, with its size and its 16-bit levels.

    `size` and `levels` are the last frame's. Parts keep both, and that frame sent `again` keeps
    its levels, so that it gives the same pixels.
    """
    if isinstance(image, np.ndarray):
        pixels = image
    elif header.parts:
        return _read_parts(image, header, size, levels, max_pixels), size, levels
    elif header.format and header.width and header.height:
        check_pixels(raw := Size(header.width, header.height), max_pixels)
        pixels = _read_raw(image, header.format, raw)
    else:
        fixed = again or header.origin is not None
        pixels, levels = decode_image(image, levels=levels, part=fixed, max_pixels=max_pixels)
    if header.origin:
        return [part_at(header.origin, checked_pixels(pixels), size)], size, levels
    whole = Part.whole(pixels)
    return whole, Size(*whole.window[2:]), levels


def _read_parts(
    payload: bytes | memoryview, header: Header, frame: Size, levels: Levels | None, max_pixels: int
) -> list[Part]:
    """Every part's length, size and place is checked before any is decoded."""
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
    image: memoryview, pixel_format: PixelFormat | None, size: Size, levels: Levels | None
) -> NDArray[np.uint8]:
    if pixel_format:
        return _read_raw(image, pixel_format, size)
    try:
        pixels = decode_image(image, levels=levels, part=True, max_pixels=math.prod(size)).pixels
        if (found := pixels.shape[1::-1]) == size:
            return pixels
    except PixelLimitError:
        found = inspect_image(image).size
    raise FrameError("the image is {}×{}, but columns and rows say {}×{}".format(*found, *size))


def _read_raw(
    image: bytes | memoryview, pixel_format: PixelFormat, size: Size
) -> NDArray[np.uint8]:
    width, height = size
    named = f"{width}×{height} {pixel_format}"
    if pixel_format in _RAW_FORMATS:
        channels, as_bgr = _RAW_FORMATS[pixel_format]
        return _as_array(image, (height, width, channels), named)[..., as_bgr]
    if width % 2 or height % 2:
        raise FrameError(f"{named} has an odd side; send an even width and height")
    planes = _as_array(image, (height * 3 // 2, width), named)
    return cv2.cvtColor(planes, _YUV_FORMATS[pixel_format]).astype(np.uint8, copy=False)


def _as_array(image: bytes | memoryview, shape: tuple[int, ...], named: str) -> NDArray[np.uint8]:
    if len(image) != (expected := math.prod(shape)):
        raise FrameError(
            f"{named} is {expected:,} bytes, but the payload has a length of {len(image):,}; "
            "send rows without padding"
        )
    return np.frombuffer(image, np.uint8).reshape(shape)


def _count_pixels(parts: list[PartHeader]) -> int:
    return sum(each.columns * each.rows for each in parts)


def reading_cost(envelope: Envelope, max_pixels: int) -> tuple[float, int]:
    """The seconds and bytes that decoding a frame will take: none if it will be refused."""
    payload = envelope.payload
    if envelope.header.format in _YUV_FORMATS:
        pixels = min(len(payload) * 2 // 3, max_pixels)
        return pixels * _YUV_PIXEL_SECONDS, pixels * _YUV_PIXEL_BYTES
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
