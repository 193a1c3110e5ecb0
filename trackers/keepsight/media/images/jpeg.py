"""Reading a JPEG's header, and cutting it short so that only its top rows are decoded.

A JPEG is coded from the top down. If its frame header claims a smaller height, the decoder stops
there, with the very pixels that the whole file would give. No library offers that, nor says where
in the file the height is, so the segments are walked here.
"""

import math
import re
import struct
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from keepsight.errors import FrameError
from keepsight.geometry import Size

START, END = b"\xff\xd8", b"\xff\xd9"

_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL = {0xC0, 0xC1}
_SCAN, _RESTART_INTERVAL, _EXIF, _EXTENSION = 0xDA, 0xDD, 0xE1, 0xE2
_MAX_SEGMENTS = 4096
_MAX_SCANS = 100  # a progressive JPEG has about ten
_SEGMENT = struct.Struct(">BBH")
_FRAME = struct.Struct(">xB2xBHHB")
_KEPT_HEADER_BYTES = 4096
_READ_AHEAD = bytes(32)  # the decoder fails unless it can read a little past the last block
_PROBE = cv2.imencode(".jpg", np.array([[255, 0, 0], [0, 0, 0]], np.uint8))[1].tobytes()


class JpegHeader(NamedTuple):
    """What a JPEG's header says. Each slice is a segment of the file, from its marker on."""

    frame: slice
    scan: slice
    others: dict[int, list[slice]]
    single_pass: bool
    """Whether the first scan is the whole picture."""
    size: Size
    channels: int


class HeaderCache:
    """`read_header` for one video. A camera's frames share a header, which is read once."""

    def __init__(self) -> None:
        self._known: tuple[bytes, JpegHeader] | None = None

    def read(self, data: bytes | memoryview) -> JpegHeader | None:
        """`None` unless it is a JPEG whose header is intact. Equal headers give one object."""
        if (known := self._known) and bytes(data[: len(known[0])]) == known[0]:
            return known[1]
        if data[:2] != START:
            return None
        try:
            header = read_header(data)
        except (struct.error, ValueError, IndexError):
            return None
        if header.scan.stop <= min(len(data), _KEPT_HEADER_BYTES):
            self._known = bytes(data[: header.scan.stop]), header
        return header


def read_header(data: bytes | bytearray | memoryview) -> JpegHeader:
    """Raises ValueError, IndexError or struct.error if the header is damaged."""
    position, frame = len(START), None
    others: dict[int, list[slice]] = {}
    for _ in range(_MAX_SEGMENTS):
        lead, marker, length = _SEGMENT.unpack_from(data, position)
        if lead != 0xFF or marker in (0x00, 0xFF):
            position += 1  # padding, which decoders skip
            continue
        if marker == 0x01 or 0xD0 <= marker <= 0xD9:
            position += 2  # a marker without a length
            continue
        segment = slice(position, position + 2 + length)
        if marker == _SCAN and frame:
            kind, bits, height, width, channels = _FRAME.unpack(data[frame][: _FRAME.size])
            if bits != 8 or channels not in (1, 3, 4) or not width * height:
                raise ValueError("no picture that can be decoded")
            single_pass = kind in _SEQUENTIAL and data[segment][4] == channels
            return JpegHeader(frame, segment, others, single_pass, Size(width, height), channels)
        if marker in _FRAME_MARKERS:
            frame = frame or segment
        elif marker in (_RESTART_INTERVAL, _EXIF, _EXTENSION):
            others.setdefault(marker, []).append(segment)
        position = segment.stop
    raise ValueError("no scan")


def check_scan_count(data: bytes | memoryview, header: JpegHeader) -> None:
    """Each scan is a pass over the whole picture, so a small file of thousands takes minutes."""
    if header.single_pass:
        return
    markers = islice(re.finditer(rb"\xff[\xda\xd9]", data[header.scan.start :]), _MAX_SCANS + 1)
    if [marker[0] for marker in markers] == [b"\xff\xda"] * (_MAX_SCANS + 1):
        raise FrameError(f"the JPEG image has over {_MAX_SCANS} scans; save it again")


def cut_short(data: memoryview, header: JpegHeader, rows: int) -> bytes | None:
    """A JPEG of at least the first `rows` rows of this one. `None` if it cannot be cut."""
    height = (rows + 17) // 16 * 16  # in whole blocks, with two more rows to blend chroma from
    if height >= header.size.height or not header.single_pass:
        return None
    try:
        end = _end_of_rows(data, header, height)
    except (ValueError, IndexError, ZeroDivisionError):
        return None
    if end is None or (_EXIF in header.others and _is_turned(data, header.others[_EXIF])):
        return None
    at = header.frame.start + 5
    return b"".join((data[:at], height.to_bytes(2), data[at + 2 : end], _READ_AHEAD))


def _end_of_rows(data: memoryview, header: JpegHeader, rows: int) -> int | None:
    """The first marker after the wanted rows, or `None` if the file is truncated.

    The cut goes before it: a decoder that reaches a marker over unread rows prints a warning.
    """
    intervals = header.others.get(_RESTART_INTERVAL)
    interval = int.from_bytes(data[intervals[-1]][4:]) if intervals else 0
    if not interval and _EXTENSION not in header.others and data[-2:] == END:
        return len(data) - len(END)
    # Otherwise search: the scan may hold restart markers, and padding or a phone's second picture
    # may follow it.
    scan = np.frombuffer(data, np.uint8, offset=header.scan.stop)
    escapes = scan[:-1] == 0xFF
    if np.count_nonzero(escapes) > len(scan) // 4:  # junk, whose markers would fill memory
        return None
    places = np.flatnonzero(escapes)
    places = places[(scan[places + 1] != 0x00) & (scan[places + 1] != 0xFF)]
    last = int(np.argmax(scan[places + 1] & 0xF8 != 0xD0))
    if scan[places[last] + 1] != END[1]:
        return None
    if interval:
        wanted = Size(header.size.width, rows)
        last = min(last, math.ceil(_count_units(data[header.frame], wanted) / interval) - 1)
    return int(header.scan.stop + places[last])


def _count_units(frame_header: memoryview, size: Size) -> int:
    """The number of minimum coded units, which is what a restart interval counts."""
    sampling = bytes(frame_header[11::3]) if frame_header[9] > 1 else b"\x11"
    across, down = max(each >> 4 for each in sampling), max(each & 15 for each in sampling)
    return math.ceil(size.width / (8 * across)) * math.ceil(size.height / (8 * down))


def _is_turned(data: memoryview, exif: list[slice]) -> bool:
    """Whether OpenCV would turn or mirror the picture, found by giving a tiny one the same EXIF."""
    probe = b"".join((START, *(data[segment] for segment in exif), _PROBE[len(START) :]))
    pixels = cv2.imdecode(np.frombuffer(probe, np.uint8), cv2.IMREAD_GRAYSCALE)
    return pixels is None or pixels.shape != (2, 3) or bool(pixels[0, 0] < 128)
