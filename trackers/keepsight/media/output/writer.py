"""Writing H.264 video that a browser plays."""

import math
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from keepsight.errors import KeepsightError
from keepsight.frames import Frame
from keepsight.media.base import Source
from keepsight.media.output.sound import Sound
from keepsight.media.video.container import played_track
from keepsight.media.video.reader import Video

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_TICKS = 90_000  # in a second; the usual frame rates divide it
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M, the matrix that its conversion from BGR uses


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _CONTAINERS:
        raise KeepsightError(f"cannot write H.264 to {path}; end its name in .mp4, .mov or .mkv")


class VideoWriter:
    """Encodes BGR frames. The file is complete once closed; all frames get the first one's size.

    Args:
        fps: The rate of frames that are written without a time.
        sound: A source whose sound, if it is a recording that has some, goes with the frames.
        sound_start: The time in that source at which this video starts.
    """

    def __init__(
        self, path: Path, fps: float, *, sound: Source | None = None, sound_start: float = 0
    ) -> None:
        check_video_name(path)
        path.touch()  # FFmpeg would report an unwritable path only some frames later
        with ExitStack() as files:
            # The index goes first, so that a browser can start before it has the whole file.
            kind = _CONTAINERS[path.suffix.lower()]
            options = {} if kind == "matroska" else {"movflags": "+faststart"}
            self._container = files.enter_context(av.open(path.absolute(), "w", kind, options))
            rate = Fraction(fps).limit_denominator(1001)
            # With B-frames, an MP4 whose rate varies would state a wrong length.
            self._stream = self._container.add_stream(
                "h264", rate, {"preset": "veryfast", "bf": "0"}, time_base=Fraction(1, _TICKS)
            )
            self._sound = None
            if isinstance(sound, Video) and sound.can_reopen:
                # Its own stack keeps errors in writing from being reported as errors in reading.
                files.callback((reading := ExitStack()).close)
                recording = reading.enter_context(sound.open())
                track = played_track(recording.file.streams.audio)
                if track and track.cctx:
                    self._sound = Sound(recording, track, sound_start, self._container)
            self._files = files.pop_all()
        self._stream.cctx.pix_fmt = "yuv420p"
        self._stream.cctx.colorspace = _BT601
        self._stream.cctx.thread_type = "AUTO"
        self._converter = VideoReformatter()
        self._fps, self._end, self._last_tick = fps, 0.0, -1
        self._durations: dict[int | None, int] = {}  # of the frames inside the encoder
        self._started = False

    def write(self, frame: Frame, time: float | None = None, duration: float | None = None) -> None:
        """Show a frame from `time` seconds until the next, or for `duration` if none follows."""
        time, duration = self._end if time is None else time, duration or 1 / self._fps
        height, width = frame.shape[:2]
        if height % 2 or width % 2:  # 4:2:0 needs even sides
            frame = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if not self._started:
            self._stream.cctx.height, self._stream.cctx.width = frame.shape[:2]
            self._container.start_encoding()
            self._started = True
        picture = self._converter.reformat(
            av.VideoFrame.from_ndarray(frame, format="bgr24"),
            self._stream.cctx.width,
            self._stream.cctx.height,
            "yuv420p",
            threads=1,
        )
        self._last_tick = max(round(time * _TICKS), self._last_tick + 1)
        picture.pts, picture.time_base = self._last_tick, Fraction(1, _TICKS)
        self._durations[picture.pts], self._end = round(duration * _TICKS), time + duration
        self._encode(picture)
        if self._sound:
            self._sound.write_until(self._end)

    def write_remaining_sound(self) -> None:
        """Let the sound go on past the last frame, as it does where a screen recording is still."""
        if self._sound:
            self._sound.write_until(math.inf)

    def close(self) -> None:
        with self._files:
            if self._started:  # FFmpeg crashes if given packets after its header failed to write
                self._encode(None)
                if self._sound:
                    self._sound.finish()

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts)
            self._container.mux(packet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
