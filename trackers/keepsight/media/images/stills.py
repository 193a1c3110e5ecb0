"""Image files of one frame each, of the kinds that a server takes."""

from functools import partial
from pathlib import Path

from keepsight.errors import FrameError
from keepsight.frames import Frame
from keepsight.media.base import Source, TimedFrame, TimedFrames
from keepsight.media.images.decoding import Decoded, decode_image
from keepsight.media.levels import Levels


class Images(Source):
    """A frame for each file. `times` has each file's time in seconds, if their names give it."""

    def __init__(self, name: str, files: list[Path], times: list[float] | None = None) -> None:
        super().__init__(name, files)
        self._times = times

    def frames(self, start: int = 0) -> TimedFrames:
        # The 16-bit levels before each frame, as far as they have been worked out.
        levels_before: list[Levels | None] = [None]

        def read(number: int) -> Frame:
            known = min(number, len(levels_before) - 1)
            decoded = self._decode(number, levels_before[known])
            if decoded.levels is None:
                return decoded.pixels
            # A 16-bit frame's levels follow from all the frames before it, read or not.
            if known < number:
                for skipped in range(known, number):
                    levels_before.append(self._decode(skipped, levels_before[-1]).levels)
                decoded = self._decode(number, levels_before[number])
            if len(levels_before) == number + 1:
                levels_before.append(decoded.levels)
            return decoded.pixels

        for number in range(start, len(self.files)):
            time = self._times[number] if self._times else None
            yield TimedFrame(number, time, 1 / self.fps, partial(read, number))

    def count(self) -> int:
        return len(self.files)

    def _decode(self, number: int, levels: Levels | None) -> Decoded:
        path = self.files[number]
        try:
            return decode_image(path.read_bytes(), levels=levels)
        except FrameError as error:
            raise FrameError(f"{path}: {error}") from None
