"""An open video: what kind it is, and its packets."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import av
from av.format import Flags
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from keepsight.errors import KeepsightError
from keepsight.media.base import SourceDownError
from keepsight.media.video import inputs
from keepsight.media.video.damage import MATROSKA, MP4, DamageMonitor

S = TypeVar("S", bound=Stream)

_AVI_CHUNK_HEADER = 8
_PROGRESSIVE = (0, 1)  # FFmpeg's AV_FIELD_UNKNOWN and AV_FIELD_PROGRESSIVE


class _SilenceError(Exception):
    """A URL has sent nothing for `SILENCE_SECONDS`."""


class Container:
    """An open file, pipe or URL."""

    def __init__(self, location: inputs.Location, opened: inputs.Input, video: VideoStream) -> None:
        self.file, self.video = opened.file, video
        self._location, self._stream = location, opened.stream
        path = location if isinstance(location, Path) and not opened.stream else None
        self._damage = DamageMonitor(opened, video, path)

    @property
    def damages(self) -> int:
        """How many places in the file so far may have lost packets."""
        return self._damage.count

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
    def has_one_frame_per_packet(self) -> bool:
        """Whether each packet is one frame, and never half of one, two, or none."""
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
        return bool(self.file.duration and (self.video.frames or self.file.format.name != MP4))

    @property
    def is_truncated(self) -> bool:
        """Whether the packets, once all are read, ended before the video did."""
        return self._damage.is_end_missing(self._stream.received if self._stream else self._size)

    @property
    def _size(self) -> int:
        """In bytes, or 0 if unknown. A playlist's own size says nothing of its video."""
        if self._stream:
            return self._stream.size
        return 0 if self.is_segmented else max(self.file.size or 0, 0)

    def packets(self, first_key: int | None = None) -> Iterator["av.Packet[VideoStream]"]:
        """The video's packets from a key frame on: the first, or the first at `first_key` or later.

        Those that are stored after that key frame but shown before it are left out too, as they
        cannot be decoded.
        """
        keys, opening = 0, None
        packets = self._video_packets()
        for packet in self._restamped(packets) if self.file.format.name == "avi" else packets:
            is_key = packet.is_keyframe or (not keys and self._is_indexed_as_key(packet))
            if is_key and (keys or first_key is None or (packet.pts or 0) >= first_key):
                keys += 1
                opening = packet.pts if keys == 1 else None
            if keys and (opening is None or packet.pts is None or packet.pts >= opening):
                yield packet

    def demux(self, *tracks: Stream) -> Iterator["av.Packet[Any]"]:
        """The packets of those tracks, or of all."""
        packets = self.file.demux(*tracks)
        may_fall_silent = inputs.is_url(self._location) and not self.is_segmented
        while True:
            began = time.monotonic()
            with inputs.private_log(self._location):
                packet = next(packets, None)
            # At a timeout, FFmpeg hands over what its parser holds, and then waits as long again.
            if may_fall_silent and time.monotonic() - began >= inputs.SILENCE_SECONDS:
                raise _SilenceError
            if packet is None:
                return
            if packet.size:
                yield packet

    def _is_indexed_as_key(self, packet: "av.Packet[VideoStream]") -> bool:
        """A damaged key frame loses its flag, but the index still lists it, and it is frame 0."""
        stamp = packet.pts if self.file.format.name == MATROSKA else packet.dts
        entries = self.video.index_entries
        place = -1 if stamp is None else entries.search_timestamp(stamp)
        return place >= 0 and entries[place].timestamp == stamp

    def _video_packets(self) -> Iterator["av.Packet[VideoStream]"]:
        try:
            for packet in self.demux():
                self._damage.see(packet)
                if packet.stream_index == self.video.index:
                    yield packet
        finally:
            if self._stream:
                self._stream.check()

    def _restamped(
        self, packets: Iterator["av.Packet[VideoStream]"]
    ) -> Iterator["av.Packet[VideoStream]"]:
        """AVI's packets, timed by its index.

        AVI stores no times. FFmpeg counts packets instead, which is wrong once any are lost.
        """
        stamps = {
            entry.pos + _AVI_CHUNK_HEADER: entry.timestamp for entry in self.video.index_entries
        }
        lost = 0
        for packet in packets:
            if packet.pts is not None and packet.dts is not None:
                before, lost = lost, stamps.get(packet.pos or 0, packet.dts + lost) - packet.dts
                self._damage.count += lost != before
                # FFmpeg's guess at when an H.264 frame is shown is one frame late.
                shown = packet.dts if self.video.cctx.name == "h264" else packet.pts
                packet.pts, packet.dts = shown + lost, packet.dts + lost
            yield packet


def played_track(tracks: Iterable[S]) -> S | None:
    """The track that a player takes: the default one, or else the first.

    Cover art is no track. A track of one frame, such as an animated AVIF's still, comes last.
    """
    return min(
        (track for track in tracks if not track.disposition & Disposition.attached_pic),
        key=lambda track: (track.frames == 1, not track.disposition & Disposition.default),
        default=None,
    )


@contextmanager
def open_container(location: inputs.Location, name: str) -> Iterator[Container]:
    """FFmpeg's errors, here or in the block, become ones that give `name` and not the URL."""
    opened_files = ExitStack()
    try:
        try:
            with inputs.private_log(location):
                opened = inputs.open_input(location, name, opened_files)
            if (video := played_track(opened.file.streams.video)) is None:
                raise KeepsightError(f"{name} holds no video")
            if not video.cctx:
                raise KeepsightError(f"{name} holds video in a format that FFmpeg cannot decode")
            # If the caller has PyAV's log on, freeing a decoder whose threads are busy would
            # deadlock: it waits for them with the GIL held, and they need the GIL to log.
            opened_files.callback(video.cctx.flush_buffers)
            yield Container(location, opened, video)
        finally:
            with inputs.private_log(location):
                opened_files.close()
    except (av.ExitError, _SilenceError):
        raise SourceDownError(f"{name} sent nothing for {inputs.SILENCE_SECONDS} s") from None
    except (av.FFmpegError, OSError) as error:
        kind = SourceDownError if _may_pass(error, location) else KeepsightError
        raise kind(f"cannot read video from {name}: {error.strerror}") from None


def _may_pass(error: Exception, location: inputs.Location) -> bool:
    """Whether to wait. Trying a wrong password again may lock a camera's account."""
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return False
    if str(location).startswith("rtsp"):  # a relay has no such path while its camera is away
        return True
    wrong_address = av.HTTPClientError | av.InvalidDataError | av.ProtocolNotFoundError
    return inputs.is_url(location) and not isinstance(error, wrong_address)
