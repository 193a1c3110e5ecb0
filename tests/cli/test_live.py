"""`keepsight track` on a live camera, and on a recording at a URL."""

import itertools
import json
import signal
import socket
import time

import pytest

import keepsight as library
from keepsight.media.sources import open_source
from keepsight.media.video import inputs
from keepsight.media.video.reader import Video
from tests.support.cameras import Orbit, RtspCamera, mjpeg_camera, serving_folder
from tests.support.clips import encoded
from tests.support.videos import encode

BOX = "--box tile={},{},{},{}".format(*Orbit().box(0))


@pytest.fixture
def camera():
    with RtspCamera(Orbit()) as camera:
        yield camera


@pytest.fixture
def site(tmp_path):
    with serving_folder(tmp_path) as url:
        yield url


def read(lines, count):
    return [json.loads(next(lines)) for _ in range(count)]


def accounted(results):
    return [seq for result in results for seq in (*result["dropped"], result["seq"])]


@pytest.mark.parametrize("channel", ["pipe", "socket"])
def test_a_slow_reader_gets_the_newest_frame_and_the_list_of_skips(start, camera, channel):
    ours, theirs = socket.socketpair()
    with ours, theirs, ours.makefile() as from_socket:
        process = start(
            f"track {camera.url} {BOX}", **{"stdout": theirs} if channel == "socket" else {}
        )
        theirs.close()  # or a command that failed would be waited on for ever
        lines = from_socket if channel == "socket" else process.stdout
        results = read(lines, 5)
        time.sleep(1)
        resumed = time.time()
        results += read(lines, 3)
    assert results[-1]["timestamp"] > resumed - 0.5
    assert max(len(result["dropped"]) for result in results[5:]) > 5
    assert accounted(results) == list(range(results[-1]["seq"] + 1))


@pytest.mark.parametrize("remote", [False, True], ids=["in process", "on a server"])
def test_a_restarted_camera_is_followed_with_the_same_targets(start, camera, server_url, remote):
    process = start(f"track {camera.url} {BOX}" + f" --server {server_url}" * remote)
    results = read(process.stdout, 5)
    for _ in range(2):
        camera.kill()
        camera.start()
        back = time.time()
        while results[-1]["timestamp"] < back:
            results += read(process.stdout, 1)
        (target,) = results[-1]["targets"]
        assert (target["id"], target["status"]) == ("tile", "tracking")
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=30)
    assert (process.returncode, err.count("reconnecting"), err.count("is back")) == (130, 2, 2)
    assert accounted(results) == list(range(results[-1]["seq"] + 1))
    times = [result["timestamp"] for result in results]
    assert times == sorted(times)


def test_giving_up_is_an_error_that_leaves_whole_outputs(start, camera, tmp_path):
    process = start(f"track {camera.url} {BOX} --reconnect-seconds 0.5 --render out.mp4")
    read(process.stdout, 3)
    camera.kill()
    _, err = process.communicate(timeout=30)
    assert (process.returncode, "gave up after 0.5 s" in err) == (1, True)
    assert len(list(open_source(tmp_path / "out.mp4"))) >= 3


def test_ctrl_c_ends_the_wait_for_a_camera(start, camera):
    process = start(f"track {camera.url} {BOX}")
    read(process.stdout, 1)
    camera.kill()
    assert "reconnecting" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130


def test_a_reader_that_leaves_a_result_unread_and_goes_ends_it(start, camera):
    process = start(f"track {camera.url} {BOX}")
    read(process.stdout, 1)
    time.sleep(0.3)
    process.stdout.close()
    assert process.stderr.read() == ""


def test_the_kernels_are_loaded_before_the_camera_is_opened(keepsight, camera, monkeypatch):
    order, open_video = [], Video.open
    monkeypatch.setattr(library, "warm_up", lambda: order.append("compile"))
    monkeypatch.setattr(Video, "open", lambda self: order.append("open") or open_video(self))
    assert keepsight(f"track {camera.url} {BOX} --end 2").status == 0
    assert order == ["compile", "open"]


def test_every_frame_of_a_camera_is_tracked_on_request(keepsight, camera):
    out = keepsight(f"track {camera.url} {BOX} --mode every --end 9").out
    assert [result["seq"] for result in read(iter(out.splitlines()), 10)] == list(range(10))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "h264", {"movflags": "+faststart"}),
        ("a.webm", "vp8", {"live": "1"}),
        ("a.ts", "h264", {}),
        ("a.m3u8", "h264", {"hls_time": "0.4", "hls_playlist_type": "vod"}),
    ],
)
def test_a_recording_at_a_url_has_every_frame_tracked(
    keepsight, site, tmp_path, name, codec, options
):
    encode(tmp_path / name, 40, codec, container=options)
    status, out, err = keepsight(f"track {site}/{name} --box 8,8,16,16")
    frames = [(each["seq"], each["timestamp"]) for each in map(json.loads, out.splitlines())]
    assert (status, err, frames) == (0, "", [(n, n / 25) for n in range(40)])


def test_an_mjpeg_camera_that_hangs_up_is_opened_again(keepsight):
    picture = encoded(Orbit().frame(0))
    part = b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(picture)
    with mjpeg_camera(lambda: [part + picture + b"\r\n"] * 5) as url:
        status, out, err = keepsight(f"track {url} {BOX} --box late=9,9,20,20@6 --end 20")
    last = json.loads(out.splitlines()[-1])
    assert (status, "is back" in err) == (0, True)
    assert [target["id"] for target in last["targets"]] == ["tile", "late"]


def test_a_camera_s_secret_is_in_no_notice_or_result(keepsight):
    connections = iter([[encoded(Orbit().frame(0))] * 5] * 2)
    with mjpeg_camera(lambda: next(connections, [])) as url:
        secret = url.replace("//", "//admin:SECRET@") + "/SECRET?pwd=a@SECRET"
        status, out, err = keepsight(f"track {secret} {BOX} --reconnect-seconds 1")
    assert (status, f"{url} is back" in err, "gave up" in err) == (1, True, True)
    assert "SECRET" not in out + err


def test_a_live_playlist_s_frames_are_spread_out(keepsight, site, tmp_path):
    encode(tmp_path / "a.m3u8", 30, container={"hls_time": "0.4", "hls_flags": "omit_endlist"})
    out = keepsight(f"track {site}/a.m3u8 --box 8,8,16,16 --end 15").out
    results = [json.loads(line) for line in out.splitlines()]
    assert results[-1]["seq"] == 15
    for earlier, later in itertools.pairwise(results):
        assert later["timestamp"] - earlier["timestamp"] > 0.019 * (later["seq"] - earlier["seq"])


def test_a_frozen_camera_is_a_break_at_the_first_timeout(camera, monkeypatch):
    monkeypatch.setattr(inputs, "SILENCE_SECONDS", 2)
    arrivals = []

    def freeze_and_read():
        for _ in open_source(camera.url, reconnect_seconds=0).frames():
            camera.process.send_signal(signal.SIGSTOP)
            arrivals.append(time.monotonic())

    with pytest.raises(library.KeepsightError, match="sent nothing"):
        freeze_and_read()
    assert arrivals[-1] - arrivals[0] < 2  # what came after that would start the wait anew


def test_a_truncated_recording_at_a_url_is_an_error(keepsight, site, tmp_path):
    path = encode(tmp_path / "a.mkv", 40)
    path.write_bytes(path.read_bytes()[:-400])
    status, _, err = keepsight(f"track {site}/a.mkv --box 8,8,16,16")
    assert (status, "truncated" in err) == (1, True)
