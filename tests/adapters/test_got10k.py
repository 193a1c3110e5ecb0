import cv2
import numpy as np
import pytest
from got10k.experiments import ExperimentGOT10k
from PIL import Image

from keepsight.adapters import Got10kTracker
from keepsight.evaluation.synthetic import SyntheticClip
from tests.support.clips import library_boxes

SCENE = SyntheticClip(12, (320, 240), occluder=False)


@pytest.mark.parametrize("name", ["fssl-ct", "sparse-pf"])
def test_an_experiment_records_the_boxes_of_the_library(name, tmp_path):
    sequence = tmp_path / "val" / "scene"
    sequence.mkdir(parents=True)
    (tmp_path / "val" / "list.txt").write_text("scene\n")
    np.savetxt(sequence / "groundtruth.txt", SCENE.truth, delimiter=",")
    for index, frame in enumerate(SCENE):
        cv2.imwrite(str(sequence / f"{index:08}.jpg"), frame)

    tracker = Got10kTracker(name)
    ExperimentGOT10k(str(tmp_path), "val", result_dir=str(tmp_path)).run(tracker)

    record = tmp_path / "GOT-10k" / tracker.name / "scene" / "scene_001.txt"
    frames = [np.asarray(Image.open(path))[..., ::-1] for path in sorted(sequence.glob("*.jpg"))]
    expected = [SCENE.truth[0], *library_boxes(frames, SCENE.truth[0], name)]
    assert np.loadtxt(record, delimiter=",") == pytest.approx(np.array(expected), abs=1e-3)


def test_takes_grey_images():
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in SCENE]
    tracker = Got10kTracker()
    tracker.init(Image.fromarray(frames[0]), np.array(SCENE.truth[0]))
    boxes = [tracker.update(Image.fromarray(frame)) for frame in frames[1:]]
    assert boxes[-1] == pytest.approx(SCENE.truth[-1], abs=5)


def test_other_options_do_not_reuse_saved_results():
    trackers = [
        Got10kTracker("fssl-ct"),
        Got10kTracker("sparse-pf"),
        Got10kTracker("fssl-ct", preset="paper"),
        Got10kTracker("fssl-ct", seed=1),
    ]
    assert len({tracker.name for tracker in trackers}) == len(trackers)
