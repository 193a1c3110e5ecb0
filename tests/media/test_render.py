from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from keepsight import Box, KeepsightError, Result, Status
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.media.output import VideoWriter, draw
from keepsight.media.sources import open_source
from tests.support.videos import encode, picture


def write(path, frames):
    with VideoWriter(path, 12.5) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def test_the_video_is_what_browsers_play(tmp_path):
    path = write(tmp_path / "out.mp4", SyntheticClip(5, (161, 121)))
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert (stream.cctx.codec.name, stream.cctx.format.name) == ("h264", "yuv420p")
        assert (stream.cctx.width, stream.cctx.height) == (162, 122)
        assert (stream.frames, stream.average_rate) == (5, 12.5)
    data = path.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_frames_come_back_as_written(tmp_path):
    scene = SyntheticClip(5, (320, 240))
    read = open_source(write(tmp_path / "out.mkv", scene))
    assert min(cv2.PSNR(a, b) for a, b in zip(read, scene, strict=True)) > 30


def test_a_frame_of_another_size_is_scaled_to_the_first(tmp_path):
    path = write(
        tmp_path / "out.mp4", [SyntheticClip(1, (160, 120))[0], SyntheticClip(1, (320, 240))[0]]
    )
    assert [frame.shape for frame in open_source(path)] == [(120, 160, 3)] * 2


def test_a_container_without_h264_is_refused(tmp_path):
    with pytest.raises(KeepsightError, match=r"end its name in \.mp4"):
        VideoWriter(tmp_path / "out.webm", 30)


def test_boxes_are_drawn_on_a_copy_in_the_colour_of_their_status():
    frame = np.zeros((200, 200), np.uint8)
    tracked, lost = (
        draw(frame, {"0": Result(Box(50, 60, 40, 40), 0, 0.9, status)})[80, 50]
        for status in (Status.TRACKING, Status.LOST)
    )
    assert (tracked.argmax(), lost.argmax()) == (1, 2)
    assert not frame.any()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_an_error(tmp_path):
    (tmp_path / "out.mp4").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left"):
        write(tmp_path / "out.mp4", SyntheticClip(40, (160, 120)))


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv"])
def test_each_frame_keeps_its_time(tmp_path, name):
    times = [0, 0.01, 0.02, 0.5, 0.54, 3]
    with VideoWriter(tmp_path / name, 30) as writer:
        for number, time in enumerate(times):
            writer.write(picture(number), time, 0.25)
    assert [frame.time for frame in open_source(tmp_path / name).frames()] == times
    with av.open(tmp_path / name) as container:
        assert container.duration == 3_250_000


def beep_and_length(path):
    """When the sound is loud, counted from the first frame, and when it ends."""
    with av.open(path) as container:
        start = next(container.decode(video=0)).time
    with av.open(path) as container:
        assert container.streams.audio[0].cctx.codec.name == "aac"
        blocks = list(container.decode(audio=0))
    samples = np.concatenate([block.to_ndarray()[0] for block in blocks])
    times = blocks[0].time - start + np.arange(len(samples)) / blocks[0].rate
    loud = times[abs(samples) > 0.2]
    return loud[0], loud[-1], times[-1]


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.mp4", "h264", "aac"),
        ("a.webm", "vp8", "libopus"),
        ("a.avi", "mjpeg", "pcm_s16le"),
        ("a.ts", "h264", "mp2"),
    ],
)
@pytest.mark.parametrize("start", [0, 10])
def test_the_sound_stays_in_step_with_the_frames(tmp_path, name, codec, sound, start, output):
    source = open_source(encode(tmp_path / name, 30, codec, sound=sound))
    frames = list(source.frames(start))
    with VideoWriter(tmp_path / output, 25, sound=source, sound_start=frames[0].time) as writer:
        for frame in frames:
            writer.write(frame.read(), frame.time - frames[0].time)
    begins, ends, length = np.add(beep_and_length(tmp_path / output), start / 25)
    assert (begins, ends) == pytest.approx((0.5, 0.6), abs=0.015)
    assert length == pytest.approx(1.2, abs=0.05)
