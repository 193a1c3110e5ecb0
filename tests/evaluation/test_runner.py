import numpy as np
import pytest

import keepsight
from keepsight import Box, KeepsightError, Result, Status
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.synthetic import SyntheticClip


class Drifter:
    """Moves right by its seed in each frame."""

    def __init__(self, seed):
        self.step = seed

    def init(self, frame, box):
        self.box = box

    def update(self, frame):
        self.box = self.box._replace(x=self.box.x + self.step)
        return Result(self.box, 0, 0.5, Status.OCCLUDED)


def test_every_target_and_seed_runs_on_one_reading_of_the_frames():
    truths = {"a": [Box(0, 0, 9, 9)] * 3, "b": [Box(50, 0, 9, 9)] * 3}
    runs = run_one_pass(iter(SyntheticClip(3)), truths, {"drift": Drifter}, seeds=[1, 2])
    assert {(run.target, run.seed): run.boxes[:, 0].tolist() for run in runs} == {
        ("a", 1): [0, 1, 2],
        ("a", 2): [0, 2, 4],
        ("b", 1): [50, 51, 52],
        ("b", 2): [50, 52, 54],
    }


def test_a_run_keeps_confidence_status_and_times():
    (run,) = run_one_pass(SyntheticClip(3), {"a": [Box(0, 0, 9, 9)] * 3}, {"drift": Drifter})
    assert run.confidence.tolist() == [1, 0.5, 0.5]
    assert run.status == ["tracking", "occluded", "occluded"]
    assert (run.seconds > 0).tolist() == [True, True]


def test_a_target_starts_at_its_first_annotation():
    truth = [[np.nan] * 4, [5, 0, 9, 9], [6, 0, 9, 9]]
    (run,) = run_one_pass(SyntheticClip(3), {"late": truth}, {"drift": Drifter}, seeds=[1])
    assert run.boxes.tolist() == truth[1:]


def test_a_first_box_outside_the_frame_names_its_target():
    trackers = {"ours": lambda seed: keepsight.create(seed=seed)}
    with pytest.raises(KeepsightError, match=r"ground truth of far.*outside"):
        run_one_pass(SyntheticClip(1), {"far": [[900, 0, 9, 9]]}, trackers)
