import socket

import av
import cv2
import numpy as np
import pytest

from keepsight import KeepsightError
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.media.output import VideoWriter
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


def test_a_truncated_video_is_not_taken_for_a_short_one(tmp_path):
    path = tmp_path / "cut.mp4"
    with VideoWriter(path, 30) as video:
        for frame in SyntheticClip(60, (160, 120)):
            video.write(frame)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(KeepsightError, match=r"cut\.mp4"):
        list(open_source(path))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.mp4", "h264", {"movflags": "+faststart"}), ("a.mkv", "h264", {}), ("a.webm", "vp8", {})],
)
def test_a_video_cut_between_two_frames_is_truncated_too(tmp_path, name, codec, options):
    path = encode(tmp_path / name, codec, **options)
    with av.open(path) as container:
        cut = [packet.pos for packet in container.demux() if packet.size][-1]
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(KeepsightError, match="truncated"):
        list(open_source(path))


def test_a_live_recording_that_states_no_size_is_whole(tmp_path):
    assert resembles(open_source(encode(tmp_path / "a.webm", "vp8", live="1")), SCENE)


def test_thermal_video_gives_the_frames_of_its_16_bit_images(tmp_path):
    with av.open(tmp_path / "thermal.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=160, height=120, pix_fmt="gray16le")
        for index, frame in enumerate(SCENE):
            raw = frame[..., 1].astype(np.uint16) + 7000
            cv2.imwrite(tmp_path / f"{index}.png", raw)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(raw, format="gray16le")))
        container.mux(stream.encode(None))
    frames = list(open_source(tmp_path / "thermal.mkv"))
    assert np.array_equal(frames, list(open_source(tmp_path)))
    assert np.ptp(frames[0]) > 150


def test_a_bad_image_is_named(tmp_path):
    save_grey(tmp_path / "1.png", 1)
    (tmp_path / "2.png").touch()
    with pytest.raises(KeepsightError, match=r"2\.png: .*empty"):
        list(open_source(tmp_path))


def test_an_unreachable_stream_is_named_without_its_password():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}/cam"
        with pytest.raises(KeepsightError, match=f"rtsp://{address}: Connection refused") as caught:
            list(open_source(f"rtsp://admin:secret@{address}?token=secret"))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.mp4", "does not exist"),
        ("junk.mp4", "cannot read video from junk.mp4"),
        ("empty", "holds no JPEG"),
        ("", "the source is empty"),
        ("97", "cannot open camera 97"),
    ],
)
def test_what_cannot_be_read_is_explained_and_nothing_else_is_printed(
    tmp_path, monkeypatch, capfd, name, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk.mp4").write_text("junk")
    (tmp_path / "empty").mkdir()
    with pytest.raises(KeepsightError, match=message):
        list(open_source(name))
    assert capfd.readouterr().err == ""
