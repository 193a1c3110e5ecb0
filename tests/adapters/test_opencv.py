import subprocess
import sys

import numpy as np
import pytest

import keepsight
from keepsight.adapters import OpenCVTracker
from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.synthetic import SyntheticClip

SCENE = SyntheticClip(20, (320, 240), occluder=False)
RECT = tuple(map(round, SCENE.truth[0]))


@pytest.mark.parametrize("name", ["fssl-ct", "sparse-pf"])
def test_follows_the_target_with_integer_rects(name):
    tracker = OpenCVTracker(name)
    tracker.init(SCENE[0], RECT)
    oks, rects = zip(*map(tracker.update, list(SCENE)[1:]), strict=True)
    assert all(ok is True for ok in oks)
    assert {type(value) for rect in rects for value in rect} == {int}
    assert overlaps(rects, SCENE.truth[1:]).min() > 0.5


def test_a_lost_target_is_not_ok_and_keeps_its_rect():
    tracker = OpenCVTracker()
    tracker.init(SCENE[0], RECT)
    _, last_seen = tracker.update(SCENE[1])
    answers = [tracker.update(np.zeros_like(SCENE[0])) for _ in range(90)]
    assert answers[-1] == (False, last_seen)


def test_options_reach_the_tracker():
    tracker = OpenCVTracker("sparse-pf", preset="paper", seed=3).tracker
    assert (tracker.name, tracker.preset, tracker.seed) == ("sparse-pf", "paper", 3)


def test_a_cancelled_selection_is_explained():
    with pytest.raises(keepsight.KeepsightError, match="empty"):
        OpenCVTracker().init(SCENE[0], (0, 0, 0, 0))  # what cv2.selectROI gives on Escape


def test_needs_no_got10k():
    code = "import sys; sys.modules['got10k'] = None; from keepsight.adapters import OpenCVTracker"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
