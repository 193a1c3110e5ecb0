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
from keepsight.media.levels import Levels, follow_levels, stretch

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
_PNG_BIT_DEPTH = 24  # its offset in the file
_PNG_MAX_CHUNKS = 100_000  # an encoder writes about 8 kB in each
_PNG_CHUNK = struct.Struct(">I4s")
# Chunks of compressed text, colour profiles and animation. Decoding them would take memory and
# time, and add nothing to the picture.
_PNG_EXTRAS = {b"zTXt", b"iTXt", b"iCCP", b"acTL", b"fcTL", b"fdAT"}
_BASE64_IMAGE = re.compile(rb'"?(data:|/9j/|iVBOR|UklGR|Qk[0-3])')


class PixelLimitError(FrameError):
    code = "too_many_pixels"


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
    jpeg_header: jpeg.JpegHeader | None


class _PixelCost(NamedTuple):
    """What decoding takes for each pixel: bytes at the peak, and time."""

    memory: int
    nanoseconds: int


def inspect_image(data: bytes | memoryview) -> ImageInfo:
    """What an image's header says, or a FrameError. Nothing is decoded.

    Pillow would parse any amount of metadata, so it is given only the part of the header that
    describes the pixels.
    """
    kind, jpeg_header = _identify(bytes(data[:16])), None
    try:
        if kind == "JPEG":
            jpeg_header = jpeg.read_header(data)
            size, cost = jpeg_header.size, _PixelCost(11, 20)
            if jpeg_header.single_pass:
                cost = _PixelCost(2 * min(jpeg_header.channels, 3), 4)
        elif kind == "PNG":
            header = bytes(data[:_PNG_HEADER_BYTES]) + _PNG_CHUNK.pack(0, b"IDAT")
            (size, channels), cost = _read_known_header(kind, header), _PixelCost(6, 15)
            if header[_PNG_BIT_DEPTH] == 16:
                cost = _PixelCost(4, 10) if channels == 1 else _PixelCost(12, 30)
        elif kind == "BMP":
            size, cost = _read_header(kind, data[:_BMP_HEADER_BYTES])[0], _PixelCost(6, 2)
        else:
            size, cost = _webp_size(data), _PixelCost(11, 20)
    except DAMAGE:
        raise _damaged(kind) from None
    pixels = size.width * size.height
    copied = len(data) if kind == "PNG" else 0  # by `_without_extras`
    seconds = pixels * cost.nanoseconds * 1e-9
    return ImageInfo(kind, size, pixels * cost.memory + copied, seconds, jpeg_header)


def decode_image(
    data: bytes | memoryview,
    *,
    levels: Levels | None = None,
    part: bool = False,
    max_pixels: int = MAX_PIXELS,
) -> Decoded:
    """Decode one image, or raise a FrameError that says what is wrong with it.

    Args:
        levels: For 16-bit images, those that decoding the frame before gave.
        part: Whether the image is only a part of a frame, which must not move `levels`.
    """
    kind, size, _, _, jpeg_header = inspect_image(data)
    check_pixels(size, max_pixels)
    if jpeg_header:
        jpeg.check_scan_count(data, jpeg_header)
    pixels = _imdecode(_without_extras(memoryview(data)) if kind == "PNG" else data)
    if pixels is None:
        raise _damaged(kind)
    if pixels.dtype == np.uint16:
        levels = levels if part and levels else follow_levels(pixels, levels)
        pixels = stretch(pixels, levels)
    return Decoded(pixels, levels)


def decode_top(
    data: bytes | memoryview, header: jpeg.JpegHeader, rows: int
) -> NDArray[np.uint8] | None:
    """At least the first `rows` rows of a JPEG, just as `decode_image` has them.

    Gives None where that would save nothing or be wrong: it must then be decoded whole.
    """
    shorter = jpeg.cut_short(memoryview(data), header, rows)
    return _imdecode(shorter) if shorter else None


def _imdecode(data: bytes | memoryview) -> NDArray[Any] | None:
    try:
        return cv2.imdecode(np.frombuffer(data, _BYTE), _AS_STORED)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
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


# All the frames of a video have the same header, so it is parsed once.
_read_known_header = functools.lru_cache(4096)(_read_header)


def _webp_size(data: bytes | memoryview) -> Size:
    """Read from the header. Pillow would copy the whole file three times to learn it."""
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
