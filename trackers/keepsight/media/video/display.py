"""From a decoded video picture to the pixels that a player shows."""

import math
import re
from collections.abc import Callable
from typing import Any, cast

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from keepsight.errors import FrameError
from keepsight.frames import Frame
from keepsight.geometry import Size
from keepsight.media.images.decoding import MAX_PIXELS, check_pixels
from keepsight.media.levels import Levels, follow_levels, stretch

_QUARTER_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Display:
    """Converts the pictures of one stream, keeping its orientation and 16-bit levels."""

    def __init__(self) -> None:
        self._converter = VideoReformatter()
        self._levels: Levels | None = None
        self._mirrored, self._degrees = False, 0

    def prepare(self, picture: av.VideoFrame, pixel_aspect: float) -> Callable[[], Frame]:
        """Take in the next picture. Gives a function that converts it, so a skip costs little."""
        self._orient(picture)
        if is_deep_grey(picture.format):
            # Its levels count for the pictures after it, whether or not it is wanted.
            values = cast(NDArray[np.uint16], self._convert(picture, pixel_aspect, "gray16le"))
            levels = self._levels = follow_levels(values, self._levels)
            return lambda: self._upright(stretch(values, levels))
        return lambda: self._upright(self._convert(picture, pixel_aspect, "bgr24"))

    def _orient(self, picture: av.VideoFrame) -> None:
        """Note a picture's display matrix, which holds until another picture brings one."""
        # `picture.side_data` makes a reference cycle, which would keep every picture until a GC.
        side_data = SideDataContainer(picture)  # type: ignore[call-arg]
        if (matrix := side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
            self._mirrored = a * d < b * c
            self._degrees = round(math.degrees(math.atan2(-c, d))) % 360

    def _convert(self, picture: av.VideoFrame, pixel_aspect: float, form: str) -> NDArray[Any]:
        # As in browsers, one side grows to make the pixels square, and neither shrinks.
        width = math.floor(picture.width * max(pixel_aspect, 1) + 0.5)
        height = math.floor(picture.height / min(pixel_aspect, 1) + 0.5)
        check_pixels(Size(width, height), max(MAX_PIXELS, picture.width * picture.height))
        try:
            return self._converter.reformat(picture, width, height, form, threads=1).to_ndarray()
        except av.FFmpegError as error:
            raise FrameError(f"cannot convert the video's colours: {error.strerror}") from None

    def _upright(self, pixels: Frame) -> Frame:
        return _turn(cast(Frame, cv2.flip(pixels, 1)) if self._mirrored else pixels, self._degrees)


def is_deep_grey(form: av.VideoFormat | None) -> bool:
    """Whether it is grey of 10 to 16 bits, as from a thermal camera."""
    return bool(form and re.match(r"gray1\d", form.name))


def _turn(pixels: Frame, clockwise_degrees: int) -> Frame:
    if clockwise_degrees == 0:
        return pixels
    if clockwise_degrees % 90 == 0:
        return cast(Frame, cv2.rotate(pixels, _QUARTER_TURNS[clockwise_degrees // 90]))
    height, width = pixels.shape[:2]  # as in FFmpeg, any other angle keeps the frame's size
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -clockwise_degrees, 1)
    return cast(Frame, cv2.warpAffine(pixels, turn, (width, height)))
