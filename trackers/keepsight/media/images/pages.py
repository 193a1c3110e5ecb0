"""Image files that may hold many frames: TIFF stacks, and animated GIF, PNG and WebP."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, TiffImagePlugin, UnidentifiedImageError

from keepsight.errors import FrameError
from keepsight.frames import Frame
from keepsight.geometry import Size
from keepsight.media.base import Source, TimedFrame, TimedFrames
from keepsight.media.images.decoding import DAMAGE, MAX_PIXELS, check_pixels
from keepsight.media.levels import Levels, follow_levels, stretch

_FORMATS = ("TIFF", "PNG", "WEBP", "GIF")
_DAMAGE = (*DAMAGE, TypeError, EOFError, Image.DecompressionBombError)
_SUBFILE_TYPE, _THUMBNAIL = 254, 1
_UNSTATED_SECONDS = 0.1  # how long browsers show a frame whose delay is 10 ms or less


class Pages(Source):
    """Every page of each file, in order. `times` has each file's time, if their names give it."""

    def __init__(self, name: str, files: list[Path], times: list[float] | None = None) -> None:
        super().__init__(name, files)
        self._times = times

    def frames(self, start: int = 0) -> TimedFrames:
        number, elapsed, converter = 0, 0.0, _Converter()
        for index, path in enumerate(self.files):
            with _open(path) as image:
                for place, page in enumerate(_pages(image)):
                    time = self._times[index] if self._times and not place else None
                    duration = 1 / self.fps
                    if image.format != "TIFF":
                        page.load()  # a WebP frame's duration is known only after this
                        milliseconds = page.info.get("duration", 0)
                        duration = milliseconds / 1000 if milliseconds > 10 else _UNSTATED_SECONDS
                        time, elapsed = round(elapsed, 6), elapsed + duration
                    if number >= start:
                        pixels = converter.convert(page, path)
                        yield TimedFrame(number, time, duration, partial(np.asarray, pixels))
                    elif _is_deep(page):  # later pages' levels follow from this one's
                        converter.convert(page, path)
                    number += 1

    def count(self) -> int:
        total = 0
        for path in self.files:
            with _open(path) as image:
                total += sum(1 for _ in _pages(image))
        return total


def has_pages(path: Path) -> bool:
    """Whether it is a TIFF or an animation, whatever its name. FFmpeg would miss pages."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            return image.format == "TIFF" or getattr(image, "is_animated", False)
    except _DAMAGE:  # the reader that is tried next will say what is wrong
        return False


def is_tiff(data: bytes) -> bool:
    return data.startswith(tuple(TiffImagePlugin.PREFIXES))


def decode_tiff(data: bytes) -> Frame:
    """The first page."""
    with _open(data) as image:
        return _Converter().convert(image, data)


@contextmanager
def _open(file: Path | bytes) -> Iterator[Image.Image]:
    name = file if isinstance(file, Path) else "the image"
    try:
        with Image.open(
            file if isinstance(file, Path) else io.BytesIO(file), "r", _FORMATS
        ) as image:
            yield image
    except FrameError as error:
        raise FrameError(f"{name}: {error}") from None
    except UnidentifiedImageError:
        raise FrameError(f"{name} is damaged, or a kind of TIFF that Pillow cannot read") from None
    except _DAMAGE as error:
        raise FrameError(f"{name} is truncated or damaged: {error}") from None


def _pages(image: Image.Image) -> Iterator[Image.Image]:
    """Yields `image` itself for each frame, after seeking to that frame."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _check_imagej(image)
        for page in ImageSequence.Iterator(image):
            goes_on = bool(image.tag_v2.next)
            if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _THUMBNAIL:
                yield page
        if goes_on:
            raise OSError("a page is missing")
    else:
        for page in ImageSequence.Iterator(image):
            # An animated PNG may begin with a still, for programs that cannot play it.
            if page.tell() or not page.info.get("default_image"):
                yield page


def _check_imagej(image: TiffImagePlugin.TiffImageFile) -> None:
    """Refuse a stack whose pages mix channels or depths with time, or are not all listed."""
    description = str(image.tag_v2.get(TiffImagePlugin.IMAGEDESCRIPTION, ""))
    if not description.startswith("ImageJ"):
        return
    counts = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)\n", description)}
    if sum(counts.get(axis, 1) > 1 for axis in ("channels", "slices", "frames")) > 1:
        raise FrameError("this is an ImageJ hyperstack; save one channel and one slice of it")
    if counts.get("images", 1) > image.n_frames:
        raise FrameError("this ImageJ stack lists only some pages; save it as an image sequence")


class _Converter:
    """Converts pages of any depth to 8 bits, keeping the brightness steady from page to page."""

    def __init__(self) -> None:
        self._levels: Levels | None = None
        self._range: tuple[float, float] | None = None

    def convert(self, page: Image.Image, file: Path | bytes) -> Frame:
        check_pixels(Size(*page.size), MAX_PIXELS)
        if _is_deep(page):
            if page.mode.startswith("RGB"):
                values = self._in_16_bits(_deep_colour(file, page.tell()))
            else:
                values = self._in_16_bits(np.asarray(ImageOps.exif_transpose(page)))
            self._levels = follow_levels(values, self._levels)
            return stretch(values, self._levels)
        if page.mode in ("1", "L", "LA"):
            return np.asarray(ImageOps.exif_transpose(page).convert("L"))
        colour = np.asarray(ImageOps.exif_transpose(page).convert("RGBA"))
        return cast(Frame, cv2.cvtColor(colour, cv2.COLOR_RGBA2BGR))

    def _in_16_bits(self, values: NDArray[Any]) -> NDArray[np.uint16]:
        """Floats and 32-bit integers have no set range, so one is taken from the first page.

        It becomes the middle eighth of the 16-bit range, which leaves room for later pages.
        """
        if values.dtype.itemsize > 2:
            values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
            low, high = self._range or np.percentile(values, (0.1, 99.9)).tolist()
            self._range = (low, high) if high > low else None
            values = (28672 + (values - low) * (8192 / (high - low or 1))).clip(0, 65535)
        return values.astype(np.uint16)


def _is_deep(page: Image.Image) -> bool:
    """Whether its values have more than 8 bits."""
    bits = getattr(page, "tag_v2", {}).get(TiffImagePlugin.BITSPERSAMPLE, ())
    return page.mode.startswith(("I", "F")) or (page.mode.startswith("RGB") and 16 in bits)


def _deep_colour(file: Path | bytes, page: int) -> NDArray[Any]:
    """A page of 16-bit colour, read by OpenCV, as Pillow would keep only the top 8 bits."""
    data = np.memmap(file, mode="r") if isinstance(file, Path) else np.frombuffer(file, np.uint8)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    _, pages = cv2.imdecodemulti(data, flags, range=(page, page + 1))
    if not pages:
        raise OSError(f"page {page + 1} does not decode")
    return pages[0]
