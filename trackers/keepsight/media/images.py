"""Decoding of JPEG, PNG, WebP and BMP files into the frames that trackers take."""

import re
import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from keepsight.errors import FrameError
from keepsight.geometry import Size

MAX_PIXELS = 8192 * 8192

_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_MAX_SEGMENTS = 4096
_JPEG_MAX_SCANS = 100  # a progressive JPEG has about ten
_BASELINE, _SCAN, _RESTARTS, _EXIF = 0xC0, 0xDA, 0xDD, 0xE1
_JPEG_NOT_PLAIN = _JPEG_FRAME_MARKERS - {_BASELINE} | {_RESTARTS, _EXIF}
_BASE64_IMAGE = re.compile(rb'"?(data:|/9j/|iVBOR|UklGR|Qk[0-3])')


class PixelLimitError(FrameError):
    code = "too_many_pixels"


class Levels(NamedTuple):
    """The 16-bit values that become black and white."""

    black: float
    white: float


class Decoded(NamedTuple):
    pixels: NDArray[np.uint8]
    """H×W grey or H×W×3 BGR, turned as EXIF says."""
    levels: Levels | None
    """To be passed with the next image of the same video."""


def decode_image(
    data: bytes | memoryview,
    *,
    levels: Levels | None = None,
    part: bool = False,
    max_pixels: int = MAX_PIXELS,
) -> Decoded:
    """Decode one image, or raise a FrameError that says what is wrong with it.

    An image that is only a `part` of a frame takes `levels` as they are.
    """
    kind, size = _identify(memoryview(data))
    check_pixels(size, max_pixels)
    pixels = _imdecode(data)
    if pixels is None:
        raise _damaged(kind)
    if pixels.dtype == np.uint16:
        return stretch(pixels, levels, part=part)
    return Decoded(pixels, levels)


def stretch(pixels: NDArray[np.uint16], levels: Levels | None, *, part: bool = False) -> Decoded:
    """A 16-bit frame in 8 bits, given the `levels` of the frame before it."""
    levels = levels if part and levels else _follow_levels(pixels, levels)
    gain = 255 / (levels.white - levels.black)
    scaled = cv2.addWeighted(pixels, gain, pixels, 0, -gain * levels.black, dtype=cv2.CV_8U)
    return Decoded(scaled.astype(np.uint8, copy=False), levels)


def decode_top(data: bytes | memoryview, size: Size, rows: int) -> NDArray[np.uint8] | None:
    """At least the first `rows` rows of a plain JPEG of that size, just as `decode_image` has them.

    A JPEG is coded from the top down, so one that claims to be shorter decodes in less time.
    Gives None where that would save nothing or be wrong: any other image must be decoded whole.
    """
    height = (rows + 17) // 16 * 16  # whole blocks, with the row that chroma is blended from
    if height >= size.height or (bytes(data[:2]), bytes(data[-2:])) != (b"\xff\xd8", b"\xff\xd9"):
        return None
    try:
        segments = list(_jpeg_segments(memoryview(data)))
    except (struct.error, ValueError):
        return None
    positions = dict(reversed(segments))
    if positions.keys() & _JPEG_NOT_PLAIN or _BASELINE not in positions:
        return None
    at = positions[_BASELINE] + 5
    if divmod(int.from_bytes(data[at : at + 4]), 2**16) != (size.height, size.width):
        return None
    # Without its end marker, or the decoder would find the unread rows and print a warning.
    shorter = b"".join((data[:at], struct.pack(">H", height), data[at + 2 : -2]))
    return _imdecode(shorter)


def _imdecode(data: bytes | memoryview) -> NDArray[Any] | None:
    try:
        return cv2.imdecode(
            np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
        )
    except cv2.error:
        return None


def check_pixels(size: Size, max_pixels: int) -> None:
    if size.width * size.height > max_pixels:
        raise PixelLimitError(
            f"the frame is {size.width}×{size.height}, over the limit of {max_pixels:,} pixels; "
            "scale it down"
        )


def _damaged(kind: str) -> FrameError:
    return FrameError(f"the {kind} image is truncated or damaged; send the whole file")


def _identify(data: memoryview) -> tuple[str, Size]:
    """The format and size from the header alone. OpenCV would also decode TIFF, AVIF and more."""
    start = bytes(data[:16])
    if start.startswith(b"\xff\xd8"):
        kind, read_size = "JPEG", _jpeg_size
    elif start.startswith(b"\x89PNG"):
        kind, read_size = "PNG", _png_size
    elif start.startswith(b"RIFF") and start[8:12] == b"WEBP":
        kind, read_size = "WebP", _webp_size
    elif start.startswith(b"BM"):
        kind, read_size = "BMP", _bmp_size
    elif not start:
        raise FrameError("the image is empty (0 bytes)")
    elif _BASE64_IMAGE.match(start):
        raise FrameError("the image is base64 text; send the file's binary bytes")
    else:
        raise FrameError(f"not a JPEG, PNG, WebP or BMP image: it starts with {start!r}")
    try:
        return kind, read_size(data)
    except (struct.error, ValueError):
        raise _damaged(kind) from None


def _jpeg_segments(data: memoryview) -> Iterator[tuple[int, int]]:
    """Each marker and its position, up to the first scan."""
    position = 2
    for _ in range(_JPEG_MAX_SEGMENTS):
        lead, marker, length = struct.unpack_from(">BBH", data, position)
        if lead != 0xFF or marker in (0x00, 0xFF):
            position += 1  # padding, which decoders skip
        elif marker == 0x01 or 0xD0 <= marker <= 0xD9:
            position += 2  # a marker without a length
        else:
            yield marker, position
            if marker == _SCAN:
                return
            position += 2 + length
    raise ValueError("no scan")


def _jpeg_size(data: memoryview) -> Size:
    *segments, (_, scan) = _jpeg_segments(data)
    for marker, position in segments:
        if marker in _JPEG_FRAME_MARKERS:
            height, width, channels = struct.unpack_from(">HHB", data, position + 5)
            if marker != _BASELINE or struct.unpack_from("B", data, scan + 4) != (channels,):
                _check_scan_count(data[scan:])
            return Size(width, height)
    raise ValueError("no frame header")


def _check_scan_count(scans: memoryview) -> None:
    """Each scan is a pass over the whole picture, so a small file of thousands takes minutes."""
    markers = islice(re.finditer(rb"\xff[\xda\xd9]", scans), _JPEG_MAX_SCANS + 1)
    if [marker[0] for marker in markers] == [b"\xff\xda"] * (_JPEG_MAX_SCANS + 1):
        raise FrameError(f"the JPEG image has over {_JPEG_MAX_SCANS} scans; save it again")


def _png_size(data: memoryview) -> Size:
    chunk, width, height = struct.unpack_from(">4sII", data, 12)
    if chunk != b"IHDR":
        raise ValueError("no image header")
    return Size(width, height)


def _webp_size(data: memoryview) -> Size:
    chunk = bytes(data[12:16])
    if chunk == b"VP8X":
        width, height = (int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
        return Size(width + 1, height + 1)
    if chunk == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return Size((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
    if chunk == b"VP8 ":
        width, height = struct.unpack_from("<HH", data, 26)
        return Size(width & 0x3FFF, height & 0x3FFF)
    raise ValueError("no image header")


def _bmp_size(data: memoryview) -> Size:
    (header_length,) = struct.unpack_from("<I", data, 14)
    width, height = struct.unpack_from("<HH" if header_length == 12 else "<ii", data, 18)
    return Size(abs(width), abs(height))  # a negative height means rows from the top


def _follow_levels(pixels: NDArray[np.uint16], levels: Levels | None) -> Levels:
    """Levels that stay fixed while the scene fits them, and otherwise move a little each frame.

    A thermal camera uses a sliver of the 16-bit range, so that sliver must be stretched, but
    stretching each frame by itself would make the picture flicker.
    """
    sample = pixels[:: 1 + pixels.shape[0] // 128, :: 1 + pixels.shape[1] // 128]
    low, high = map(float, np.percentile(sample, (0.1, 99.9)))  # dead pixels don't count
    spread = high - low
    if spread > 65535 / 4:
        fitting = Levels(0.0, 65535.0)  # an ordinary picture: the same as its 8-bit version
    else:
        margin = max(spread / 8, 8.0)
        fitting = Levels(low - margin, high + margin)
    if levels is None:
        return fitting
    inside = levels.black <= low and high <= levels.white
    if inside and not 0 < spread < (levels.white - levels.black) / 8:  # 0: the shutter is closed
        return levels
    return Levels(*(old + (new - old) / 16 for old, new in zip(levels, fitting, strict=True)))
