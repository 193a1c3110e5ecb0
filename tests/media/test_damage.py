"""A damaged video keeps its frames' numbers, and is never taken for a shorter one."""

import re
import subprocess
import sys

import av
import pytest

from keepsight import KeepsightError
from keepsight.media.sources import open_source
from tests.support.videos import damage, encode, number_in, steady, timeline

FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+delay_moov"}
TAGS = bytes.fromhex("1254c367 6003 ec 6000") + bytes(0x2000)  # Matroska's, holding only padding


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv"])
@pytest.mark.parametrize("numbers", [[14], [13, 14], [4, 26], [28], [29]], ids=str)
def test_damaged_frames_keep_their_numbers(tmp_path, name, numbers):
    path = damage(encode(tmp_path / name, options={"x264-params": "keyint=1"}), *numbers)
    assert timeline(path) == steady(range(30), damaged=numbers)
    assert open_source(path).count() == 30


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "h264"),
        ("a.mkv", "hevc"),
        ("a.webm", "vp8"),
        ("a.webm", "vp9"),
        ("a.avi", "mjpeg"),
    ],
)
@pytest.mark.parametrize("number", [10, 12, 13])
def test_frames_that_depend_on_a_damaged_one_keep_theirs(tmp_path, name, codec, number):
    path = damage(encode(tmp_path / name, 40, codec), number)
    frames = list(open_source(path).frames())
    assert [(each.number, round(each.time * 25)) for each in frames] == [(n, n) for n in range(40)]
    assert frames[number].damaged
    assert [number_in(frame.read()) for frame in frames[30:]] == list(range(30, 40))


@pytest.mark.parametrize(
    ("name", "options"), [("a.ts", None), ("a.avi", None), ("a.mkv", {"cluster_time_limit": "300"})]
)
def test_frames_lost_with_a_part_of_the_container_keep_their_numbers(tmp_path, name, options):
    path = encode(tmp_path / name, 50, container=options)
    with av.open(path) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.size]
    data = bytearray(path.read_bytes())
    data[places[23] - 4 : places[26]] = bytes(places[26] - places[23] + 4)
    path.write_bytes(data)
    frames = list(open_source(path).frames(0))
    assert any(frame.damaged for frame in frames)
    assert timeline(path, 40) == steady(range(40, 50))
    assert open_source(path).count() == len(frames) == 50


def test_frames_lost_with_a_block_of_a_wmv_keep_their_numbers(tmp_path):
    path = encode(tmp_path / "a.wmv", 80, "wmv2", container={"packet_size": "400"})
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux(video=0)][40]
    data = path.read_bytes()
    path.write_bytes(data[:place] + bytes(800) + data[place + 800 :])
    frames = list(open_source(path).frames())
    assert any(frame.damaged for frame in frames)
    assert [(each.number, round(each.time * 25)) for each in frames] == [(n, n) for n in range(80)]


def test_damage_that_cannot_be_passed_is_not_taken_for_the_end(tmp_path):
    path = encode(tmp_path / "a.webm", 50, "vp8")  # all in one cluster
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux(video=0)][20]
    data = path.read_bytes()
    path.write_bytes(data[: place - 4] + bytes(8) + data[place + 4 :])
    with pytest.raises(KeepsightError, match="its end is missing"):
        list(open_source(path))


def test_a_damaged_frame_shows_the_picture_before_it(tmp_path):
    path = damage(encode(tmp_path / "a.avi", 4, "mjpeg"), 2)
    assert list(map(number_in, open_source(path))) == [0, 1, 1, 3]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_damaged_first_frame_keeps_its_number_and_has_no_picture(tmp_path, name):
    path = damage(encode(tmp_path / name), 0)
    assert timeline(path, 10) == steady(range(10, 30))
    with pytest.raises(KeepsightError, match=r"first frames .* are damaged"):
        list(open_source(path))


def test_a_decoder_is_never_freed_while_its_threads_still_log(tmp_path):
    """That race ends in deadlock, for a caller who has the log on. Two processes make it likely."""
    paths = [damage(encode(tmp_path / name), 0) for name in ("a.mp4", "a.mkv")]
    script = (
        "import contextlib, faulthandler, logging, pathlib, sys, av\n"
        "av.logging.set_level(av.logging.WARNING)\n"
        "logging.getLogger('libav').addHandler(logging.NullHandler())\n"
        "from keepsight import KeepsightError\n"
        "from keepsight.media.sources import open_source\n"
        "for path in sys.argv[1:] * 150:\n"
        "    faulthandler.dump_traceback_later(20, exit=True)\n"
        "    with contextlib.suppress(KeepsightError):\n"
        "        list(open_source(pathlib.Path(path)))\n"
    )
    readers = [subprocess.Popen([sys.executable, "-c", script, *paths]) for _ in range(2)]
    assert [reader.wait() for reader in readers] == [0, 0]


@pytest.mark.parametrize("sound", [None, "aac"])
@pytest.mark.parametrize("fragment", [1, 2, -1])
@pytest.mark.parametrize(
    ("box", "start", "stop"),
    [(b"moof", -4, 4), (b"moof", -4, 0), (b"moof", 0, 4), (b"moof", -4, 200), (b"mdat", -4, 4)],
    ids=["header", "size", "type", "whole index", "data's header"],
)
def test_a_damaged_fragment_is_read_past_or_named(tmp_path, sound, fragment, box, start, stop):
    path = encode(tmp_path / "a.mp4", 50, sound=sound, container=FRAGMENTED)
    data = bytearray(path.read_bytes())
    place = [found.start() for found in re.finditer(box, data)][fragment]
    data[place + start : place + stop] = bytes(stop - start)
    path.write_bytes(data)
    try:
        outcome = len(list(open_source(path).frames()))
    except KeepsightError as error:
        outcome = str(error)
    assert outcome in (50, f"{path} is truncated or damaged: its end is missing")


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "h264", {"movflags": "+faststart"}),
        ("a.mkv", "h264", {}),
        ("a.webm", "vp8", {}),
        ("a.avi", "mpeg4", {}),
        ("a.flv", "h264", {}),
        ("a.wmv", "wmv2", {}),
    ],
)
@pytest.mark.parametrize("into", [0, 9], ids=["between frames", "within a frame"])
def test_a_truncated_video_is_not_taken_for_a_short_one(tmp_path, name, codec, options, into):
    path = encode(tmp_path / name, 60, codec, container=options)
    with av.open(path) as container:
        cut = [packet.pos for packet in container.demux() if packet.size][-1]
    path.write_bytes(path.read_bytes()[: cut + into])
    with pytest.raises(KeepsightError, match="truncated"):
        list(open_source(path))


@pytest.mark.parametrize(
    ("name", "options", "trailer"),
    [
        ("a.mp4", FRAGMENTED, b""),
        ("a.mp4", FRAGMENTED, bytes(50_000)),
        ("a.mp4", {"movflags": "cmaf", "frag_duration": "50000"}, b""),
        ("a.mp4", {"movflags": "frag_keyframe+hybrid_fragmented"}, b""),
        ("a.mkv", {"live": "1"}, b""),
        ("a.mkv", {"live": "1"}, TAGS),
        ("a.mkv", {}, bytes(50_000)),
        ("a.flv", {}, b""),
    ],
    ids=["fragments", "padded fragments", "CMAF", "hybrid", "no size", "tags", "padded MKV", "FLV"],
)
def test_an_intact_video_is_not_taken_for_a_damaged_one(tmp_path, name, options, trailer):
    path = encode(tmp_path / name, 30, sound="aac", container=options)
    path.write_bytes(path.read_bytes() + trailer)
    assert [shown for _, _, shown in timeline(path)] == list(range(30))
