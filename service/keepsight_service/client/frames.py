"""Turning a caller's frame into a message, with no more pixels than the trackers will read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from keepsight import ScaledWindow, Size
from keepsight.detections import AnyDetections
from keepsight.errors import FrameError
from keepsight_service.protocol import Header, pack
from keepsight_service.protocol.envelope import Changes, PartHeader, PixelFormat, header_error

Image = NDArray[Any] | bytes | bytearray | memoryview
"""A uint8 array (H×W grey, H×W×3 BGR or H×W×4 BGRA), or the bytes of an image file."""

Encoding = Literal["raw", "png", "jpeg"]

_WHOLE_JPEG = cv2.IMWRITE_JPEG_QUALITY, 90
# Huffman tables of its own make a small file an eighth smaller, for little time.
_PART_JPEG = cv2.IMWRITE_JPEG_QUALITY, 75, cv2.IMWRITE_JPEG_OPTIMIZE, 1
_COARSE_JPEG = cv2.IMWRITE_JPEG_QUALITY, 40, cv2.IMWRITE_JPEG_OPTIMIZE, 1


@dataclass(frozen=True)
class Frame:
    """An image with the options of `update`, for `stream` and `send`."""

    image: Image
    seq: int | None = None
    timestamp: float | None = None
    set: Changes | None = None
    detections: AnyDetections | None = None


def checked_image(image: Image) -> NDArray[np.uint8] | bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, np.ndarray):
        raise FrameError(
            f"frame must be an array or the bytes of an image file, not {type(image).__name__}"
        )
    if image.dtype != np.uint8:
        raise FrameError(f"frame must be uint8, not {image.dtype}")
    if image.ndim == 1:  # a file's bytes, as cv2.imencode and np.fromfile give them
        return image.tobytes()
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise FrameError(f"frame must be H×W, H×W×3 or H×W×4 and not empty; it is {image.shape}")
    return image if image.ndim == 3 else image[..., None]


def size_of(image: NDArray[np.uint8] | bytes) -> Size | None:
    return None if isinstance(image, bytes) else Size(image.shape[1], image.shape[0])


def encode(image: NDArray[np.uint8] | bytes, encoding: Encoding, **fields: Any) -> bytes:
    """The message for a whole image. `fields` go in its header."""
    if isinstance(image, bytes):
        return pack(_header(fields), image)
    if encoding == "raw":
        fields.update(format=_raw_format(image), width=image.shape[1], height=image.shape[0])
    return pack(_header(fields), _payload(image, encoding, _WHOLE_JPEG))


def encode_parts(
    image: NDArray[np.uint8],
    encoding: Encoding,
    parts: Sequence[ScaledWindow],
    coarse: bool = False,
    **fields: Any,
) -> bytes:
    jpeg = _COARSE_JPEG if coarse else _PART_JPEG
    payloads = [_payload(cut(image, part), encoding, jpeg) for part in parts]
    fields["parts"] = [
        dict(zip(PartHeader.model_fields, (*part[:6], len(payload)), strict=True))
        for part, payload in zip(parts, payloads, strict=True)
    ]
    if encoding == "raw":
        fields["format"] = _raw_format(image)
    return pack(_header(fields), *payloads)


def cut(image: NDArray[np.uint8], part: ScaledWindow) -> NDArray[np.uint8]:
    """A window of an image, shrunk in a time that depends only on its new size."""
    x, y, width, height, columns, rows, _, _ = part
    pixels: NDArray[Any] = image[y : y + height, x : x + width]
    if (columns, rows) == (width, height):
        return pixels
    if pixels.strides[2] < 0:  # RGB seen as BGR, which OpenCV would copy whole
        return cut(image[..., ::-1], part)[..., ::-1]
    # Bilinear, as the trackers sample. Averaging every pixel would take far longer than tracking.
    return np.atleast_3d(cv2.resize(pixels, (columns, rows))).astype(np.uint8, copy=False)


def _payload(image: NDArray[np.uint8], encoding: Encoding, jpeg: Sequence[int]) -> memoryview:
    colours = image[..., :3]
    if encoding == "raw":
        return np.ascontiguousarray(colours).reshape(-1).data
    if encoding == "png":
        return cv2.imencode(".png", colours)[1].data
    return cv2.imencode(".jpg", colours, jpeg)[1].data


def _raw_format(image: NDArray[np.uint8]) -> PixelFormat:
    return "gray8" if image.shape[2] == 1 else "bgr24"


def _header(fields: dict[str, Any]) -> Header:
    try:
        return Header(**fields)
    except ValidationError as error:
        raise header_error(error) from None
