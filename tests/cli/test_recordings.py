"""`keepsight track` and `keepsight frame` on a video: names, corrections, stretches and times."""

import csv
import json
import os
import pty
import subprocess
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from keepsight.media.sources import open_source
from tests.support.videos import behind_another, damage, encode, number_in

TILE = "8,8,16,16"


@pytest.fixture(autouse=True)
def video(tmp_path):
    return encode(tmp_path / "a.mp4", 30, sound="aac", options={"x264-params": "keyint=1"})


def results(outcome):
    assert outcome.status == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def lefts(result):
    return {target["id"]: target["box"]["x"] for target in result["targets"]}


@pytest.fixture(params=["in process", "on a server"])
def where(request):
    return f"--server {request.getfixturevalue('server_url')}" * (request.param == "on a server")


def test_named_targets_start_and_are_corrected_on_their_frames(keepsight, where):
    boxes = "--box wall=100,40,16,16@5 --box tile=14,8,16,16@3 --box wall=48,8,16,16@20"
    out = results(keepsight(f"track a.mp4 {boxes} {where}"))
    assert [(each["seq"], each["timestamp"]) for each in out] == [(n, n / 25) for n in range(30)]
    assert [list(lefts(each)) for each in out] == [[]] * 3 + [["tile"]] * 2 + [
        ["tile", "wall"]
    ] * 25
    assert lefts(out[19])["tile"] == pytest.approx(46, abs=3)
    assert (lefts(out[5])["wall"], lefts(out[20])["wall"]) == (100, 48)


def test_a_stretch_keeps_the_file_s_numbers_and_times(keepsight, where):
    out = results(keepsight(f"track a.mp4 --box 32,8,16,16 --start 12 --end 19 {where}"))
    frames = [(each["seq"], each["timestamp"], each["dropped"]) for each in out]
    assert frames == [(n, n / 25, []) for n in range(12, 20)]
    assert lefts(out[-1])["0"] == pytest.approx(46, abs=3)


def test_damaged_frames_are_listed_and_named_and_the_render_keeps_them(keepsight, video, where):
    damage(video, 14, 15, 29)
    outcome = keepsight(f"track a.mp4 --box {TILE} --render out.mp4 {where}")
    out = results(outcome)
    assert {each["seq"]: each["dropped"] for each in out if each["dropped"]} == {16: [14, 15]}
    assert (len(out), lefts(out[-1])["0"]) == (27, pytest.approx(64, abs=3))
    assert outcome.err.splitlines() == [
        "keepsight: skipped damaged frames 14 to 15 of a.mp4",
        "keepsight: skipped damaged frame 29 of a.mp4",
    ]
    assert open_source("out.mp4").count() == 30


def test_the_csv_ends_in_the_time_and_a_name_stays_text(keepsight):
    keepsight(f"track a.mp4 --box =1+2={TILE} --box a,b={TILE} --end 1 -o out.csv")
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header[-2:] == ["status", "time"]
    assert [(row[1], row[-1]) for row in rows[2:]] == [("'=1+2", "0.040000"), ("a,b", "0.040000")]


def test_row_n_of_otb_text_is_frame_n(keepsight, video):
    damage(video, 5)
    keepsight("track a.mp4 --box 12,8,16,16 --box 16,8,16,16@4 --start 2 --end 6 -o out.txt")
    rows = (np.loadtxt(f"out.{number}.txt", delimiter=",")[:, 0] for number in (1, 2))
    assert [np.flatnonzero(each > 0).tolist() for each in rows] == [[2, 3, 4, 6], [4, 6]]


@pytest.mark.parametrize("first", [0, 2])
def test_the_render_has_each_frame_s_time_its_shape_and_the_sound(keepsight, first):
    times = [0, 0.02, 0.04, 0.5, 0.9, 0.94]
    encode(Path("b.mp4"), len(times), times=times, sound="aac", pixel_aspect=2)
    keepsight(f"track b.mp4 --box 16,8,32,16 --start {first} --render out.mp4")
    frames = list(open_source("out.mp4").frames())
    assert [each.time + times[first] for each in frames] == pytest.approx(times[first:])
    assert frames[0].read().shape == (64, 384, 3)
    with av.open("out.mp4") as container:
        assert max(abs(block.to_ndarray()).max() for block in container.decode(audio=0)) > 0.4


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_the_tracks_that_a_player_takes_are_tracked_and_rendered(keepsight, video, name):
    behind_another(video, Path(name))
    assert len(results(keepsight(f"track {name} --box {TILE} --render out.mp4"))) == 30
    with av.open("out.mp4") as container:
        assert max(abs(block.to_ndarray()).max() for block in container.decode(audio=0)) > 0.4


@pytest.mark.parametrize(("option", "seconds"), [("", 2), ("--start 10", 1.6), ("--end 9", 0.4)])
def test_sound_that_outlasts_the_frames_is_kept_unless_an_end_is_given(keepsight, option, seconds):
    keepsight(f"track a.mp4 --box {TILE} {option} --render out.mp4")
    with av.open("out.mp4") as container:
        assert container.duration / av.time_base == pytest.approx(seconds, abs=0.05)


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.avi"])
def test_metadata_that_is_not_utf_8_is_no_obstacle(keepsight, name):
    path = encode(Path(name), sound="aac", title="Caf? cr?me")
    assert path.read_bytes().count(b"Caf? cr?me") >= 2
    path.write_bytes(path.read_bytes().replace(b"Caf? cr?me", "Café crème".encode("latin-1")))
    assert len(results(keepsight(f"track {name} --box {TILE} --render out.mp4"))) == 30
    assert open_source("out.mp4").count() == 30


def test_frame_saves_the_pixels_that_track_reads(keepsight):
    assert keepsight("frame a.mp4 23 -o f.PNG").out == "Wrote f.PNG: frame 23, at 0.920 s, 192×64\n"
    assert number_in(cv2.imread("f.PNG")) == 23
    assert np.array_equal(cv2.imread("f.PNG"), list(open_source("a.mp4"))[23])


@pytest.mark.parametrize("redirected", [False, True], ids=["pipe", "file"])
def test_stdin_is_tracked_and_rendered(start, tmp_path, redirected):
    path = encode(tmp_path / ("b.mp4" if redirected else "b.mkv"), sound="aac")
    with path.open("rb") as file:
        stdin = file if redirected else subprocess.PIPE
        process = start(f"track - --box {TILE} --render out.mp4", stdin=stdin, encoding="latin-1")
        out, err = process.communicate(None if redirected else file.read().decode("latin-1"))
    assert (process.returncode, err) == (0, "")
    assert [json.loads(line)["seq"] for line in out.splitlines()] == list(range(30))
    assert open_source(tmp_path / "out.mp4").count() == 30


def pipe_in(monkeypatch, data):
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    return as_stdin(monkeypatch, reading)


def as_stdin(monkeypatch, descriptor):
    file = os.fdopen(descriptor)
    monkeypatch.setattr("sys.stdin", file)
    return file


def test_frame_reads_stdin(keepsight, monkeypatch):
    with pipe_in(monkeypatch, encode(Path("b.ts")).read_bytes()):
        assert keepsight("frame - 23 -o f.png").status == 0
    assert number_in(cv2.imread("f.png")) == 23


def test_stdin_that_cannot_be_read_is_explained(keepsight, monkeypatch, video):
    with pipe_in(monkeypatch, video.read_bytes()[:16_000]):
        assert "stdin is an MP4 with its index at the end" in keepsight("frame - 0").err
    with pipe_in(monkeypatch, b""):
        assert "stdin is empty" in keepsight(f"track - --box {TILE}").err
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard), as_stdin(monkeypatch, terminal):
        assert "nothing is piped to stdin" in keepsight(f"track - --box {TILE}").err


def test_a_missing_camera_is_named_in_one_line(start):
    assert start("frame 97 0").communicate()[1].splitlines() == [
        "keepsight: cannot open camera 97; is it connected, and not in use?"
    ]


def test_frames_saved_beside_a_video_do_not_take_its_place(keepsight):
    for number in (0, 1, 20):
        assert keepsight(f"frame a.mp4 {number}").status == 0
    assert len(results(keepsight(f"track . --box {TILE}"))) == 30


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frame a.mp4 30", "no frame 30; its frames are 0 to 29"),
        ("frame a.mp4 7", "frame 7 of a.mp4 is damaged"),
        ("frame a.mp4 0 -o a.mp4", ".png or .jpg"),
        ("track a.mp4 --box {tile} --start 30", "no frame 30"),
        ("track a.mp4 --box {tile}@30", "no frame 30; its frames are 0 to 29"),
        ("track a.mp4 --box {tile} --start 7", "frame 7 of a.mp4 is damaged"),
        ("track a.mp4 --box {tile} --box 900,0,9,9@9", "wholly outside"),
        ("track a.mp4 --box {tile}@2 --start 3", "outside --start and --end"),
        ("track a.mp4 --box {tile}@9 --end 8", "outside --start and --end"),
        ("track a.mp4 --box {tile} --start 3 --end 2", "before --start"),
        ("track a.mp4 --box {tile}@1.5s", "a frame's number"),
        ("track a.mp4 --box car@3={tile}", "@FRAME after the box"),
        ("track a.mp4 --box ={tile}", "needs a name"),
        ("track a.mp4 --box {tile} --box 0={tile}@0", "second box for 0 on frame 0"),
    ],
)
def test_a_mistake_is_named_before_an_earlier_output_is_replaced(keepsight, video, line, cause):
    damage(video, 7)
    Path("out.csv").write_text("earlier")
    status, _, err = keepsight(line.format(tile=TILE) + " -o out.csv" * line.startswith("track"))
    assert (status > 0, err.count("\n"), Path("out.csv").read_text()) == (True, 1, "earlier")
    assert cause in err
