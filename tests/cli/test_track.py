import csv
import json
import os
import pty
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from keepsight.formats.trajectories import read_truth
from keepsight.media.output import VideoWriter
from keepsight.media.sources import open_source
from keepsight_service.protocol import parse_message
from tests.support.clips import boxes_of, library_boxes
from tests.support.programs import wait_until


def boxes_in(text):
    return boxes_of(map(parse_message, text.splitlines()))


@pytest.fixture
def long_clip(tmp_path, box):
    (tmp_path / "long").mkdir()
    for number in range(5000):
        (tmp_path / f"long/{number}.jpg").hardlink_to(tmp_path / "clip/1.jpg")
    return f"long {box}"


def test_it_prints_the_boxes_of_the_library(keepsight, box, clip):
    status, out, err = keepsight(f"track clip {box}")
    assert (status, err) == (0, "")
    assert boxes_in(out) == [clip.box, *clip.jpeg_boxes]


def test_a_server_gives_the_same_boxes(keepsight, box, clip, serve, monkeypatch):
    monkeypatch.setenv("KEEPSIGHT_API_KEY", "secret")
    out = keepsight(f"track clip {box} --server {serve()}").out
    assert boxes_in(out) == [clip.box, *clip.jpeg_boxes]


def test_the_config_reaches_the_tracker_of_a_video(keepsight, box, clip):
    with VideoWriter(Path("clip.mp4"), 30) as video:
        for frame in clip.frames:
            video.write(frame)
    out = keepsight(f"track clip.mp4 {box} --tracker sparse-pf --preset paper --seed 3").out
    expected = library_boxes(open_source("clip.mp4"), clip.box, "sparse-pf", preset="paper", seed=3)
    assert boxes_in(out)[1:] == expected


def test_csv_has_a_row_for_each_target_in_each_frame(keepsight, box, clip):
    keepsight(f"track clip {box} --box 10 10 40 40 -o out.CSV")
    rows = list(csv.DictReader(Path("out.CSV").read_text().splitlines()))
    assert [(row["seq"], row["id"]) for row in rows] == [
        (str(n), i) for n in range(24) for i in "01"
    ]
    np.testing.assert_allclose(read_truth(Path("out.CSV"))["0"][1:], clip.jpeg_boxes, atol=1e-3)


def test_otb_text_is_one_based_with_a_file_for_each_target(keepsight, box, clip):
    keepsight(f"track clip {box} --box 10,10,40,40 -o groundtruth_rect.txt")
    first, second = (Path(f"groundtruth_rect.{n}.txt") for n in (1, 2))
    np.testing.assert_allclose(read_truth(first)[""][1:], clip.jpeg_boxes, atol=1e-3)
    assert second.read_text().startswith("11.000,11.000,40.000,40.000\n")


@pytest.mark.parametrize(
    "line",
    [
        "in.mp4 --render in.mp4",
        "in.mp4 --render clip/../link.mp4",
        "file://{folder}/in.mp4 --render in.mp4",
        "clip -o clip/groundtruth.txt",
    ],
)
def test_an_input_is_never_overwritten(keepsight, box, tmp_path, line):
    keepsight(f"track clip {box} --render in.mp4")
    Path("link.mp4").symlink_to("in.mp4")
    inputs = [Path("in.mp4"), Path("clip/groundtruth.txt")]
    before = [path.read_bytes() for path in inputs]
    status, _, err = keepsight(f"track {line.format(folder=tmp_path)} {box}")
    assert (status, "would be overwritten" in err) == (1, True)
    assert [path.read_bytes() for path in inputs] == before


def test_a_mistake_leaves_an_earlier_output_alone(keepsight, box):
    Path("out.csv").write_text("earlier")
    assert keepsight("track clip --box 900,0,9,9 -o out.csv").status == 1
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize("served", [False, True])
def test_a_damaged_frame_is_named_and_the_results_before_it_are_kept(keepsight, box, serve, served):
    Path("clip/6.jpg").write_text("junk")
    where = f"--server {serve()}" if served else ""
    status, out, err = keepsight(f"track clip {box} --render out.mp4 {where}")
    assert (status, "6.jpg" in err) == (1, True)
    assert len(boxes_in(out)) == open_source("out.mp4").count() == 5


def test_a_refused_frame_ends_it_after_the_results_before_it(keepsight, box, serve):
    status, out, err = keepsight(
        f"track clip {box} --box 5,5,30,30@7 --server {serve(max_targets=1)}"
    )
    assert (status, "MAX_TARGETS" in err) == (1, True)
    assert [json.loads(line)["seq"] for line in out.splitlines()] == list(range(7))


def test_ctrl_c_leaves_whole_and_matching_outputs(start, long_clip, tmp_path):
    process, output = (
        start(f"track {long_clip} -o out.jsonl --render out.mp4"),
        tmp_path / "out.jsonl",
    )
    wait_until(lambda: output.exists() and output.stat().st_size > 2000, seconds=120)
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.stderr.read()) == (130, "")
    seqs = [json.loads(line)["seq"] for line in output.read_text().splitlines()]
    assert seqs == list(range(sum(1 for _ in open_source(tmp_path / "out.mp4"))))
    assert len(seqs) < 5000


def test_a_closed_pipe_ends_it_quietly(start, long_clip):
    process = start(f"track {long_clip}")
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == ""


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_clean(start, box, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    process = start(f"track clip {box}", stderr=terminal)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):  # EIO at the end
        while chunk := reader.read(4096):
            shown += chunk
    assert b"24/24" in shown
    assert len(boxes_in(process.stdout.read())) == 24
