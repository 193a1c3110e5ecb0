"""The training command, on a few generated videos. It needs the `train` extra."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import keepsight
from keepsight.boxes import network
from keepsight.boxes.crops import crop_at
from keepsight.boxes.design import LAYERS
from keepsight.boxes.weights import SHIPPED
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.pose import Pose
from keepsight.windows.views import View, Views

torch = pytest.importorskip("torch")


def write_video(folder, seed, frames=40):
    folder.mkdir(parents=True)
    scene = SyntheticClip(frames, (200, 150), seed, occluder=False)
    for index, frame in enumerate(scene):
        cv2.imwrite(str(folder / f"{index:03}.png"), frame)
    np.savetxt(folder / "groundtruth.txt", scene.truth, "%.2f", ",")


def train(videos, output, *options):
    command = [sys.executable, "-m", "training", videos, "--output", output, "--steps", "4"]
    return subprocess.run(
        [*command, "--rounds", "2", *options], capture_output=True, text=True, check=False
    )


def test_weights_follow_from_the_seed_and_not_from_the_kept_out_third(tmp_path):
    for run, kept_out in (("one", 2), ("two", 9)):
        for name, seed in zip("abc", (0, 1, kept_out), strict=True):
            write_video(tmp_path / run / name, seed)
        result = train(tmp_path / run, tmp_path / f"{run}.npz")
        assert result.returncode == 0, result.stderr
    one, two, shipped = map(np.load, (tmp_path / "one.npz", tmp_path / "two.npz", SHIPPED))
    assert {name: one[name].shape for name in one} == {
        name: shipped[name].shape for name in shipped
    }
    assert all(np.array_equal(one[name], two[name]) for name in one)

    script = "from tests.support.clips import Clip; print(Clip(6).boxes)"
    boxes = [
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | weights)
        for weights in ({}, {"KEEPSIGHT_WEIGHTS": str(tmp_path / "one.npz")})
    ]
    assert boxes[0] != boxes[1]


def test_a_generated_network_owes_nothing_to_the_videos(tmp_path):
    for seed, run in enumerate(("one", "two")):
        write_video(tmp_path / run / "a", seed)
        result = train(tmp_path / run, tmp_path / f"{run}.npz", "--generated")
        assert result.returncode == 0, result.stderr
    one, two = np.load(tmp_path / "one.npz"), np.load(tmp_path / "two.npz")
    assert all(np.array_equal(one[name], two[name]) for name in LAYERS)
    assert not np.array_equal(one["confidence"], two["confidence"])


def test_a_folder_without_enough_video_is_named(tmp_path):
    write_video(tmp_path / "a", 0, frames=3)
    result = train(tmp_path, tmp_path / "weights.npz")
    assert (result.returncode, "five frames" in result.stderr) == (1, True)
    assert not (tmp_path / "weights.npz").exists()


def test_the_kernels_run_the_network_that_was_trained(clip):
    from training.network import Network

    trained, weights = Network(), np.load(SHIPPED)
    for name, layer in trained.layers.items():
        matrix = torch.tensor(weights[name]).float()
        layer.weight.data, layer.bias.data = matrix[:-1].T.contiguous(), matrix[-1]
    assert all(np.array_equal(matrix, weights[name]) for name, matrix in trained.export().items())

    tracker, (x, y, width, height) = keepsight.create(), clip.truth[9]
    tracker.init(clip.frames[0], clip.box)
    arrays, aim = tracker.model.arrays, Pose(x + 0.7 * width, y + 0.4 * height, width, height, 0.0)
    search_crop = tracker.model.extractor.sample(
        Views.of(View(clip.frames[9], (0, 0))), aim, (20, 20)
    )
    images, boxes = (
        arrays["reference_images"].values / np.float32(255),
        arrays["reference_boxes"].values,
    )
    keys = np.array([network.keys_of(network.packed_weights(), each) for each in images])
    estimate, crop = (
        network.infer(network.packed_weights(), keys, boxes, search_crop, aim),
        crop_at(search_crop, aim),
    )
    inputs = np.array([*images, crop.image]), boxes, crop.hints[None]
    output = trained(*(torch.tensor(each)[None] for each in inputs))
    assert_allclose(estimate.edges, output.edges.detach()[0], atol=2e-3)
