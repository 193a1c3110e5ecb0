"""A frame is what a player shows, under its own number and at its own time."""

import gc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from keepsight.media.sources import open_source
from tests.support.videos import (
    HEIGHT,
    WIDTH,
    damage,
    encode,
    picture,
    remux,
    steady,
    timeline,
)

KINDS = [
    ("a.mp4", "h264"),
    ("a.mkv", "hevc"),
    ("a.webm", "vp8"),
    ("a.webm", "vp9"),
    ("a.avi", "h264"),
    ("a.avi", "mjpeg"),
    ("a.avi", "mpeg4"),
    ("a.ts", "h264"),
    ("a.mpg", "mpeg2video"),
    ("a.flv", "h264"),
    ("a.h264", "h264"),
    ("a.gif", "gif"),
]


def only_frame(path):
    (frame,) = open_source(path)
    return frame


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_frames_are_numbered_timed_and_counted_alike_from_any_start(tmp_path, name, codec):
    path = encode(tmp_path / name, 45, codec)
    assert timeline(path) == steady(range(45))
    assert open_source(path).count() == 45
    for start in (9, 30, 39, 44, 45):
        assert timeline(path, start) == steady(range(start, 45))


def test_a_key_frame_that_shares_its_time_shifts_no_number(tmp_path):
    def share(packets):
        packets[10].pts = packets[10].dts = packets[9].pts
        return packets

    source = encode(tmp_path / "a.mkv", 30, options={"x264-params": "bframes=0:keyint=5"})
    assert timeline(remux(source, tmp_path / "b.mkv", share), 17) == steady(range(17, 30))


def test_a_late_start_counts_the_damaged_frames_before_it(tmp_path):
    path = damage(encode(tmp_path / "a.mp4", 45), *range(20))
    assert timeline(path, 35) == steady(range(35, 45))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_display_matrix_is_applied(tmp_path, turns, mirrored):
    # The matrix takes a stored point (x, y) to (a x + c y, b x + d y).
    matrix = np.diag([-1 if mirrored else 1, 1]) @ np.linalg.matrix_power([[0, 1], [-1, 0]], turns)
    (a, b), (c, d) = (matrix * 65536).tolist()
    shown = only_frame(encode(tmp_path / "a.mp4", 1, matrix=[a, b, 0, c, d, 0, 0, 0, 2**30]))
    expected = np.rot90(picture(0)[:, :: -1 if mirrored else 1], -turns)
    assert cv2.PSNR(shown, np.ascontiguousarray(expected)) > 30


def test_a_matrix_of_any_angle_turns_the_picture_within_its_frame(tmp_path):
    stored = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    stored[28:36, 132:140] = 255  # 40 pixels right of the centre
    cos, sin = 56756, 32768  # 30°
    path = encode(tmp_path / "a.mp4", [stored], matrix=[cos, sin, 0, -sin, cos, 0, 0, 0, 2**30])
    spot = np.argwhere(only_frame(path)[..., 0] > 128).mean(axis=0) + 0.5
    assert spot == pytest.approx((HEIGHT / 2 + 20, WIDTH / 2 + 34.6), abs=0.5)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize(("width", "height"), [(WIDTH * 3 // 4, HEIGHT), (WIDTH, HEIGHT // 2)])
def test_pixels_are_made_square_by_growing_one_side(tmp_path, name, width, height):
    stored = cv2.resize(picture(0), (width, height), interpolation=cv2.INTER_AREA)
    aspect = Fraction(WIDTH * height, HEIGHT * width)
    shown = next(iter(open_source(encode(tmp_path / name, [stored] * 5, pixel_aspect=aspect))))
    assert cv2.PSNR(shown, picture(0)) > 28


def test_pixels_are_made_square_before_the_turn(tmp_path):
    quarter = [0, 65536, 0, -65536, 0, 0, 0, 0, 2**30]
    path = encode(tmp_path / "a.mp4", 1, matrix=quarter, pixel_aspect=Fraction(2))
    assert only_frame(path).shape == (2 * WIDTH, HEIGHT, 3)


def pictures_alive():
    return sum(type(each) is av.VideoFrame for each in gc.get_objects())


def test_pictures_are_freed_without_the_garbage_collector(tmp_path):
    path = encode(tmp_path / "a.mp4", matrix=[-65536, 0, 0, 0, 65536, 0, 0, 0, 2**30])
    gc.collect()
    gc.disable()
    before = pictures_alive()
    try:
        assert sum(1 for _ in open_source(path)) == 30
        assert pictures_alive() - before < 3
    finally:
        gc.enable()


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "h264"), ("a.webm", "vp8")])
def test_a_variable_rate_keeps_each_time_and_skips_no_number(tmp_path, name, codec):
    times = [0, 0.033, 0.066, 0.1, 0.5, 0.51, 0.52, 15.0, 15.04]
    path = encode(tmp_path / name, len(times), codec, times=times)
    assert timeline(path) == [(number, time, number) for number, time in enumerate(times)]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "h264"), ("a.mkv", "hevc"), ("a.mkv", "mpeg4"), ("a.ts", "h264"), ("a.webm", "vp9")],
)
def test_a_video_that_starts_between_key_frames_starts_at_the_next(tmp_path, name, codec):
    whole = encode(tmp_path / name, 30, codec)
    path = remux(whole, tmp_path / f"cut-{name}", lambda packets: packets[3:])
    assert [(n, shown) for n, _, shown in timeline(path)] == [(n, n + 10) for n in range(20)]
    assert open_source(path).count() == 20


def test_frames_that_an_edit_list_hides_have_no_number(tmp_path):
    def shifted(packets):
        for packet in packets:
            four = int(4 / (25 * packet.time_base))
            packet.pts, packet.dts = packet.pts - four, packet.dts - four
        return packets

    path = remux(encode(tmp_path / "a.mp4", 45), tmp_path / "cut.mp4", shifted)
    assert timeline(path) == [(n, time, n + 4) for n, time, _ in steady(range(41))]
    assert (open_source(path).count(), timeline(path, 33)) == (41, timeline(path)[33:])


def test_b_frames_stamped_in_the_order_of_storage_are_not_taken_for_losses(tmp_path):
    def in_storage_order(packets):
        for packet in packets:
            packet.pts = packet.dts = packet.dts + int(2 / (25 * packet.time_base))
        return packets

    path = remux(encode(tmp_path / "a.mp4"), tmp_path / "raw.mp4", in_storage_order)
    assert timeline(path) == steady(range(30))


def test_times_run_on_through_transport_streams_that_were_joined(tmp_path):
    path = encode(tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() * 2)
    assert timeline(path) == [(n, time, n % 30) for n, time, _ in steady(range(60))]
