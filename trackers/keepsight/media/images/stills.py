"""Image files of one frame each, of the kinds that a server takes."""

from functools import partial
from pathlib import Path

from keepsight.errors import FrameError
from keepsight.media.base import Frame, Source, TimedFrame, TimedFrames
from keepsight.media.images.decoding import decode_image


class Images(Source):
    """A frame for each file. `times` are the files', if their names give them."""

    def __init__(self, name: str, files: list[Path], times: list[float] | None = None) -> None:
        super().__init__(name, files)
        self._times = times

    def frames(self, start: int = 0) -> TimedFrames:
        levels = None

        def read(path: Path) -> Frame:
            nonlocal levels
            try:
                pixels, levels = decode_image(path.read_bytes(), levels=levels)
            except FrameError as error:
                raise FrameError(f"{path}: {error}") from None
            return pixels

        for number, path in enumerate(self.files[start:], start):
            time = self._times[number] if self._times else None
            yield TimedFrame(number, time, 1 / self.fps, partial(read, path))

    def count(self) -> int:
        return len(self.files)
