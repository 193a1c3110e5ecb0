"""Noticing that a part of a video file is lost.

FFmpeg steps over damage, or stops at it, and at most says so in its log. That log can be turned on
only for the whole process, so losses are found from the packets instead: as bytes that belong to
no packet, and are too many to be the container's own headers.
"""

import os
import re
import struct
from pathlib import Path
from typing import Any

import av
from av.video.stream import VideoStream

from keepsight.media.video.inputs import Input

MP4, MATROSKA = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"

_PACKET_HEADER_BYTES = 80  # the most between two packets of an intact Matroska or FLV file
_INDEX_BYTES, _ENTRY_BYTES = 256, 32  # the most that a track's index takes, and each entry in it
_SLACK_SECONDS = 0.1  # by which the last packet of an intact file may end before its duration
_SAMPLE_BYTES = 16  # the most that an MP4 fragment's index takes for each packet
_MP4_BOX = struct.Struct(">I4s")
_MATROSKA_METADATA = re.compile(rb"\x12\x54\xc3\x67|\x19\x41\xa4\x69")  # tags or attachments
# Each of these ends with the size that the file's header states.
_MATROSKA_SIZE = re.compile(rb"\x1a\x45\xdf\xa3.{,64}?\x18\x53\x80\x67([^\0].{7})", re.DOTALL)
_FLV_SIZE = re.compile(rb"FLV.*?\x08filesize\0(.{8})", re.DOTALL)
_WMV_SIZE = re.compile(rb"\x30\x26\xb2\x75.*?\xa1\xdc\xab\x8c.{36}(.{8})", re.DOTALL)
_WMV_BLOCK_SIZE = re.compile(_WMV_SIZE.pattern + rb".{44}(.{4})", re.DOTALL)
_WMV_BLOCK_START = b"\x82\0\0"


class DamageMonitor:
    """Must be shown the packets of every track, in the order that they are read.

    Attributes:
        count: How many places so far may have lost packets.
    """

    def __init__(self, opened: Input, video: VideoStream, path: Path | None) -> None:
        """`path` is the file, if it is on disk."""
        self.count = 0
        self._file, self._head, self._video = opened.file, opened.head, video
        self._path = path
        found = _WMV_BLOCK_SIZE.match(opened.head)
        self._wmv_block_size = int.from_bytes(found[2], "little") if found else 0
        # An `mvex` box before the first frames announces that fragments follow.
        announced = b"mvex" in opened.head.partition(b"mdat")[0]
        self._fragmented = self._file.format.name == MP4 and (announced or not video.frames)
        self._back_to_back = self._file.format.name in (MATROSKA, "flv")
        # Other formats have padding or tables between their packets, so a gap says nothing.
        self._measured = self._fragmented or self._back_to_back
        self._last: av.Packet[Any] | None = None  # of the video
        self._position: int | None = None  # of the last packet of any track
        self._read_to = 0  # the offset just after the furthest packet
        self._reached = 0.0  # the time at which the latest packet ends
        self._skipped = 0  # the widest gap between packets, since the last of the video's
        self._run = self._longest_run = 0  # packets with no gap between them
        self._entries = 0  # how many an index at the end of the file would have for a track
        self._largest = 0  # of the packets

    def see(self, packet: "av.Packet[Any]") -> None:
        self.count += packet.is_corrupt
        if self._measured:
            self._measure(packet)
        if packet.stream_index == self._video.index:
            self.count += self._follows_a_loss(packet)
            self._entries += packet.is_keyframe
            self._last, self._skipped = packet, 0

    def is_end_missing(self, size: int) -> bool:
        """Whether the packets ended before the video did. `size` is the file's, or 0 if unknown."""
        if self._last and self._last.is_corrupt:
            return True
        indexed = (entry for track in self._file.streams for entry in track.index_entries)
        indexed_size = max((entry.pos + entry.size for entry in indexed), default=0)
        if 0 < size < max(indexed_size, _stated_size(self._head)):
            return True
        if self._fragmented and self._path:
            return _has_unread_fragment(self._path, self._read_to)
        # An intact file may end in an index, and a recording that was stopped in half a packet.
        index = len(self._file.streams) * (_INDEX_BYTES + _ENTRY_BYTES * self._entries)
        unexplained = size - self._read_to - index
        if not self._measured or unexplained <= 0:
            return False
        if self._fragmented:  # its duration is only that of the fragments that were found
            return True
        if self._path and _has_matroska_metadata_at(self._path, self._read_to):
            return False
        if not self._file.duration:
            return unexplained > self._largest
        return self._reached < self._file.duration / av.time_base - _SLACK_SECONDS

    def _measure(self, packet: "av.Packet[Any]") -> None:
        # Matroska may lace several packets of sound into one block, whose position they all get.
        start = self._read_to if packet.pos in (None, self._position) else packet.pos or 0
        gap = max(start - self._read_to, 0) if self._read_to else 0
        self._position, self._skipped = packet.pos, max(self._skipped, gap)
        self._entries += bool(gap and self._fragmented)
        self._run = 1 if gap else self._run + 1
        self._longest_run = max(self._longest_run, self._run)
        size = packet.size
        if self._back_to_back:  # a WebM's transparency, for one, is stored with the packet
            size += sum(each.data_size for each in packet.iter_sidedata())
        self._read_to, self._largest = max(self._read_to, start + size), max(self._largest, size)
        if packet.pts is not None:
            end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
            self._reached = max(self._reached, end)

    def _follows_a_loss(self, packet: "av.Packet[Any]") -> bool:
        if self._wmv_block_size and self._path and self._last:
            blocks = range(self._last.pos or 0, (packet.pos or 0) + 1, self._wmv_block_size)
            return _has_broken_wmv_block(self._path, blocks)
        if not self._fragmented:
            return self._skipped > _PACKET_HEADER_BYTES
        # Each fragment opens with an index of its packets, which may be long, but leaves no gap
        # in time.
        if not self._last or self._last.dts is None or packet.dts is None:
            return False
        late = packet.dts - self._last.dts > 1.5 * (self._last.duration or 0)
        fixed = len(self._file.streams) * _INDEX_BYTES
        return late and self._skipped > fixed + _SAMPLE_BYTES * self._longest_run


def _has_unread_fragment(path: Path, read_to: int) -> bool:
    """Whether an MP4 has a fragment after that offset, or a broken box that may have been one."""
    with path.open("rb") as file:
        position = 0
        while len(header := file.read(_MP4_BOX.size)) == _MP4_BOX.size:
            size, kind = _MP4_BOX.unpack(header)
            if size == 1:  # the size follows, in 64 bits
                size = int.from_bytes(file.read(8))
            if position >= read_to and kind in (b"moof", b"mdat"):
                return True
            if size < _MP4_BOX.size:  # unless it is only the zeros that a recorder reserved
                file.seek(max(position, read_to))
                return any(block.strip(b"\0") for block in iter(lambda: file.read(1 << 16), b""))
            position = file.seek(position + size)
        return position > max(file.seek(0, os.SEEK_END), read_to)


def _has_matroska_metadata_at(path: Path, offset: int) -> bool:
    """Editors add tags and attachments after the last packet, and they may be of any size."""
    with path.open("rb") as file:
        file.seek(offset)
        return bool(_MATROSKA_METADATA.search(file.read(_PACKET_HEADER_BYTES)))


def _has_broken_wmv_block(path: Path, offsets: range) -> bool:
    """A WMV's packets lie in blocks of one size, and FFmpeg skips a block that starts wrongly."""
    with path.open("rb", buffering=0) as file:
        starts = []
        for offset in offsets:
            file.seek(offset)
            starts.append(file.read(len(_WMV_BLOCK_START)))
    return _WMV_BLOCK_START in starts and len(set(starts)) > 1  # some muxers write no such start


def _stated_size(head: bytes) -> float:
    """The size that a file's header gives it, or 0. One that was written as a stream has none."""
    if head.startswith(b"RIFF"):  # AVI
        length = int.from_bytes(head[4:8], "little")
        return 0 if length == 0xFFFFFFFF else 8 + length
    if found := _MATROSKA_SIZE.match(head):
        # The first bit that is set tells the number's width in bytes. All ones mean "unknown".
        width = 9 - found[1][0].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(found[1][:width]) & unknown
        return 0 if length == unknown else found.start(1) + width + length
    if found := _FLV_SIZE.match(head):
        return float(struct.unpack(">d", found[1])[0])
    if found := _WMV_SIZE.match(head):
        return int.from_bytes(found[1], "little")
    return 0
