"""Seeded floors, a little under what is measured, so that a change that hurts accuracy fails."""

import itertools

import numpy as np
import pytest

from benchmarks.library.runs import FSSL_CT_PAPER, SPARSE_PF_PAPER, mean_of, ours, run_all
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.synthetic import SyntheticClip


def auc(name, preset="robust", *, every=1, recolour=lambda frame: frame, **options):
    runs = []
    for seed in range(2):
        scene = SyntheticClip(120, (480, 360), seed, **options)
        frames = map(recolour, itertools.islice(scene, 0, None, every))
        runs += run_one_pass(
            frames, {"": np.array(scene.truth[::every])}, {name: ours(name, preset)}, [seed]
        )
    return mean_of(runs).auc


def test_robust_presets_follow_scale_through_an_occlusion(name):
    assert auc(name) > 0.75


@pytest.mark.parametrize(("name", "floor"), [("fssl-ct", 0.65), ("sparse-pf", 0.75)])
def test_paper_presets_follow_a_target_in_plain_view(name, floor):
    assert auc(name, "paper", occluder=False) > floor


@pytest.mark.parametrize("target_width", [8, 220])
def test_tiny_and_huge_targets(name, target_width):
    assert auc(name, target_width=target_width, occluder=False) > 0.6


def test_a_small_fast_target_at_a_third_of_the_frame_rate(name):
    assert auc(name, every=3, target_width=16, occluder=False) > 0.65


def test_low_contrast_grey(name):
    assert auc(name, recolour=lambda frame: frame[..., 2] // 6 + 100, occluder=False) > 0.75


@pytest.mark.parametrize(
    ("name", "preset", "targets", "floor"),
    [
        ("fssl-ct", "robust", None, 0.68),
        ("sparse-pf", "robust", None, 0.68),
        ("fssl-ct", "paper", FSSL_CT_PAPER, 0.52),
        ("sparse-pf", "paper", SPARSE_PF_PAPER, 0.54),
    ],
)
def test_real_sequences(sequences, name, preset, targets, floor):
    runs = run_all(sequences, {name: ours(name, preset)}, 2, targets)
    assert mean_of(runs[name]).auc > floor
