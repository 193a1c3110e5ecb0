"""URLs and pipes: MJPEG as cameras send it, and secrets that stay out of errors and logs."""

import itertools
import os
import re
import socket
import threading
import traceback
from contextlib import suppress

import av
import pytest

from keepsight import KeepsightError
from keepsight.media.sources import open_source
from keepsight.media.video import inputs, mjpeg
from tests.support.cameras import mjpeg_camera, serving_folder
from tests.support.clips import encoded
from tests.support.videos import encode, number_in, picture

JPEGS = [encoded(picture(number)) for number in range(12)]
TYPE = b"Content-Type: image/jpeg\r\n"
DIALECTS = {
    "by the book": ("x", b"--x\r\n" + TYPE + b"Content-Length: SIZE\r\n\r\nJPEG\r\n"),
    "boundary after each part": ("x", TYPE + b"Content-Length: SIZE\r\n\r\nJPEG\r\n--x\r\n"),
    "no type": ("x", b"--x\r\nContent-Length: SIZE\r\n\r\nJPEG\r\n"),
    "image/jpg": ("x", b"--x\r\nContent-type: image/jpg\r\n\r\nJPEG\r\n"),
    "no headers": ("x", b"\r\n--x\r\n\r\nJPEG"),
    "too small a length": ("x", b"--x\r\n" + TYPE + b"Content-Length: 100\r\n\r\nJPEG\r\n"),
    "too large a length": ("x", b"--x\r\n" + TYPE + b"Content-Length: 99999\r\n\r\nJPEG\r\n"),
    "quoted boundary": ('"a b"', b"--a b\r\n" + TYPE + b"\r\nJPEG\r\n"),
    "boundary with dashes": ("--x", b"--x\r\n" + TYPE + b"\r\nJPEG\r\n"),
    "bare line feeds and padding": ("x", b"--x\nContent-Type:image/jpeg\n\nJPEG\0\0\n"),
    "nothing between the images": ("x", b"JPEG"),
}


def camera(dialect, after_each=lambda: None):
    boundary, part = DIALECTS[dialect]

    def parts():
        for jpeg in JPEGS:
            yield part.replace(b"SIZE", b"%d" % len(jpeg)).replace(b"JPEG", jpeg)
            after_each()

    return mjpeg_camera(parts, boundary)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_mjpeg_is_read_however_a_camera_frames_it(dialect):
    with camera(dialect) as url:
        source = open_source(url, reconnect_seconds=0)
        assert (list(map(number_in, source)), source.live) == (list(range(12)), True)


def test_an_mjpeg_frame_does_not_wait_for_the_next():
    credit = threading.Semaphore(3)  # opening may take a few frames
    in_time = []
    with camera("no headers", lambda: in_time.append(credit.acquire(timeout=5))) as url:
        for number, _ in enumerate(open_source(url, reconnect_seconds=0)):
            if number >= 3:
                credit.release()
    assert in_time == [True] * 12


def test_a_silent_mjpeg_camera_is_named(monkeypatch, capfd):
    monkeypatch.setattr(inputs, "SILENCE_SECONDS", 0.5)
    done, sent = threading.Event(), itertools.count()
    with camera("no type", lambda: next(sent) == 5 and done.wait(30)) as url:
        with pytest.raises(KeepsightError, match="sent nothing"):
            list(open_source(url, reconnect_seconds=0))
        assert capfd.readouterr().err == ""
        done.set()


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_images_are_found_despite_thumbnails_and_cuts_however_the_bytes_come(size):
    thumbnail = b"\xff\xe1" + (len(JPEGS[0]) + 2).to_bytes(2) + JPEGS[0]
    images = [JPEGS[1][:2] + thumbnail + JPEGS[1][2:], JPEGS[2][:-40], JPEGS[3]]
    data = b"".join(images)
    parts = mjpeg.as_multipart(data[at : at + size] for at in range(0, len(data), size))
    assert [part.partition(b"\r\n\r\n")[2][:-2] for part in parts] == images


def piped(path, data):
    def write():
        with suppress(BrokenPipeError):
            path.write_bytes(data)

    os.mkfifo(path)
    threading.Thread(target=write, daemon=True).start()
    return open_source(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", None),
        ("a.ts", None),
        ("a.h264", None),
        ("a.mp4", {"movflags": "+faststart"}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_named_pipe_is_read_once_as_a_recording(tmp_path, name, options):
    data = encode(tmp_path / name, container=options).read_bytes()
    source = piped(tmp_path / "pipe", data)
    assert list(map(number_in, source)) == list(range(30))
    assert (source.live, source.count()) == (False, None)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mkv", None), ("a.mp4", {"movflags": "+faststart"})]
)
def test_a_pipe_that_ends_early_is_an_error(tmp_path, name, options):
    data = encode(tmp_path / name, container=options).read_bytes()
    with pytest.raises(KeepsightError, match="truncated"):
        list(piped(tmp_path / "pipe", data[:-400]))


@pytest.mark.parametrize("fragment", [0, 3])
def test_a_damaged_fragment_in_a_pipe_is_an_error(tmp_path, fragment):
    path = encode(tmp_path / "a.mp4", 80, container={"movflags": "frag_keyframe+empty_moov"})
    data = path.read_bytes()
    place = [found.start() for found in re.finditer(b"moof", data)][fragment]
    with pytest.raises(KeepsightError, match="its end is missing"):
        list(piped(tmp_path / "pipe", data[: place - 4] + bytes(8) + data[place + 4 :]))


@pytest.fixture
def ffmpeg_log():
    """The lines that reach a program that has turned PyAV's log on."""
    av.logging.set_level(av.logging.TRACE)
    with av.logging.Capture(local=False) as lines:
        yield lines
    av.logging.set_level(None)


def failure(url):
    with pytest.raises(KeepsightError) as caught:
        list(open_source(url, reconnect_seconds=0))
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "form",
    [
        "rtsp://admin:SECRET@{}/live",
        "rtsp://{}/user=admin&password=SECRET",
        "rtmp://{}/live/SECRET",
        "http://{}/v?pwd=a@SECRET",
        "HTTP://{}/v?user=a@b.c&token=SECRET",
        " rtsp://admin:SECRET@{}/live",
        "rtsp:/admin:SECRET@{}/live",
        "rstp://admin:SECRET@{}/live",
        "admin:SECRET@{}/" + "long" * 80,
    ],
    ids=lambda form: form[:40],
)
def test_an_unreachable_or_malformed_url_is_named_without_its_secret(form, ffmpeg_log, capfd):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        shown = failure(form.format(address))
    assert address in shown
    assert "SECRET" not in shown + str(ffmpeg_log) + capfd.readouterr().err


def test_a_url_that_answers_stays_out_of_the_log_too(tmp_path, ffmpeg_log):
    encode(tmp_path / "SECRET.m3u8", container={"hls_time": "0.4", "hls_playlist_type": "vod"})
    ffmpeg_log.clear()
    with serving_folder(tmp_path) as site:
        assert len(list(open_source(f"{site}/SECRET.m3u8?key=SECRET"))) == 30
        assert "SECRET" not in failure(f"{site}/missing?key=SECRET") + str(ffmpeg_log)
        av.open(f"{site}/SECRET.m3u8").close()
        assert "SECRET" in str(ffmpeg_log)  # as it would have been
