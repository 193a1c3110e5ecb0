"""MJPEG as network cameras send it: JPEG images with lines of text between them.

The text should be multipart headers, but cameras misplace the boundary, and leave out or misstate
the type and the length. FFmpeg refuses those, so the images are found by their own markers, and
given to it under correct headers.
"""

import re
import struct
from collections.abc import Iterable, Iterator

from keepsight.media.images import jpeg

_START = jpeg.START + b"\xff"
_TEXT_THEN_IMAGE = re.compile(rb"[\s -~]*" + _START)
_END_OR_START = re.compile(jpeg.END + b"|" + _START)
_MAX_IMAGE_BYTES = 64 << 20  # an image that has not ended by then never will
_PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"


def is_mjpeg(head: bytes) -> bool:
    """Whether a stream that starts with these bytes is one of JPEG images."""
    return bool(_TEXT_THEN_IMAGE.match(head))


def as_multipart(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each image as a well-formed part, as soon as its last byte has come."""
    pending, searched = bytearray(), 0
    for chunk in chunks:
        pending += chunk
        while (start := pending.find(_START)) >= 0:
            del pending[:start]
            if (end := _end_of_image(pending, searched)) is None:
                searched = len(pending) - len(_START)
                break
            yield _PART % (end, pending[:end])
            del pending[:end]
            searched = 0
        if len(pending) > _MAX_IMAGE_BYTES:
            pending, searched = bytearray(), 0


def _end_of_image(data: bytearray, searched: int) -> int | None:
    """Where the image that `data` starts with ends, or `None` if more of it is to come.

    The first `searched` bytes are known to hold no end. An image that was cut off ends where the
    next one starts.
    """
    try:  # a thumbnail inside the header has markers of its own
        begin = max(jpeg.read_header(data).scan.stop, searched)
    except (struct.error, IndexError):
        return None
    except ValueError:  # the decoder will report this frame as damaged
        begin = len(_START)
    if not (marker := _END_OR_START.search(data, begin)):
        return None
    return marker.end() if marker[0] == jpeg.END else marker.start()
