"""Where frames come from: video files, stream URLs, cameras and folders of images.

Every source decodes one frame at a time, so memory does not grow with its length.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import unquote, urlsplit

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from keepsight.errors import FrameError, KeepsightError
from keepsight.media.images import decode_image, stretch

Frame = NDArray[np.uint8]

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm"}
_STREAM_TIMEOUT_S = 10
_MATROSKA = b"\x1a\x45\xdf\xa3"


class Source(ABC):
    """Iterating yields frames as they are displayed, from the start each time.

    Attributes:
        name: What to call the source in a message. It holds no password.
        files: The files that are read.
        live: Whether this is a camera or stream, which may never end.
        fps: Frames a second; 30 where the source does not say, or has yet to be read.
    """

    live = False
    fps = 30.0

    def __init__(self, name: str, files: list[Path]) -> None:
        self.name = name
        self.files = files

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    def count(self) -> int | None:
        """The number of frames, found without decoding them. `None` for a live source."""
        return None


def open_source(location: str | Path) -> Source:
    """The source that a path, a URL or a camera's index names."""
    text, path = str(location), Path(location)
    if not text:  # which Path would take for the current folder
        raise KeepsightError(
            "the source is empty; give a video, an image folder, a camera or a URL"
        )
    if text.startswith("file:"):
        return open_source(Path(unquote(urlsplit(text).path)))
    if re.match(r"\w+://", text):
        return Stream(text)
    if path.is_dir():
        return _folder_source(path)
    if path.exists():
        return Images(text, [path]) if path.suffix.lower() in IMAGE_SUFFIXES else Video(path)
    if text.isdecimal():
        return Camera(int(text))
    raise KeepsightError(f"{text} does not exist; give a video, an image folder, a camera or a URL")


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts `2.jpg` before `10.jpg`, whatever the case."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _folder_source(folder: Path) -> Source:
    """A folder's images or its one video. OTB keeps the images in `img`, and VOT in `color`."""
    for inner in (folder / "img", folder / "color"):
        if inner.is_dir() and (images := _files(inner, IMAGE_SUFFIXES)):
            return Images(str(inner), images)
    images, videos = _files(folder, IMAGE_SUFFIXES), _files(folder, VIDEO_SUFFIXES)
    numbered = [path for path in images if re.search(r"\d", path.stem)]
    if len(numbered) > 1 or (images and not videos):
        # Where the frames are numbered, a picture with no number (`cover.jpg`) is not one of them.
        return Images(str(folder), numbered if 2 * len(numbered) > len(images) else images)
    if len(videos) == 1:
        return Video(videos[0])
    found = f"{len(videos)} videos" if videos else "no JPEG, PNG, WebP or BMP images and no video"
    raise KeepsightError(f"{folder} holds {found}; give a folder of frames or one video")


def _files(folder: Path, suffixes: set[str]) -> list[Path]:
    shown = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted((p for p in shown if p.suffix.lower() in suffixes), key=natural_order)


class Images(Source):
    def __iter__(self) -> Iterator[Frame]:
        levels = None
        for path in self.files:
            try:
                pixels, levels = decode_image(path.read_bytes(), levels=levels)
            except FrameError as error:
                raise FrameError(f"{path}: {error}") from None
            yield pixels

    def count(self) -> int:
        return len(self.files)


class _Container(Source):
    """A file or URL that FFmpeg reads."""

    def __init__(self, name: str, files: list[Path], location: str) -> None:
        super().__init__(name, files)
        self._location = location

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        timeout = _STREAM_TIMEOUT_S if self.live else None
        try:
            with av.open(self._location, timeout=timeout, metadata_errors="replace") as container:
                if not container.streams.video:
                    raise KeepsightError(f"{self.name} holds no video")
                yield container
        except av.ExitError:
            raise KeepsightError(f"{self.name} sent nothing for {timeout} s") from None
        except av.FFmpegError as error:
            raise KeepsightError(f"cannot read video from {self.name}: {error.strerror}") from None

    def __iter__(self) -> Iterator[Frame]:
        converter, levels = VideoReformatter(), None
        with self._open() as container:
            stream = container.streams.video[0]
            self.fps = float(stream.guessed_rate or self.fps)
            # Decoding several frames at once is faster, but holds a live frame back.
            stream.thread_type = "SLICE" if self.live else "AUTO"
            cut_short = False
            for packet in container.demux(stream):
                if packet.size:
                    cut_short = packet.is_corrupt
                try:
                    pictures = packet.decode()
                except av.InvalidDataError:
                    if self.live:  # a lost packet; the stream recovers at its next key frame
                        continue
                    raise
                for picture in pictures:
                    deep = re.match(r"gray1\d", picture.format.name)  # 10 to 16 bits: thermal
                    layout = "gray16le" if deep else "bgr24"
                    pixels = converter.reformat(picture, format=layout, threads=1).to_ndarray()
                    if deep:
                        pixels, levels = stretch(cast(NDArray[np.uint16], pixels), levels)
                    yield _upright(cast(Frame, pixels), picture.rotation)
            if not self.live and (cut_short or _lacks_its_end(self.files[0], stream)):
                raise KeepsightError(f"{self.name} is truncated: the end of the file is missing")


class Video(_Container):
    def __init__(self, path: Path) -> None:
        # Absolute, or FFmpeg would take the "12" of "12:30.mp4" for a protocol.
        super().__init__(str(path), [path], str(path.absolute()))

    def count(self) -> int | None:
        if not self.files[0].is_file():  # a pipe can be read only once
            return None
        with self._open() as container:
            packets = container.demux(video=0)
            return sum(1 for packet in packets if packet.size and not packet.is_discard)


class Stream(_Container):
    live = True

    def __init__(self, url: str) -> None:
        super().__init__(re.sub(r"(?<=://).*@|\?.*", "", url), [], url)


class Camera(Source):
    live = True

    def __init__(self, index: int) -> None:
        super().__init__(f"camera {index}", [])
        self._index = index

    def __iter__(self) -> Iterator[Frame]:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        capture = cv2.VideoCapture(self._index)
        try:
            if not capture.isOpened():
                raise KeepsightError(f"cannot open {self.name}; is it connected, and not in use?")
            if (fps := capture.get(cv2.CAP_PROP_FPS)) > 0:
                self.fps = fps
            while (read := capture.read())[0]:
                yield cast(Frame, read[1])
            raise KeepsightError(f"{self.name} stopped sending frames")
        finally:
            capture.release()


def _lacks_its_end(path: Path, stream: VideoStream) -> bool:
    """Whether a file is shorter than its header or index says. FFmpeg just stops reading."""
    if not path.is_file():  # a pipe
        return False
    with path.open("rb") as file:
        if file.read(4) == _MATROSKA:
            file.seek(_element_size(file) + 4, os.SEEK_CUR)  # past the header and the segment's id
            end = _element_size(file) + file.tell()
        else:
            end = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
    return end > path.stat().st_size


def _element_size(file: BinaryIO) -> int:
    """Read a Matroska size, whose leading zeros give its width. A live recording's is 0."""
    first = file.read(1)
    width = 9 - int.from_bytes(first).bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(first + file.read(width - 1)) & unknown
    return 0 if size == unknown else size


def _upright(pixels: Frame, degrees: int) -> Frame:
    """Phones store the sensor's picture, and how far to turn it anticlockwise for display."""
    turns = {
        1: cv2.ROTATE_90_COUNTERCLOCKWISE,
        2: cv2.ROTATE_180,
        3: cv2.ROTATE_90_CLOCKWISE,
    }
    turn = turns.get(round(degrees / 90) % 4)
    return pixels if turn is None else cast(Frame, cv2.rotate(pixels, turn))
