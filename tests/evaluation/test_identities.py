import numpy as np
import pytest

from keepsight import Detections, KeepsightError
from keepsight.evaluation.identities import score_identities
from keepsight.evaluation.mot import MotSequence, read_detections
from tests.support.clips import encoded


def muddle(seed):
    rng = np.random.default_rng(seed)
    places, names, truth, results = rng.uniform(0, 60, (6, 2)), list(range(6)), [], []
    for frame in range(40):
        places += rng.normal(0, 2, places.shape)
        if frame % 7 == 6:
            names[rng.integers(6)] = 10 + frame
            names[:2] = names[1::-1]
        truth.append({n: [*places[n], 30, 40] for n in range(6) if rng.random() > 0.1})
        found = [n for n in range(6) if rng.random() > 0.2 and frame != 9]
        results.append({names[n]: [*(places[n] + rng.normal(0, 4, 2)), 30, 40] for n in found})
    return truth, results


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (0, (0.47880299, 0.51162791, 0.35066352, 16)),
        (1, (0.56867470, 0.56880734, 0.41910625, 13)),
        (2, (0.51116625, 0.56682028, 0.36593197, 21)),
    ],
)
def test_scores_are_those_of_trackeval(seed, expected):
    """The expected figures are TrackEval 1.3.0's."""
    assert score_identities(*muddle(seed)) == pytest.approx(expected)


def test_perfect_results_score_one_and_none_score_zero():
    truth, _ = muddle(0)
    assert score_identities(truth, truth) == pytest.approx((1, 1, 1, 0))
    assert score_identities(truth, [{}] * len(truth)) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "text",
    [
        "3,-1,11.5,21,30,40,0.5,-1,-1,-1\n",
        "\ufeff3, -1, 11.5, 21, 30, 40, 0.5\r\n\r\n",
        "3 -1 11.5 21 30 40 0.5",
        "3;-1;11,5;21;30;40;0,5\n",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf\n3,-1,11.5,21,30,40,0.5\n",
    ],
)
def test_detections_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "det.txt").write_text(text, "utf-8")
    assert read_detections(tmp_path / "det.txt") == {2: Detections([(10.5, 20, 30, 40)], [0.5])}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,-1,11,21,30,40,1", "count from 1"),
        ("1,-1,11,21,30,40,1\n11,21,30,40", "line 2"),
        ("1,-1,11,21,-30,40,1", "line 1"),
        ("1,-1,,21,30,40,0.9,-1,-1,-1", "line 1"),
        ("1,-1,0.1,0.2,0.3,0.4,1", "fractions"),
        ("frame,id,x1,y1,x2,y2,score\n1,-1,11,21,30,40,1", "columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "det.txt").write_text(text)
    with pytest.raises(KeepsightError, match=cause):
        read_detections(tmp_path / "det.txt")


def test_a_box_on_a_distractor_counts_neither_way(tmp_path):
    (tmp_path / "1.png").write_bytes(encoded(np.zeros((99, 99), np.uint8), ".png"))
    (tmp_path / "gt.txt").write_text("1,1,1,1,20,20,1,1,1\n1,2,51,51,20,20,0,12,1\n")
    (tmp_path / "det.txt").write_text("1,-1,1,1,20,20,1\n")
    results = [{"a": (0, 0, 20, 20), "b": (50, 50, 20, 20)}]
    assert MotSequence.load(tmp_path, "mirror").score(results) == pytest.approx((1, 1, 1, 0))
