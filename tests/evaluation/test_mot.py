import numpy as np
import pytest

from keepsight import Detections, KeepsightError
from keepsight.evaluation.mot import MotSequence
from tests.support.clips import encoded

BOTH = [{"a": (0, 0, 20, 20), "b": (50, 50, 20, 20)}] * 2


@pytest.fixture
def load(tmp_path):
    def load(truth, name="yard", detections="1,-1,1,1,20,20,1\n"):
        (folder := tmp_path / name).mkdir()
        for number in (1, 2):
            (folder / f"{number}.png").write_bytes(encoded(np.zeros((99, 99), np.uint8), ".png"))
        (folder / "gt.txt").write_text(truth)
        (folder / "det.txt").write_text(detections)
        return MotSequence.load(folder, name)

    return load


def beside_a_pedestrian(flag, kind):
    return "".join(f"{n},1,1,1,20,20,1,1,1\n{n},2,51,51,20,20,{flag},{kind},1\n" for n in (1, 2))


@pytest.mark.parametrize(
    ("name", "flag", "kind", "objects", "idf1"),
    [
        ("yard", 0, 12, 1, 1),
        ("yard", 0, 6, 1, 1),
        ("MOT20-01", 0, 6, 1, 1),
        ("MOT17-02-DPM", 0, 6, 1, 2 / 3),
        ("MOT17-02-DPM", 1, 7, 1, 1),
        ("MOT17-02-DPM", 1, 3, 1, 2 / 3),
        ("yard", 0, 1, 1, 2 / 3),
        ("yard", 1, 2, 2, 1),
        ("yard", 1, "van", 2, 1),
    ],
)
def test_motchallenge_s_classes_are_trackeval_s_and_a_user_s_all_count(
    load, name, flag, kind, objects, idf1
):
    sequence = load(beside_a_pedestrian(flag, kind), name)
    assert (len(sequence.truth[0]), sequence.score(BOTH).idf1) == (objects, pytest.approx(idf1))


@pytest.mark.parametrize(
    "text",
    [
        "1,7,11,21,30,40,1,-1,-1,-1\n2,7,12,21,30,40,1,-1,-1,-1\n",
        "id,frame,x,y,w,h\n7.0,2,12,21,30,40\n7,1,11,21,30,40\n",
        "x_min,y_min,x_max,y_max,tracker_id,frame\n10,20,40,60,7,0\n11,20,41,60,7,1\n",
        "seq,id,x,y,width,height\n0,7,10,20,30,40\n1,7,11,20,30,40\n",
    ],
)
def test_truth_and_results_are_read_by_their_header(load, tmp_path, text):
    sequence = load(text)
    (tmp_path / "yard.csv").write_text(text)
    expected = [{"7": (10, 20, 30, 40)}, {"7": (11, 20, 30, 40)}]
    assert sequence.truth == sequence.read_results(tmp_path) == expected


def test_results_that_are_not_tracking_do_not_count(load, tmp_path):
    (tmp_path / "ours.csv").write_text("seq,id,x,y,w,h,status\n0,a,1,1,9,9,occluded\n")
    assert load(beside_a_pedestrian(1, 1)).read_results(tmp_path / "ours.csv") == [{}, {}]


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        ("1,1,1,1,20,20,1\n1,1,5,5,20,20,1\n", "line 2 has the id 1 for the second time"),
        ("1,1,1,1,20,20,1\n3,1,5,5,20,20,1\n", "line 2 is for frame 3, but there are 2"),
        ("1,1,1,1,20,20,1\n2,1,5,inf,20,20,1\n", "line 2, column 4, has 'inf'"),
        ("1,1,1,1,20,20,1\n2,n/a,5,5,20,20,1\n", "line 2, column 2, has 'n/a'"),
        ("seq,x,y,w,h\n0,1,1,20,20\n", "line 2 has no id"),
        ("frame,id,x1,y1,x2,y2\n1,1,1,1,20,20\n", "counted from 0 or from 1"),
    ],
)
def test_bad_truth_is_explained(load, truth, cause):
    with pytest.raises(KeepsightError, match=f"gt.txt: .*{cause}"):
        load(truth)


def test_frames_after_the_last_detection_are_misses(load):
    assert load(beside_a_pedestrian(1, 1)).detections[1] == Detections()


def test_truth_without_a_box_is_pointed_out(load):
    (warning,) = load("").warnings
    assert "gt.txt has no box" in warning


def test_detections_that_start_no_target_are_pointed_out(load):
    (warning,) = load(beside_a_pedestrian(1, 1), detections="1,-1,1,1,20,20,0.2\n").warnings
    assert "its best score is 0.2" in warning
