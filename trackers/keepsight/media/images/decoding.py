"""Decoding of JPEG, PNG, WebP and BMP files into the frames that trackers take."""

import functools
import io
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from keepsight.errors import FrameError
from keepsight.geometry import Size
from keepsight.media.images import jpeg

MAX_PIXELS = 8192 * 8192
DAMAGE = (SyntaxError, OSError, ValueError, IndexError, struct.error)
"""What Pillow raises for a bad file."""

# OpenCV would also decode TIFF, AVIF and more, which a server should not take from strangers.
_READERS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "JPEG": JpegImagePlugin.JpegImageFile,
    "PNG": PngImagePlugin.PngImageFile,
    "WebP": WebPImagePlugin.WebPImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
}
_BYTE, _AS_STORED = np.dtype(np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
_PNG_HEADER_BYTES, _BMP_HEADER_BYTES = 33, 2048
_PNG_MAX_CHUNKS = 100_000  # an encoder writes about 8 kB in each
_PNG_CHUNK = struct.Struct(">I4s")
# Compressed text and profiles, and animation: memory and time that add nothing to the picture.
_PNG_EXTRAS = {b"zTXt", b"iTXt", b"iCCP", b"acTL", b"fcTL", b"fdAT"}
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


class ImageInfo(NamedTuple):
    kind: str
    size: Size
    decoding_bytes: int
    """The most memory that `decode_image` takes."""
    decoding_seconds: float
    """Its CPU time, roughly."""
    layout: jpeg.Layout | None


def inspect_image(data: bytes | memoryview) -> ImageInfo:
    """What an image's header says, or a FrameError. Nothing is decoded.

    Pillow would parse any amount of metadata, so it is given only the part of the header that
    describes the pixels. That is alike in all the frames of a video, and is read once.
    """
    kind, layout = _identify(bytes(data[:16])), None
    try:
        if kind == "JPEG":
            layout = jpeg.read_layout(data)
            size, cost = layout.size, (11, 20)
            if layout.single_pass:
                cost = 2 * min(layout.channels, 3), 4
        elif kind == "PNG":
            header = bytes(data[:_PNG_HEADER_BYTES]) + _PNG_CHUNK.pack(0, b"IDAT")
            size, channels = _read_known_header(kind, header)
            deep = header[24] == 16
            cost = (6, 15) if not deep else (4, 10) if channels == 1 else (12, 30)
        elif kind == "BMP":
            size, cost = _read_header(kind, data[:_BMP_HEADER_BYTES])[0], (6, 2)
        else:
            size, cost = _webp_size(data), (11, 20)
    except DAMAGE:
        raise _damaged(kind) from None
    pixels, (bytes_each, nanoseconds_each) = size.width * size.height, cost
    copies = len(data) if kind == "PNG" else 0  # without its extras
    return ImageInfo(
        kind, size, pixels * bytes_each + copies, pixels * nanoseconds_each * 1e-9, layout
    )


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
    kind, size, _, _, layout = inspect_image(data)
    check_pixels(size, max_pixels)
    if layout:
        jpeg.check_scan_count(data, layout)
    pixels = _imdecode(_without_extras(memoryview(data)) if kind == "PNG" else data)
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


def decode_top(
    data: bytes | memoryview, layout: jpeg.Layout, rows: int
) -> NDArray[np.uint8] | None:
    """At least the first `rows` rows of a JPEG, just as `decode_image` has them.

    Gives None where that would save nothing or be wrong: it must then be decoded whole.
    """
    shorter = jpeg.cut_short(memoryview(data), layout, rows)
    return _imdecode(shorter) if shorter else None


def _imdecode(data: bytes | memoryview) -> NDArray[Any] | None:
    try:
        return cv2.imdecode(np.frombuffer(data, _BYTE), _AS_STORED)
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


def _identify(start: bytes) -> str:
    for kind in _READERS:
        _, accepts = Image.OPEN[kind.upper()]
        if accepts and accepts(start):
            return kind
    if not start:
        raise FrameError("the image is empty (0 bytes)")
    if _BASE64_IMAGE.match(start):
        raise FrameError("the image is base64 text; send the file's binary bytes")
    raise FrameError(f"not a JPEG, PNG, WebP or BMP image: it starts with {start!r}")


def _read_header(kind: str, header: bytes | memoryview) -> tuple[Size, int]:
    """The size and the number of channels."""
    image = _READERS[kind](io.BytesIO(header))
    return Size(*image.size), len(image.getbands())


_read_known_header = functools.lru_cache(4096)(_read_header)


def _webp_size(data: bytes | memoryview) -> Size:
    """Pillow opens a WebP only whole, by copying it three times, which a server cannot budget."""
    chunk = bytes(data[12:16])
    if chunk == b"VP8X":
        width, height = (int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
        return Size(width + 1, height + 1)
    if chunk == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return Size((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
    width, height = struct.unpack_from("<HH", data, 26)
    return Size(width & 0x3FFF, height & 0x3FFF)


def _without_extras(png: memoryview) -> bytes | memoryview:
    kept: list[memoryview] = []
    start, position = 0, _PNG_HEADER_BYTES
    for _ in range(_PNG_MAX_CHUNKS):
        if position + _PNG_CHUNK.size > len(png):
            raise _damaged("PNG")
        length, name = _PNG_CHUNK.unpack_from(png, position)
        end = position + _PNG_CHUNK.size + length + 4  # and a checksum
        if name == b"IEND":
            return b"".join((*kept, png[start:end])) if kept else png
        if name in _PNG_EXTRAS:
            kept.append(png[start:position])
            start = end
        position = end
    raise FrameError(f"the PNG image has over {_PNG_MAX_CHUNKS:,} chunks; save it again")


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
