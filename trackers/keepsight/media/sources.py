"""Where frames come from: video files, URLs, cameras, and images in a folder or in one file.

Every source decodes one frame at a time, so memory does not grow with its length.
"""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from keepsight.errors import KeepsightError
from keepsight.media.base import Frame, Source
from keepsight.media.images.folders import check_one_kind, list_files, order_frames
from keepsight.media.images.pages import Pages, has_pages
from keepsight.media.images.stills import Images
from keepsight.media.video.camera import Camera
from keepsight.media.video.reader import Video

__all__ = ["Camera", "Frame", "Images", "Source", "open_source"]

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp"}
TIFF_SUFFIXES = {".tif", ".tiff"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm"}
_RARER_VIDEO_SUFFIXES = {".gif", ".apng", ".avif", ".ts", ".mts", ".mpg", ".flv", ".wmv", ".ogv"}
_FRAME_FOLDERS = ("img", "color", "img1")  # as in OTB, VOT and MOTChallenge
# As `keepsight frame` names them. A few beside a video were saved from it, to read boxes off.
_SAVED_FRAME, _MOST_SAVED_FRAMES = re.compile(r"frame-(0|[1-9]\d*)\.png"), 20


def open_source(location: str | Path) -> Source:
    """The source that a path, a URL or a camera's index names. Nothing is connected to yet."""
    text, path = str(location), Path(location)
    if not text:  # which Path would take for the current folder
        raise KeepsightError(
            "the source is empty; give a video, an image folder, a camera or a URL"
        )
    if text.startswith("file:"):
        return open_source(Path(unquote(urlsplit(text).path)))
    if re.match(r"\w+://", text):
        return Video(text)
    if path.is_dir():
        return _folder_source(path)
    if path.exists():
        return _file_source(text, path)
    if text.isdecimal():
        return Camera(int(text))
    raise KeepsightError(f"{text} does not exist; give a video, an image folder, a camera or a URL")


def _file_source(name: str, path: Path) -> Source:
    if path.suffix.lower() in TIFF_SUFFIXES or has_pages(path):
        return Pages(name, [path])
    return Images(name, [path]) if path.suffix.lower() in IMAGE_SUFFIXES else Video(path)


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
