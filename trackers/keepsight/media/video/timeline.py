"""The time of each frame of a video, including those that fail to decode."""

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import av
from av.video.stream import VideoStream

from keepsight.media.video.container import Container

# A larger jump in an MPEG-TS file's timestamps is the join between two recordings.
_JUMP_BACK_SECONDS, _JUMP_AHEAD_SECONDS = 0.5, 10
_LONGEST_LOSS_SECONDS = 60  # a longer gap is a damaged timestamp
_DECODER_DELAY = 48  # the most pictures that reordering and threads hold back


class Clock:
    """Turns one stream's timestamps into seconds since the file's start, which never go back."""

    def __init__(self, container: Container) -> None:
        self._origin, self._may_jump = container.start_time, container.may_jump
        self._last: float | None = None
        self._expected = 0.0

    def time(self, stamp: float | None, duration: float) -> float:
        time = self._expected if stamp is None else stamp - self._origin
        jump = time - self._expected
        joined = self._may_jump and not -_JUMP_BACK_SECONDS < jump < _JUMP_AHEAD_SECONDS
        if joined and self._last is not None:
            self._origin += jump
            time = self._expected
        self._last = max(time, self._last or 0.0)
        self._expected = self._last + duration
        return self._last


class Slot(NamedTuple):
    """A frame's place in time. `picture` is `None` if the frame is damaged or lost."""

    time: float
    duration: float
    picture: av.VideoFrame | None


class Timeline:
    """Decodes packets, and matches the pictures with them to learn which frames are missing."""

    def __init__(self, container: Container, fps: float) -> None:
        self._container, self._decoder = container, container.video.cctx
        self._tick, self._duration = float(container.video.time_base or 0), 1 / fps
        self._clock = Clock(container)
        self._frame_per_packet = container.has_one_frame_per_packet
        self._awaited: list[int] = []  # a heap of the timestamps of packets not yet shown
        # Timestamps that were reported as missing.
        self._given_up: deque[int | None] = deque(maxlen=_DECODER_DELAY)
        self._latest: int | None = None  # the last packet's timestamp
        self._shown: int | None = None  # the last picture's
        self._in_display_order = container.may_jump
        self._failures = 0  # packets that failed to decode, and have no slot yet
        self._damages = 0  # the container's count, when last looked at
        self._slots = 0  # given out so far
        self._suspect_until = 0  # before this slot, a gap in time is taken for lost frames
        self._first = self._last = 0.0  # the times of the first slot and the latest

    @property
    def unshown(self) -> int:
        """How many packets have yet to give a picture."""
        return len(self._awaited)

    def decode(self, packet: "av.Packet[VideoStream] | None") -> Iterator[Slot]:
        """The frames that a packet completes. `None` ends the stream."""
        if packet is not None and packet.pts is not None and not packet.is_discard:
            heapq.heappush(self._awaited, packet.pts)
            self._in_display_order |= self._latest is not None and packet.pts < self._latest
            self._latest = packet.pts
        if self._container.damages > self._damages:
            self._damages = self._container.damages
            self._suspect_until = self._slots + _DECODER_DELAY
        try:
            pictures = self._decoder.decode(packet)
        except av.MemoryError:
            raise
        except av.FFmpegError:  # decoders report bad data by many codes
            self._failures += 1
            return
        for picture in pictures:
            if picture.pts is not None and picture.pts in self._given_up:
                continue  # after damage, a decoder may hand over an old picture late
            missing, stamp = self._match(picture.pts)
            self._given_up += missing
            self._duration = picture.duration * self._tick or self._duration
            for each in missing:
                yield from self._place(each, None)
            yield from self._place(stamp, picture)

    def remainder(self) -> Iterator[Slot]:
        """The damaged frames after the last picture."""
        for stamp in sorted(self._awaited)[: None if self._frame_per_packet else self._failures]:
            yield from self._place(stamp, None)

    def _match(self, stamp: int | None) -> tuple[Sequence[int | None], int | None]:
        """The timestamps of the frames that are missing before a picture, and its own."""
        if stamp is None:
            failures, self._failures = self._failures, 0
            return [None] * failures, None
        # A timestamp that the pictures pass over is usually that of a lost frame. But AVI, and raw
        # video put in an MP4, stamp B-frames in the order of storage, so pictures come with each
        # other's timestamps. There each picture takes the earliest one that is left.
        reliable = self._in_display_order or not self._decoder.has_b_frames
        passed: list[int] = []
        while self._awaited and self._awaited[0] < stamp:
            if not reliable and len(passed) == self._failures:
                break
            passed.append(heapq.heappop(self._awaited))
        if self._awaited and (self._awaited[0] == stamp or not reliable):
            stamp = heapq.heappop(self._awaited)
        if self._container.may_jump and self._shown is not None:
            # Earlier timestamps than the last shown are of a joined recording, and are not lost.
            passed = [each for each in passed if each > self._shown]
        missing, self._shown = passed if self._frame_per_packet else passed[: self._failures], stamp
        self._failures = max(self._failures - len(missing), 0)
        return missing, stamp

    def _place(self, stamp: int | None, picture: av.VideoFrame | None) -> Iterator[Slot]:
        time = self._clock.time(None if stamp is None else stamp * self._tick, self._duration)
        gap, span = time - self._last, self._last - self._first
        if self._slots < self._suspect_until and span > 0 and gap < _LONGEST_LOSS_SECONDS:
            # Packets that vanished with a damaged part of the container leave only a gap in time.
            steps = round(gap / span * (self._slots - 1))
            for step in range(1, steps):
                self._slots, self._suspect_until = self._slots + 1, self._suspect_until + 1
                yield Slot(self._last + gap * step / steps, self._duration, None)
        if not self._slots:
            self._first = time
        self._slots, self._last = self._slots + 1, time
        yield Slot(time, self._duration, picture)
