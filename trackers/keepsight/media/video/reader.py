"""Video files and URLs, as a player shows them."""

import bisect
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from keepsight.errors import KeepsightError
from keepsight.media.base import Frame, Source, TimedFrame, TimedFrames
from keepsight.media.video.container import Container, open_container
from keepsight.media.video.display import Display, is_deep_grey
from keepsight.media.video.timeline import Slot, Timeline

_HIGHEST_FPS = 500  # a file of variable rate may give its clock's, such as 1000


class _Index(NamedTuple):
    """The timestamps of all frames, and of those that reading can start from, in order."""

    frames: list[int]
    keys: list[int]


class Video(Source):
    def __init__(self, location: Path | str) -> None:
        """`location` is a file's path, or a URL as text."""
        if isinstance(location, Path):
            super().__init__(str(location), [location])
            # Absolute, or FFmpeg would take the "12" of "12:30.mp4" for a protocol.
            self._location = str(location.absolute())
        else:
            super().__init__(re.sub(r"(?<=://).*@|\?.*", "", location), [])
            self._location, self.live = location, True

    @property
    def can_reopen(self) -> bool:
        return self.files[0].is_file() if self.files else not self.live

    def open(self) -> AbstractContextManager[Container]:
        return open_container(self._location, self.name)

    def frames(self, start: int = 0) -> TimedFrames:
        resume_at = yield from self._read(start, threaded=True)
        if resume_at is not None:
            yield from self._read(resume_at, threaded=False)

    def count(self) -> int | None:
        if not self.can_reopen:
            return None
        index = self._index()
        return len(index.frames) if index else sum(1 for _ in self.frames())

    def estimate_count(self) -> int | None:
        if not (self.files and self.can_reopen):
            return None
        with self.open() as container:
            return sum(not packet.is_discard for packet in container.packets())

    def _read(self, start: int, *, threaded: bool) -> Generator[TimedFrame, None, int | None]:
        """Returns the frame to go on from without threads, if they lost the end of the video."""
        first_key, number = self._entry_point(start)
        with self.open() as container:
            stream = container.video
            self.live = not self.files and not container.is_recording
            self.segmented = container.is_segmented
            if 0 < (stream.guessed_rate or 0) <= _HIGHEST_FPS:
                self.fps = float(stream.guessed_rate or 0)
            # Decoding several frames at once is faster, but holds a live frame back.
            stream.cctx.thread_type = "AUTO" if threaded and not self.live else "SLICE"
            timeline, display = Timeline(container, self.fps), Display()
            read: Callable[[], Frame] = self._refuse_damaged_start

            def numbered(slots: Iterator[Slot]) -> Iterator[TimedFrame]:
                nonlocal number, read
                for time, duration, picture in slots:
                    if picture:
                        read = display.prepare(picture, container.pixel_aspect)
                    if number >= start:
                        yield TimedFrame(number, round(time, 6), duration, read, not picture)
                    number += 1

            for packet in container.packets(first_key):
                yield from numbered(timeline.decode(packet))
            yield from numbered(timeline.decode(None))
            # With threads, a bad packet among the last takes those after it with it.
            if timeline.unshown > 1 and threaded and self.can_reopen:
                return max(number, start)
            if not self.live and container.is_truncated:
                raise KeepsightError(f"{self.name} is truncated or damaged: its end is missing")
            yield from numbered(timeline.remainder())
            return None

    def _refuse_damaged_start(self) -> Frame:
        raise KeepsightError(f"the first frames of {self.name} are damaged")

    def _entry_point(self, start: int) -> tuple[int | None, int]:
        """The timestamp and number of a key frame from which frame `start` can be decoded."""
        index = self._index() if start and self.can_reopen else None
        if not index or not index.frames:
            return None, 0
        # The last but one, as the frames just after a key frame may still draw on earlier ones.
        key = bisect.bisect(index.keys, index.frames[min(start, len(index.frames) - 1)]) - 2
        if key <= 0:
            return None, 0
        return index.keys[key], bisect.bisect_left(index.frames, index.keys[key])

    def _index(self) -> _Index | None:
        """Read without decoding. `None` if only decoding can tell the frames."""
        frames, keys = [], []
        with self.open() as container:
            if container.may_jump or not container.has_packet_a_frame:
                return None
            for packet in container.packets():
                if packet.pts is None:
                    return None
                if not packet.is_discard:
                    frames.append(packet.pts)
                    if packet.is_keyframe:
                        keys.append(packet.pts)
            if container.damages:
                return None
            if is_deep_grey(container.video.cctx.format):  # its levels follow from all before
                keys = []
        sharing = Counter(frames)  # a timestamp that several frames have tells no frame's number
        return _Index(sorted(frames), sorted(key for key in keys if sharing[key] == 1))
