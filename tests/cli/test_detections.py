import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.clips import encoded
from tests.support.crowds import FRAMES, TRUTH

ROWS = [
    (number + 1, name + 1, x + 1, y + 1, width, height, 1, -1, -1, -1)
    for number, boxes in enumerate(TRUTH)
    for name, (x, y, width, height) in boxes.items()
]
TRACK = "track street --detections street/det/det.txt"


@pytest.fixture(autouse=True)
def street(tmp_path):
    for name in ("img1", "gt", "det"):
        (tmp_path / "street" / name).mkdir(parents=True)
    for number, frame in enumerate(FRAMES, 1):
        (tmp_path / f"street/img1/{number:06}.png").write_bytes(encoded(frame, ".png"))
    np.savetxt(tmp_path / "street/gt/gt.txt", ROWS, "%d", ",")
    detections = [(row[0], -1, *row[2:]) for row in ROWS if row[0] % 10 == 1]
    np.savetxt(tmp_path / "street/det/det.txt", detections, "%d", ",")


def test_detections_give_motchallenges_rows(keepsight, server_url):
    here = keepsight(f"{TRACK} --format mot")
    rows = np.loadtxt(here.out.splitlines(), delimiter=",")
    assert rows[:2, :6].tolist() == [list(row[:6]) for row in ROWS[:2]]
    assert rows[:, :6] == pytest.approx(np.array(ROWS)[:, :6], abs=8)
    assert keepsight(f"{TRACK} --format mot --server {server_url}").out == here.out


def test_tracking_begins_at_the_first_detection_after_the_start(keepsight):
    results = map(json.loads, keepsight(f"{TRACK} --start 8 --end 11").out.splitlines())
    assert [len(result["targets"]) for result in results] == [0, 0, 2, 2]


def test_detect_every_says_on_which_frames_the_detector_ran(keepsight):
    Path("once.txt").write_text("1,-1,41,41,30,60,0.9\n2,-1,241,141,30,60,0.9\n")
    out = keepsight("track street --detections once.txt --detect-every 10").out
    statuses = [
        [each["status"] for each in json.loads(line)["targets"]] for line in out.splitlines()
    ]
    assert (statuses[:10], "tracking" in statuses[-1]) == ([["tracking"]] * 10, False)


def test_the_detections_are_never_overwritten(keepsight):
    assert "is an input" in keepsight(f"{TRACK} -o street/det/det.txt").err


def test_eval_scores_identities_as_it_does_the_saved_rows(keepsight):
    Path("saved").mkdir()
    keepsight(f"{TRACK} -o saved/street.txt")
    report = json.loads(keepsight("eval street --json --results again=saved").out)["identities"]
    assert (report["mean"]["idf1"], report["mean"]["mota"]) == (1, 1)
    assert report["others"]["again"]["mean"] == pytest.approx(report["mean"], abs=0.005)
    assert "HOTA" in keepsight("eval . --param keep_lost=5").out


def test_our_own_csv_is_read_back_as_detections(keepsight):
    keepsight(f"{TRACK} -o ours.csv")
    again = keepsight("track street --detections ours.csv --format mot")
    assert again.err == ""
    assert np.loadtxt(again.out.splitlines(), delimiter=",")[:, :6] == pytest.approx(
        np.array(ROWS)[:, :6], abs=8
    )


def test_a_target_from_one_false_row_ends(keepsight):
    Path("false.txt").write_text("1,-1,140,10,40,30,0.7,kite\n")
    results = [*map(json.loads, keepsight("track street --detections false.txt").out.splitlines())]
    assert results[0]["targets"][0]["label"] == "kite"
    assert not any(result["targets"] for result in results[5:])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", "", "it has no boxes"),
        ("frame,x1,y1,x2,y2\n", "", "it has no boxes"),
        ("1,-1,41,41,30,60,0.4\n", "", "its best score is 0.4, and a target needs 0.5"),
        ("1,-1,41,41,30,60,0.8\n", "--param start_score=0.9", "a target needs 0.9"),
        ("2,-1,41,41,30,60,0.8\n", "--detect-every 5", "no boxes on frames 0, 5, 10"),
        ("1,-1,41,41,30,60,0.8\n", "--start 5", "rows are for frames 0 to 0"),
    ],
)
def test_detections_that_start_no_target_are_explained(keepsight, text, options, cause):
    Path("found.txt").write_text(text)
    alone = keepsight(f"track street --detections found.txt --end 6 {options}")
    boxed = keepsight(f"track street --detections found.txt --end 6 {options} --box 40,40,30,60")
    assert (alone.status, alone.out, boxed.status) == (1, "", 0)
    assert cause in alone.err == boxed.err
