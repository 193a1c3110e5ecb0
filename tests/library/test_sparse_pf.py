"""Sparse-PF's kernels against plain NumPy statements of their equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keepsight.methods.sparse_pf import coding, particles, patches, templates
from keepsight.methods.sparse_pf.coding import PATCH, Coding
from keepsight.pose import Pose

RENEWAL = templates.Renewal(update_angle=10.0, occlusion_share=0.3)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def known(random):
    return (random.normal(0, 0.16, PATCH) + random.normal(0, 0.12, (16, PATCH))).astype("f4")


def two_stages(patch, known, iterations, neighbours=5, sparsity=0.1):
    errors = np.zeros(PATCH)
    for _ in range(iterations):
        nearest = np.argsort(((known - (patch - errors)) ** 2).sum(1))[:neighbours]
        shifted = known[nearest] - (patch - errors)
        local = shifted @ shifted.T
        code = np.linalg.solve(
            local + 1e-4 * np.trace(local) * np.eye(neighbours), np.ones(neighbours)
        )
        residual = patch - code / code.sum() @ known[nearest]
        errors = np.sign(residual) * np.maximum(abs(residual) - sparsity, 0)
    distance = ((residual - errors) ** 2).sum() / 2 + sparsity * abs(errors).sum()
    return nearest, code / code.sum(), errors, distance


@pytest.mark.parametrize("iterations", [1, 2])
def test_the_two_stages_are_equations_5_6_and_12(known, iterations):
    patch = (0.6 * known[3] + 0.4 * known[7]).copy()
    patch[:150] = 0.7
    coder = coding.make_coder(known, Coding(5, 0.1, iterations))
    distance = coding.represent(patch, coder, np.inf)
    nearest, code, errors, expected = two_stages(patch, known, iterations)
    assert coder.nearest.tolist() == nearest.tolist()
    assert_allclose(coder.code, code, atol=1e-3)
    assert_allclose(patch - coder.cleaned, errors, atol=1e-3)
    assert distance == pytest.approx(expected, rel=1e-3)


def test_a_patch_equal_to_every_template_has_no_distance(known):
    coder = coding.make_coder(np.tile(known[0], (16, 1)), Coding(5, 0.1, 3))
    assert coding.represent(known[0], coder, np.inf) == pytest.approx(0, abs=1e-4)


def test_a_patch_is_the_rotated_box_at_mean_0_and_rms_a_fifth():
    def level(x, y):
        return 128 + 60 * np.sin(x / 9) + 50 * np.cos(y / 13)

    pixels = np.dstack([level(*np.meshgrid(*[np.arange(200) + 0.5] * 2)).round()] * 3).astype("u1")
    pose, patch = Pose(97.0, 104.0, 40.0, 60.0, 0.4), np.empty(PATCH, np.float32)
    patches.warp_patch(
        patches.grey_window(pixels, Pose(100.0, 100.0, 120.0, 140.0, 0.1), pose), pose, patch
    )
    steps = (np.arange(32) + 0.5) / 32 - 0.5
    points = (np.add.outer(60j * steps, 40 * steps) * np.exp(0.4j) + 97 + 104j).ravel()
    expected = level(points.real, points.imag)
    assert_allclose(patch, 0.2 * (expected - expected.mean()) / expected.std(), atol=0.01)


def test_the_walk_is_gaussian_with_the_stated_steps():
    cloud = np.zeros((20_000, 5), np.float32)
    motion = particles.Motion(1, 1.0, 0.1, 0.0, 0.03, 0.04, 2.0)
    particles.scatter(cloud, Pose(0.0, 0.0, 25.0, 100.0, 0.0), motion, 1.0, 0, np.array([1], "u8"))
    assert_allclose(cloud.std(0), [0.2, 0.05, 0.05, 0.05, np.radians(2)], rtol=0.03)
    assert (abs(cloud[:, 0]) < 0.2).mean() == pytest.approx(0.683, abs=0.01)


def test_resampling_is_in_proportion_to_equation_11(random):
    distances = random.uniform(0, 3, 500).astype("f4")
    cloud = np.repeat(np.arange(500, dtype="f4")[:, None], 5, axis=1)
    particles.resample(cloud, distances, 2.0, np.array([1], "u8"))
    likelihood = np.exp(-2 * distances)
    assert cloud[0, 0] == distances.argmin()
    counts = np.bincount(cloud[1:, 0].astype(int), minlength=500)
    assert_allclose(counts, 500 * likelihood / likelihood.sum(), atol=1.5)


def test_a_new_look_replaces_the_lightest_template_but_the_first(known):
    patch, weights = (known[3] + known[7]) / 2, np.linspace(0.01, 0.1, 16, dtype="f4")
    nearest, code, _, _ = two_stages(patch, known, 1)
    expected = weights.copy()
    expected[nearest] *= np.exp(code)
    expected[1] = np.sort(expected)[8]
    templates.renew(patch, coding.make_coder(known, Coding(5, 0.1, 1)), weights, RENEWAL, 1)
    assert_allclose(known[1], patch)
    assert_allclose(weights, expected / expected.sum(), rtol=1e-2)


def test_an_occluded_result_is_not_learned(known):
    patch, before = known[3].copy(), known.copy()
    patch[:500] = 0.9
    share = templates.renew(
        patch, coding.make_coder(known, Coding(5, 0.1, 3)), np.ones(16, "f4"), RENEWAL, 1
    )
    assert share > 0.45
    assert_allclose(known, before)
