import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from keepsight import KeepsightError
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.media.sources import open_source
from tests.support import videos

SCENE = SyntheticClip(6, (160, 120))


def encode(path, codec="h264", **options):
    return videos.encode(path, SCENE, codec, container=options)


def resembles(frames, expected):
    return all(cv2.PSNR(a, b) > 28 for a, b in zip(frames, expected, strict=True))


def save_grey(path, level):
    path.write_bytes(cv2.imencode(path.suffix.lower(), np.full((8, 8), level, np.uint8))[1])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "h264"),
        ("影片.MOV", "h264"),
        ("a.avi", "mpeg4"),
        ("a.mkv", "h264"),
        ("a.webm", "vp8"),
    ],
)
def test_videos_are_read_and_counted(tmp_path, name, codec):
    source = open_source(encode(tmp_path / name, codec))
    assert resembles(source, SCENE)
    assert (source.count(), source.fps, source.live) == (6, 25, False)


def test_a_colon_in_a_name_is_no_protocol(tmp_path, monkeypatch):
    encode(tmp_path / "cam:1.mp4")
    monkeypatch.chdir(tmp_path)
    assert resembles(open_source("cam:1.mp4"), SCENE)


def test_a_folder_is_read_in_natural_order_without_strays(tmp_path):
    folder = tmp_path / "кадры"
    folder.mkdir()
    for name, level in {"f10.PNG": 10, "F2.png": 2, "f1.bmp": 1, "cover.jpg": 99}.items():
        save_grey(folder / name, level)
    for name in ("Thumbs.db", "._f1.png", "notes.txt", "render.mp4"):
        (folder / name).write_text("not a frame")
    assert [frame.max() for frame in open_source(folder)] == [1, 2, 10]


@pytest.mark.parametrize("names", ["1.jpg 2.jpg 1.png 2.png", "1.tif 2.png 3.tif"])
def test_frames_of_two_kinds_are_neither_mixed_nor_left_out(tmp_path, names):
    for name in names.split():
        save_grey(tmp_path / name, 0)
    with pytest.raises(KeepsightError, match=r"two kinds, such as .* and [12]\.png"):
        open_source(tmp_path)


def test_previews_beside_tiffs_are_no_frames(tmp_path):
    for name, level in {"1.tif": 1, "2.tif": 2, "3.tif": 3, "1.png": 9, "plot2.png": 9}.items():
        save_grey(tmp_path / name, level)
    assert [frame.max() for frame in open_source(tmp_path)] == [1, 2, 3]


def test_a_folder_with_one_video_and_stray_pictures_is_the_video(tmp_path):
    encode(tmp_path / "video.mp4")
    for name in ("thumbnail1.jpg", "success.png", "precision.png"):
        save_grey(tmp_path / name, 0)
    assert open_source(tmp_path).count() == 6


def test_a_bad_image_is_named(tmp_path):
    save_grey(tmp_path / "1.png", 1)
    (tmp_path / "2.png").touch()
    with pytest.raises(KeepsightError, match=r"2\.png: .*empty"):
        list(open_source(tmp_path))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.mp4", "does not exist"),
        ("junk.mp4", "cannot read video from junk.mp4"),
        ("empty", "holds no JPEG"),
        ("", "the source is empty"),
        ("empty.mp4", "empty.mp4 is empty"),
    ],
)
def test_what_cannot_be_read_is_explained_and_nothing_else_is_printed(
    tmp_path, monkeypatch, capfd, name, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk.mp4").write_text("junk")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "empty").mkdir()
    with pytest.raises(KeepsightError, match=message):
        list(open_source(name))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("file://{here}/%E5%BD%B1%20%231%25.mp4", "影 #1%.mp4"),
        ("FILE://LocalHost{here}/a.mp4?x=1#t=3", "a.mp4"),
        (" file:{here}/a b+c.mp4", "a b+c.mp4"),
        ("file:a.mp4", "a.mp4"),
        # To other systems, a Windows drive is a folder with a colon in its name.
        ("file:///C:/v/a.mp4", "C:/v/a.mp4"),
        ("file://localhost/c%3A/v/a.mp4", "c:/v/a.mp4"),
        ("file://C:/v/a.mp4", "C:/v/a.mp4"),
        ("file:///C|/v/a.mp4", "C:/v/a.mp4"),
        ("C://v/a.mp4", "C:/v/a.mp4"),
    ],
)
def test_a_file_url_is_its_path(tmp_path, monkeypatch, url, path):
    monkeypatch.chdir(tmp_path)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    encode(tmp_path / path)
    source = open_source(url.format(here=tmp_path))
    assert (source.count(), source.files[0].samefile(path)) == (6, True)


def test_reading_and_writing_leave_the_process_s_settings_alone(tmp_path):
    encode(tmp_path / "a.mkv")
    save_grey(tmp_path / "a.tif", 0)
    script = """
import contextlib, logging, pathlib, av, cv2
from PIL import Image, ImageFile

def settings():
    log = logging.getLogger("libav")
    return (
        av.logging.get_level(), av.logging.get_skip_repeated(), log.level, log.handlers[:],
        logging.root.handlers[:], cv2.utils.logging.getLogLevel(), cv2.getNumThreads(),
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES,
    )

before = settings()
from keepsight import KeepsightError
from keepsight.media.output import VideoWriter
from keepsight.media.sources import open_source

with VideoWriter(pathlib.Path("out.mp4"), 25, sound=open_source("a.mkv")) as video:
    for frame in open_source("a.mkv"):
        video.write(frame)
        assert settings() == before
for location in ("a.tif", "97"):
    with contextlib.suppress(KeepsightError):
        list(open_source(location, reconnect_seconds=0))
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
