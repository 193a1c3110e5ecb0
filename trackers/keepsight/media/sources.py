"""Where frames come from: video files, pipes, URLs, cameras, and images in a folder or in one file.

Every source decodes one frame at a time, so memory does not grow with its length.
"""

import os
import re
import socket
import sys
from pathlib import Path
from urllib.parse import unquote_to_bytes

from keepsight.errors import KeepsightError, ParameterError
from keepsight.media.base import Source
from keepsight.media.images.folders import check_one_kind, list_files, order_frames
from keepsight.media.images.pages import Pages, has_pages
from keepsight.media.images.stills import Images
from keepsight.media.live import RECONNECT_SECONDS, Reconnecting
from keepsight.media.urls import redact_url
from keepsight.media.video.camera import Camera
from keepsight.media.video.inputs import STDIN
from keepsight.media.video.reader import Video

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}
TIFF_SUFFIXES = {".tif", ".tiff"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm"}
_RARER_VIDEO_SUFFIXES = {".gif", ".apng", ".avif", ".ts", ".mts", ".mpg", ".flv", ".wmv", ".ogv"}
_FRAME_FOLDERS = ("img", "color", "img1")  # as in OTB, VOT and MOTChallenge
# A few pictures with these names beside a video were saved by `keepsight frame`, and are ignored.
_SAVED_FRAME, _MOST_SAVED_FRAMES = re.compile(r"frame-(0|[1-9]\d*)\.png"), 20
_URL = re.compile(r"(?P<scheme>[a-z][a-z\d+]+)(?P<rest>://.*)", re.IGNORECASE | re.DOTALL)
_FILE_URL = re.compile(r"file:(?://([^/?#]*))?([^?#]*)", re.IGNORECASE)
_DRIVE = re.compile(r"^/([a-z])[:|](?=[/\\]|$)", re.IGNORECASE)  # the start of /C:/videos
_ADVICE = "give a video, an image folder, a camera or a URL"


def open_source(location: str | Path, *, reconnect_seconds: float = RECONNECT_SECONDS) -> Source:
    """The source that a path, a URL, a camera's index or "-" for stdin names.

    Nothing is connected to or decoded until its frames are read.

    Args:
        reconnect_seconds: How long to wait for a live source that is down or has ended, which may
            be `math.inf`. With 0, its frames end when the stream does.
    """
    if not reconnect_seconds >= 0:
        raise ParameterError(f"reconnect_seconds must be 0 or more, not {reconnect_seconds}")
    source = _source_at(location)
    return Reconnecting(source, reconnect_seconds) if source.live and reconnect_seconds else source


def _source_at(location: str | Path) -> Source:
    text = str(location)
    if not text:  # which Path would take for the current folder
        raise KeepsightError(f"the source is empty; {_ADVICE}")
    if location == STDIN or text == "/dev/stdin":
        return _stdin_source()
    if text.lstrip().lower().startswith("file:"):
        return _path_source(_file_url_path(text.strip()))
    if url := _URL.fullmatch(text.strip()):
        return Video(url["scheme"].lower() + url["rest"], redact_url(text))
    if text.isdecimal() and not Path(text).exists():
        return Camera(int(text))
    return _path_source(text)


def _stdin_source() -> Source:
    if sys.stdin is None or sys.stdin.isatty():
        raise KeepsightError("nothing is piped to stdin; pipe a video in, or give its path")
    # If it is redirected from a file, opening that by name lets FFmpeg seek. Only Linux has one.
    if (path := Path(f"/proc/self/fd/{sys.stdin.fileno()}")).is_file():
        return _file_source("stdin", path)
    return Video(STDIN, "stdin")


def _file_url_path(url: str) -> str:
    host, path = _FILE_URL.split(url, maxsplit=1)[1:3]
    if host and host.lower() not in ("localhost", socket.gethostname().lower()):
        path = f"/{host}{path}" if _DRIVE.match(f"/{host}") else f"//{host}{path}"  # a share
    return _DRIVE.sub(r"\1:", os.fsdecode(unquote_to_bytes(os.fsencode(path))))


def _path_source(name: str) -> Source:
    # Before Python 3.14, Path.exists raises for too long a name, and would quote a mistyped URL.
    if os.path.exists(name):  # noqa: PTH110
        path = Path(name)
        return _folder_source(path) if path.is_dir() else _file_source(name, path)
    if (shown := redact_url(name)) != name:
        raise KeepsightError(
            f"the source ({shown}) is neither a file nor a whole URL, such as rtsp://host/path"
        )
    raise KeepsightError(f"{name} does not exist; {_ADVICE}")


def _file_source(name: str, path: Path) -> Source:
    if not path.is_file():  # a pipe, which can be read only once, or a device
        return Video(path, name)
    if path.suffix.lower() in TIFF_SUFFIXES or has_pages(path):
        return Pages(name, [path])
    return Images(name, [path]) if path.suffix.lower() in IMAGE_SUFFIXES else Video(path, name)


def _folder_source(folder: Path) -> Source:
    """A folder's images or its one video."""
    for inner in (folder / name for name in _FRAME_FOLDERS):
        if inner.is_dir() and (images := _list_images(inner)):
            return _image_source(str(inner), images)
    images, videos = _list_images(folder), list_files(folder, VIDEO_SUFFIXES)
    if videos and len(images) <= _MOST_SAVED_FRAMES:
        images = [path for path in images if not _SAVED_FRAME.fullmatch(path.name)]
    numbered = [path for path in images if re.search(r"\d", path.stem)]
    if len(numbered) > 1 or (images and not videos):
        # Where the frames are numbered, a picture with no number (`cover.jpg`) is not one of them.
        return _image_source(str(folder), numbered if 2 * len(numbered) > len(images) else images)
    videos = videos or list_files(folder, _RARER_VIDEO_SUFFIXES)
    if len(videos) == 1:
        return _file_source(str(videos[0]), videos[0])
    found = (
        f"{len(videos)} videos" if videos else "no JPEG, PNG, WebP, BMP or TIFF images and no video"
    )
    raise KeepsightError(f"{folder} holds {found}; give a folder of frames or one video")


def _list_images(folder: Path) -> list[Path]:
    """TIFF files or the other kinds, whichever are more: the rest are previews or masks."""
    tiffs, others = list_files(folder, TIFF_SUFFIXES), list_files(folder, IMAGE_SUFFIXES)
    mostly_tiffs = len(tiffs) > len(others) or len(tiffs) == len(others) == 1
    images, rest = (tiffs, others) if mostly_tiffs else (others, tiffs)
    check_one_kind(images, rest)
    return images


def _image_source(name: str, files: list[Path]) -> Source:
    if len(files) == 1:
        return _file_source(name, files[0])
    kind = Pages if files[0].suffix.lower() in TIFF_SUFFIXES else Images
    return kind(name, *order_frames(files))
