"""The network against a plain NumPy statement, and what its boxes follow."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import keepsight
from keepsight.boxes import design, network
from keepsight.boxes.crops import crop_at
from keepsight.boxes.weights import SHIPPED
from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.pose import Pose
from keepsight.windows.views import View, Views

WEIGHTS = {name: array.astype(float) for name, array in np.load(SHIPPED).items()}
PLACES = np.stack(np.meshgrid(*[(np.arange(16) + 0.5) / 8 - 1] * 2), -1).reshape(256, 2)


def layer(name, x):
    size, _, _, stride = design.LAYERS[name]
    padded = np.pad(x, [(size // 2,) * 2] * 2 + [(0, 0)])
    taps = sliding_window_view(padded, (size, size, x.shape[2]))[::stride, ::stride]
    return taps.reshape(*taps.shape[:2], -1) @ WEIGHTS[name][:-1] + WEIGHTS[name][-1]


def relu(name, x, residual=False):
    return np.maximum(layer(name, x) + (x if residual else 0), 0)


def embed(image):
    x = (image.transpose(1, 2, 0) - 0.5) @ design.INPUT_MIX.T
    x[..., 0] = (x[..., 0] - x[..., 0].mean()) / np.sqrt(x[..., 0].var() + design.CONTRAST_FLOOR**2)
    features = relu("context", relu("reduce", relu("stem", x)), True)
    keys = layer("key", features).reshape(256, -1)
    return features, keys / np.linalg.norm(keys, axis=1, keepdims=True)


def attend(queries, keys, edges):
    where = (PLACES[design.KEPT] - (edges[:2] + edges[2:]) / 2) / ((edges[2:] - edges[:2]) / 2)
    inside = ((1 - abs(where)) / design.EDGE_SOFTNESS + 0.5).clip(0, 1).prod(1)
    weights = np.exp(design.SHARPNESS * (queries @ keys[design.KEPT].T - design.NEUTRAL_COSINE))
    target, other = weights @ inside, weights @ (1 - inside)
    place = weights @ (inside[:, None] * where) / (1 + target[:, None])
    return np.c_[target / (1 + target + other), 1 - (1 + np.c_[target, other]) ** -0.25, place]


def plain_estimate(references, boxes, crop):
    features, keys = embed(crop.image)
    matches = [
        attend(keys, embed(each)[1], box) for each, box in zip(references, boxes, strict=True)
    ]
    extras = np.hstack([*matches, crop.hints.reshape(256, -1), PLACES]).reshape(16, 16, -1)
    fine = relu("fuse", np.dstack([features, extras]))
    middle = relu("middle", relu("down_to_middle", fine), True)
    coarse = relu("overall", relu("coarse", relu("down_to_coarse", middle), True), True)
    middle = relu("mixed", middle + layer("up_to_middle", coarse).repeat(2, 0).repeat(2, 1), True)
    middle = relu("remixed", middle, True)
    fine = relu("fine", fine + layer("up_to_fine", middle).repeat(2, 0).repeat(2, 1))
    maps = layer("maps", fine).reshape(256, -1)
    votes = np.exp(maps[:, :4]) / np.exp(maps[:, :4]).sum(0)
    edges = (votes * (np.tile(PLACES, 2) + design.OFFSET_GAIN * maps[:, 4:8])).sum(0)
    errors = np.exp((votes * maps[:, 8:12]).sum(0) + design.TYPICAL_LOG_ERROR)
    return edges, errors, layer("verdict", relu("summary", coarse)).mean((0, 1))[:3].clip(-7, 7)


@pytest.mark.parametrize("shift", [0, 12, 45])
def test_the_kernels_compute_the_network(clip, shift):
    tracker = keepsight.create()
    tracker.init(clip.frames[0], clip.box)
    for frame in clip.frames[1:8]:
        x, y, width, height = tracker.update(frame).box
    arrays, last = tracker.model.arrays, Pose(x + width / 2, y + height / 2, width, height, 0.0)
    aim = last.shifted(shift, 2).enlarged(1.2, 0.9)
    search_crop = tracker.model.extractor.sample(
        Views.of(View(clip.frames[8], (0, 0))), aim, (24, 24)
    )
    references, boxes = (
        arrays["reference_images"].values / np.float32(255),
        arrays["reference_boxes"].values,
    )
    weights = network.packed_weights()
    keys = np.array([network.keys_of(weights, each) for each in references])

    estimate = network.infer(weights, keys, boxes, search_crop, aim)
    edges, errors, logits = plain_estimate(references, boxes, crop_at(search_crop, aim))
    assert_allclose(estimate.edges, edges, atol=2e-3)
    assert_allclose(estimate.errors, errors, rtol=0.02)
    assert_allclose(estimate.quality[:3], logits, atol=0.02)


SCENE = SyntheticClip(100, (480, 360), occluder=False, target_width=70)


def last_box(name, frames, box, **params):
    tracker = keepsight.create(name, **params)
    tracker.init(frames[0], box)
    return [tracker.update(frame) for frame in frames[1:]][-1].box


@pytest.mark.parametrize(
    "drawn",
    [(0, 0, 1, 0.5), (0.25, 0.25, 0.5, 0.5), (0.5, 0, 0.5, 1), (-0.3, -0.3, 1.6, 1.6)],
    ids=["top half", "middle", "right half", "loose"],
)
def test_a_box_that_is_not_tight_on_an_object_does_not_snap_to_it(name, drawn):
    truth = np.array(SCENE.truth)
    boxes = np.c_[truth[:, :2] + truth[:, 2:] * drawn[:2], truth[:, 2:] * drawn[2:]]
    box = last_box(name, list(SCENE), boxes[0])
    assert overlaps(box, boxes[-1]) > 0.8


def test_a_patch_of_scenery_does_not_snap_to_the_object_beside_it(name):
    x, y, width, height = SCENE.truth[0]
    frames = [np.roll(SCENE[0], (step, 2 * step), (0, 1)) for step in range(40)]
    box = last_box(name, frames, (x - 0.8 * width, y, width, height))
    assert overlaps(box, (x - 0.8 * width + 78, y + 39, width, height)) > 0.75


def unfolding():
    """A body whose limbs spread until it is twice as wide; and its last box."""
    frames = []
    for step in range(40):
        frame, reach = (
            np.roll(SyntheticClip(1, (320, 240), seed=4, target_width=1)[0], step, 1),
            min(step, 24),
        )
        for side in (-1, 1):
            cv2.line(frame, (160, 125), (160 + side * (10 + reach), 150), (30, 40, 220), 14)
            cv2.line(frame, (160, 95), (160 + side * (10 + reach), 118 - reach), (30, 40, 220), 14)
        cv2.ellipse(frame, (160, 108), (14, 30), 0, 0, 360, (20, 190, 240), -1)
        frames.append(frame)
    return frames, (143, 78, 35, 80), (119, 78, 83, 80)


def test_the_estimator_follows_a_change_of_shape_that_the_method_alone_does_not(name):
    frames, first, last = unfolding()
    alone = overlaps(last_box(name, frames, first, estimate_box=False), last)
    assert overlaps(last_box(name, frames, first), last) > max(0.65, alone + 0.1)


@pytest.mark.parametrize(
    ("name", "size", "aspect"),
    [("fssl-ct", "scale_rate", "aspect_rate"), ("sparse-pf", "scale_sigma", "aspect_sigma")],
)
def test_a_rate_of_0_fixes_its_part_of_the_shape(name, size, aspect):
    frames, first, _ = unfolding()
    upright = {"angle_rate" if name == "fssl-ct" else "angle_sigma": 0}
    box = last_box(name, frames, first, **{size: 0}, **upright)
    assert box.width * box.height == pytest.approx(35 * 80, rel=1e-4)
    assert box.width != pytest.approx(35, rel=1e-3)
    box = last_box(name, frames, first, **{aspect: 0}, **upright)
    assert box.width / box.height == pytest.approx(35 / 80, rel=1e-4)
    assert box.width != pytest.approx(35, rel=1e-3)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("weights"), "cannot read"),
        (lambda path: np.savez(path, **WEIGHTS | {"stem": np.zeros((3, 3))}), "stem does not fit"),
    ],
)
def test_unusable_weights_are_named(tmp_path, write, cause):
    write(path := tmp_path / "weights.npz")
    command = [sys.executable, "-c", "import keepsight; keepsight.create()"]
    environment = os.environ | {"KEEPSIGHT_WEIGHTS": str(path)}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "KeepsightError" in run.stderr
    assert cause in run.stderr
