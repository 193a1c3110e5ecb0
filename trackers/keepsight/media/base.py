"""What every source of frames gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import NamedTuple

from keepsight.errors import KeepsightError
from keepsight.frames import Frame


class SourceDownError(KeepsightError):
    """A source that cannot be reached now, and may be later."""


class TimedFrame(NamedTuple):
    """A frame and its place in the source.

    Attributes:
        number: Counted from 0, in the order of display.
        time: Seconds since a recording's start, or a live frame's Unix time. `None` for images
            that have no time.
        duration: Seconds for which it is shown, if no frame follows.
        read: Gives the pixels as displayed. They are converted only if it is called.
        damaged: Whether it cannot be decoded. `read` then gives the picture before it, as a player
            would show.
    """

    number: int
    time: float | None
    duration: float
    read: Callable[[], Frame]
    damaged: bool = False

    def decoded(self) -> "TimedFrame":
        """With its pixels converted now, so that `read` costs nothing."""
        return self._replace(read=self.read().view)


TimedFrames = Generator[TimedFrame, None, None]


class Source(ABC):
    """Iterating yields the pixels of each numbered frame, from the start each time.

    Attributes:
        name: What to call the source in a message. It holds no secret of a URL.
        files: The files that are read.
        live: Whether this is a camera or stream, which may never end. A URL counts as live until
            reading shows it to be a recording.
        segmented: Whether frames arrive some seconds at a time, as over HLS.
        fps: Frames a second; 30 where the source does not say, or has yet to be read.
    """

    live = segmented = False
    fps = 30.0

    def __init__(self, name: str, files: list[Path]) -> None:
        self.name = name
        self.files = files

    @property
    def can_reopen(self) -> bool:
        """Whether reading again gives the same frames. False for a pipe or a live source."""
        return not self.live

    @abstractmethod
    def frames(self, start: int = 0) -> TimedFrames:
        """The frames from number `start` on."""

    def __iter__(self) -> Iterator[Frame]:
        return (frame.read() for frame in self.frames())

    def count(self) -> int | None:
        """The number of frames. `None` for a source that can be read only once."""
        return None

    def estimate_count(self) -> int | None:
        """A quick estimate of `count`, which decodes nothing."""
        return self.count()
