"""A file or URL opened with FFmpeg: its video's packets, and whether any are missing."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from keepsight.errors import KeepsightError

S = TypeVar("S", bound=Stream)

SILENCE_SECONDS = 10

_MP4, _MATROSKA = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"
_AVI_CHUNK_HEADER = 8
_SLACK_SECONDS = 0.5  # by which the last packet may come before the end of a whole file
_URL_OPTIONS = {"fpsprobesize": "0"}  # or the first frames wait while FFmpeg measures their rate
_RTSP_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # UDP does not pass a NAT, and loses packets under load
    "analyzeduration": "1",  # the camera describes its streams, so no frames need wait for that
}
_PROGRESSIVE = (0, 1)  # FFmpeg's AV_FIELD_UNKNOWN and AV_FIELD_PROGRESSIVE

# A demuxer that meets damage, or an early end, says so only in its log.
av.logging.set_level(av.logging.WARNING)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").addHandler(logging.NullHandler())


class _SilenceError(Exception):
    """A URL has sent nothing for `SILENCE_SECONDS`."""


class Container:
    """An open file or URL.

    Attributes:
        damages: How often the container itself has been damaged so far, so that packets may be
            missing.
    """

    def __init__(self, file: InputContainer, video: VideoStream, *, remote: bool) -> None:
        self.file, self.video, self._remote = file, video, remote
        self.damages = 0
        self._ended_early = False
        self._last: av.Packet[VideoStream] | None = None

    @property
    def start_time(self) -> float:
        return (self.file.start_time or 0) / av.time_base

    @property
    def pixel_aspect(self) -> float:
        """A pixel's width over its height. The decoder knows it if opening did not find it."""
        return float(self.video.sample_aspect_ratio or self.video.cctx.sample_aspect_ratio or 1)

    @property
    def may_jump(self) -> bool:
        """Whether timestamps may start anew, as where MPEG-TS files were joined."""
        return Flags.ts_discont in Flags(self.file.format.flags)

    @property
    def has_packet_a_frame(self) -> bool:
        """Whether each packet is one frame. Elsewhere it may be a field, or hold no picture."""
        codec = self.video.cctx
        packed = (self.file.format.name, codec.name) == ("avi", "mpeg4")  # as DivX and Xvid do
        return codec.name != "vp8" and codec.field_order in _PROGRESSIVE and not packed

    @property
    def is_segmented(self) -> bool:
        """Whether it is a playlist, whose frames come some seconds at a time."""
        return self.file.format.name in ("hls", "dash")

    @property
    def is_recording(self) -> bool:
        """Whether it has a known end. An MP4 in fragments has a duration even while it grows."""
        if self._size:
            return True
        return bool(self.file.duration and (self.video.frames or self.file.format.name != _MP4))

    @property
    def is_truncated(self) -> bool:
        """Whether the packets ended before the header or index said. FFmpeg just stops reading."""
        last, length = self._last, (self.file.duration or 0) / av.time_base
        if (last and last.is_corrupt) or (self._ended_early and length):
            return True
        if self.damages and last and last.pts is not None and not self.may_jump:
            reached = float((last.pts + (last.duration or 0)) * last.time_base) - self.start_time
            if reached < length - _SLACK_SECONDS:  # FFmpeg found no place to go on from
                return True
        indexed = max((entry.pos + entry.size for entry in self.video.index_entries), default=0)
        return 0 < self._size < indexed

    @property
    def _size(self) -> int:
        """In bytes, or 0 if unknown. A playlist's own size says nothing of its video."""
        return 0 if self.is_segmented else max(self.file.size or 0, 0)

    def packets(self, first_key: int | None = None) -> Iterator["av.Packet[VideoStream]"]:
        """The video's packets from a key frame on: the first, or the first at `first_key` or later.

        Those that are stored after that key frame but shown before it are left out too, as they
        cannot be decoded.
        """
        keys, opening = 0, None
        for packet in self._demux():
            is_key = packet.is_keyframe or (not keys and self._is_indexed_as_key(packet))
            if is_key and (keys or first_key is None or (packet.pts or 0) >= first_key):
                keys += 1
                opening = packet.pts if keys == 1 else None
            if keys and (opening is None or packet.pts is None or packet.pts >= opening):
                yield packet

    def note(self, log: list[tuple[int, str, str]]) -> None:
        for level, origin, message in log:
            if origin == self.file.format.name:
                self.damages += level <= av.logging.ERROR or "Packet corrupt" in message
                self._ended_early |= "ended prematurely" in message

    def _is_indexed_as_key(self, packet: "av.Packet[VideoStream]") -> bool:
        """FFmpeg takes the flag from a key frame that is damaged, but it is still frame 0."""
        stamp = packet.pts if self.file.format.name == _MATROSKA else packet.dts
        entries = self.video.index_entries
        place = -1 if stamp is None else entries.search_timestamp(stamp)
        return place >= 0 and entries[place].timestamp == stamp

    def _demux(self) -> Iterator["av.Packet[VideoStream]"]:
        packets = self.file.demux(self.video)
        if self.file.format.name == "avi":
            packets = self._restamped(packets)
        while True:
            began = time.monotonic()
            with av.logging.Capture() as log:
                packet = next(packets, None)
            # At a timeout, FFmpeg hands over what its parser holds, and then waits as long again.
            waited = time.monotonic() - began
            if self._remote and not self.is_segmented and waited >= SILENCE_SECONDS:
                raise _SilenceError
            self.note(log)
            if packet is None:
                return
            if packet.size:
                self._last = packet
                self.damages += packet.is_corrupt
                yield packet

    def _restamped(
        self, packets: Iterator["av.Packet[VideoStream]"]
    ) -> Iterator["av.Packet[VideoStream]"]:
        """AVI stores no times. FFmpeg counts packets, which is wrong once any have been lost."""
        stamps = {
            entry.pos + _AVI_CHUNK_HEADER: entry.timestamp for entry in self.video.index_entries
        }
        lost = 0
        for packet in packets:
            if packet.pts is not None and packet.dts is not None:
                before, lost = lost, stamps.get(packet.pos or 0, packet.dts + lost) - packet.dts
                self.damages += lost != before
                # Its guess at when H.264 is shown is also a frame late.
                shown = packet.dts if self.video.cctx.name == "h264" else packet.pts
                packet.pts, packet.dts = shown + lost, packet.dts + lost
            yield packet


def played_track(tracks: Iterable[S]) -> S | None:
    """The default one, or else the first. A cover is none, and an animation's still comes last."""
    return min(
        (track for track in tracks if not track.disposition & Disposition.attached_pic),
        key=lambda track: (track.frames == 1, not track.disposition & Disposition.default),
        default=None,
    )


@contextmanager
def open_container(location: str, name: str) -> Iterator[Container]:
    """Open a path or URL. FFmpeg's errors, here or in the block, become ones that give `name`."""
    remote = "://" in location
    options = _RTSP_OPTIONS if location.startswith("rtsp") else _URL_OPTIONS
    try:
        with av.logging.Capture() as log:  # opening reads the first packets
            file = av.open(
                location,
                container_options=options if remote else None,
                timeout=SILENCE_SECONDS if remote else None,
            )
        with file:
            if (video := played_track(file.streams.video)) is None:
                raise KeepsightError(f"{name} holds no video")
            if not video.cctx:
                raise KeepsightError(f"{name} holds video in a format that FFmpeg cannot decode")
            container = Container(file, video, remote=remote)
            container.note(log)
            try:
                yield container
            finally:
                # Freeing a decoder waits for its threads with the GIL held, which they need to log.
                container.video.cctx.flush_buffers()
    except (av.ExitError, _SilenceError):
        raise KeepsightError(f"{name} sent nothing for {SILENCE_SECONDS} s") from None
    except av.FFmpegError as error:
        raise KeepsightError(f"cannot read video from {name}: {error.strerror}") from None
