"""The frames of a video, numbered and timed as a player shows them."""

import bisect
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from keepsight.errors import KeepsightError
from keepsight.frames import Frame
from keepsight.media.base import Source, TimedFrame, TimedFrames
from keepsight.media.video.container import Container, open_container
from keepsight.media.video.display import Display, is_deep_grey
from keepsight.media.video.inputs import Location, is_url
from keepsight.media.video.timeline import Slot, Timeline

_HIGHEST_FPS = 500  # a file of variable rate may state its clock's rate instead, such as 1000


class _Index(NamedTuple):
    """The timestamps of all frames, and of those that reading can start from, in order."""

    frames: list[int]
    keys: list[int]


class Video(Source):
    """A video in a file, in a pipe or at a URL."""

    def __init__(self, location: Location, name: str) -> None:
        super().__init__(name, [location] if isinstance(location, Path) else [])
        self._location = location.absolute() if isinstance(location, Path) else location
        self.live = is_url(location)

    @property
    def can_reopen(self) -> bool:
        if isinstance(self._location, Path):
            return self._location.is_file()
        return is_url(self._location) and not self.live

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
        """The frames from `start` on.

        With threads, a damaged packet near the end makes the decoder drop the frames after it.
        Then this returns the number from which to read again without threads.
        """
        first_key, number = self._entry_point(start)
        with self.open() as container:
            stream = container.video
            self.live = is_url(self._location) and not container.is_recording
            self.segmented = container.is_segmented
            if 0 < (stream.guessed_rate or 0) <= _HIGHEST_FPS:
                self.fps = float(stream.guessed_rate or 0)
            # Decoding several frames at once is faster, but holds back those of a camera or pipe.
            threaded = threaded and self.can_reopen
            stream.cctx.thread_type = "AUTO" if threaded else "SLICE"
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
            if timeline.unshown > 1 and threaded:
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
        # Go back two key frames, as the frames just after one may still refer to earlier ones.
        key = bisect.bisect(index.keys, index.frames[min(start, len(index.frames) - 1)]) - 2
        if key <= 0:
            return None, 0
        return index.keys[key], bisect.bisect_left(index.frames, index.keys[key])

    def _index(self) -> _Index | None:
        """Read without decoding. `None` if only decoding can tell the frames."""
        frames, keys = [], []
        with self.open() as container:
            if container.may_jump or not container.has_one_frame_per_packet:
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
            if is_deep_grey(container.video.cctx.format):  # its levels depend on every frame
                keys = []
        # A key frame that shares its timestamp with another frame cannot be numbered by it.
        sharing = Counter(frames)
        return _Index(sorted(frames), sorted(key for key in keys if sharing[key] == 1))
