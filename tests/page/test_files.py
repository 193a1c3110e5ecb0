"""A file has every frame tracked, with the picture and number that `keepsight track` gives it."""

import itertools
from fractions import Fraction

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.user import (
    box_of,
    button,
    choose_file,
    correct,
    download,
    drag,
    is_on,
    keys_of,
    open_file,
    play_to,
    play_to_end,
    press,
    seek,
)
from tests.page.videos import (
    READ_STAMP,
    SIZE,
    moving,
    position_of,
    write_live_recording,
    write_video,
)
from tests.support.videos import behind_another

COUNT = 24
FRAMES, TRUTH = moving(COUNT)
UNEVEN = list(itertools.accumulate([0, *[17, 50, 33, 8, 120, 25] * 4]))[:COUNT]


def wide_pixels(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


def tall_pixels(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(1, 2)


# name: (options of write_video, the stamp of the first frame that a player shows)
KINDS = {
    "plain.mp4": ({}, 0),
    "fast.mp4": ({"fps": 120}, 0),
    "plain.webm": ({"codec": "libvpx"}, 0),
    "fragments.mp4": ({"movflags": "frag_keyframe+empty_moov"}, 0),
    "uneven.mp4": ({"times": UNEVEN}, 0),
    "uneven.mkv": ({"times": UNEVEN}, 0),
    "late-start.mkv": ({"skip": 3}, 10),
    "trimmed.mp4": ({"times": [40 * number - 140 for number in range(COUNT)]}, 4),
    "turned.mov": ({"store": np.rot90, "prepare": lambda it: it.set_display_rotation(-90)}, 0),
    "mirrored.mp4": (
        {"store": np.fliplr, "prepare": lambda it: it.set_display_rotation(0, hflip=True)},
        0,
    ),
    "wide.mp4": ({"store": lambda it: cv2.resize(it, (80, 120)), "prepare": wide_pixels}, 0),
    "tall.mp4": ({"store": lambda it: cv2.resize(it, (160, 60)), "prepare": tall_pixels}, 0),
}


def watch_stamps(page):
    """Returns a function that gives `[number, stamp]` of each frame shown since."""
    page.evaluate(f"""() => {{
        const frame = document.getElementById("frame");
        const note = () => seen.push([Number(frame.textContent), ({READ_STAMP})()]);
        window.seen = [];
        note();
        new MutationObserver(note).observe(frame, {{ childList: true }});
    }}""")
    return lambda: page.evaluate("seen")


def check_whole_file(page, path, first, command_line):
    open_file(page, path)
    assert page.locator("canvas").evaluate("it => [it.width, it.height]") == list(SIZE)
    stamps = watch_stamps(page)
    drag(page, TRUTH[first])
    play_to_end(page)
    assert stamps() == [[number, first + number] for number in range(COUNT - first)]

    rows, expected = download(page), command_line(path, TRUTH[first])
    assert [row["seq"] for row in rows] == [row["seq"] for row in expected]
    times = [[float(row["time"]) for row in each] for each in (rows, expected)]
    assert times[0] == pytest.approx(times[1], abs=0.001)
    assert is_on(rows[-1], TRUTH[-1])

    for number in (4, 3, 11, 0):
        seek(page, number)
        assert page.evaluate(READ_STAMP) == first + number


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_is_tracked_under_its_own_number(page, tmp_path, command_line, name):
    options, first = KINDS[name]
    check_whole_file(page, write_video(tmp_path / name, FRAMES, **options), first, command_line)


def test_a_browsers_recording_is_read_whole(page, tmp_path, command_line):
    path = write_live_recording(tmp_path / "recording.webm", FRAMES, UNEVEN)
    check_whole_file(page, path, 0, command_line)


def test_the_track_that_the_browser_plays_is_the_one_counted(page, tmp_path, command_line):
    path = behind_another(write_video(tmp_path / "one.mp4", FRAMES), tmp_path / "two.mp4")
    check_whole_file(page, path, 0, command_line)


def test_frames_that_the_browser_drops_are_tracked_too(page, tmp_path):
    open_file(page, write_video(tmp_path / "clip.mp4", FRAMES))
    page.evaluate("""() => {
        const { requestVideoFrameCallback: request } = HTMLVideoElement.prototype;
        HTMLVideoElement.prototype.requestVideoFrameCallback = function (callback) {
            const drop = (shown) => !this.paused && shown.presentedFrames % 4 === 0;
            return request.call(this, (now, shown) =>
                drop(shown) ? this.requestVideoFrameCallback(callback) : callback(now, shown));
        };
    }""")
    stamps = watch_stamps(page)
    drag(page, TRUTH[0])
    play_to_end(page)
    assert stamps() == [[number, number] for number in range(COUNT)]
    assert keys_of(download(page)) == [(number, "1") for number in range(COUNT)]


@pytest.fixture(params=["generated", "real"])
def footage(request):
    """Frames, and boxes for two targets."""
    if request.param == "generated":
        return FRAMES, TRUTH, (100, 70, 40, 40)
    folder = request.getfixturevalue("sequences") / "David"
    video = cv2.VideoCapture(folder / "video.mp4")
    truth = np.loadtxt(folder / "groundtruth_rect.txt", delimiter=",")[:COUNT] - (1, 1, 0, 0)
    return [video.read()[1] for _ in range(COUNT)], truth.tolist(), (20, 30, 60, 60)


@pytest.mark.parametrize("fps", [25, 30, 120])
def test_a_download_after_going_back_to_correct(page, tmp_path, command_line, footage, fps):
    frames, truth, other = footage
    path = write_video(tmp_path / "clip.mp4", frames, fps=fps)
    open_file(page, path)
    drag(page, truth[0])
    drag(page, other)
    play_to_end(page)
    seek(page, 9)
    assert page.evaluate(READ_STAMP) == 9
    correct(page, 1, truth[9])
    play_to_end(page)

    rows, expected = download(page), command_line(path, truth[0])
    assert len(expected) == COUNT
    assert keys_of(rows) == [(int(row["seq"]), id) for row in expected for id in "12"]
    assert box_of(rows[2 * 9]) == pytest.approx(truth[9], abs=1)
    assert is_on(rows[-2], truth[-1])


def test_a_damaged_stretch_is_skipped_and_named(page, tmp_path):
    path = write_video(tmp_path / "clip.mp4", FRAMES)
    data, start = bytearray(path.read_bytes()), position_of(path, 15)
    data[start : start + 4] = b"\x00\x0f\xff\xff"  # the length of its first unit
    path.write_bytes(data)
    open_file(page, path)
    stamps = watch_stamps(page)
    drag(page, TRUTH[0])
    play_to_end(page)
    expect(page.get_by_role("alert")).to_contain_text("to 19 were skipped")
    numbers = [number for number, _ in keys_of(download(page))]
    assert numbers[:5] + numbers[-4:] == [0, 1, 2, 3, 4, 20, 21, 22, 23]
    assert stamps() == [[number, number] for number in numbers]
    press(page, "Previous doubt")
    expect(page.locator("#frame")).to_have_text("20")


def test_a_truncated_file_says_so_and_leaves_a_page_that_works(page, tmp_path):
    frames, truth = moving(60)
    path = write_video(tmp_path / "cut.mp4", frames, movflags="faststart")
    path.write_bytes(path.read_bytes()[: position_of(path, 35) + 9])
    open_file(page, path)
    expect(page.get_by_role("alert")).to_contain_text("end of this file is missing")
    page.get_by_role("slider").fill("55")
    expect(page.get_by_role("alert")).to_contain_text("Frame 55 cannot be shown")
    seek(page, 2)
    drag(page, truth[2])
    press(page, "Play")
    expect(page.get_by_role("alert")).to_contain_text("the end of the file is missing")
    numbers = [number for number, _ in keys_of(download(page))]
    assert numbers == list(range(2, 2 + len(numbers)))
    assert len(numbers) > 15
    press(page, "Sample")
    expect(button(page, "Sample")).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize("content", [b"", b"not a video"])
def test_a_file_that_is_no_video_is_explained_and_loses_nothing(page, tmp_path, content):
    (tmp_path / "notes.mp4").write_bytes(content)
    press(page, "Add box")
    press(page, "Keep")
    choose_file(page, tmp_path / "notes.mp4")
    press(page, "Discard")
    expect(page.get_by_role("alert")).to_contain_text("cannot play that file")
    play_to(page, 1)
    assert keys_of(download(page)) == [(0, "1"), (1, "1")]
