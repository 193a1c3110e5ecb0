"""FSSL-CT's kernels against plain NumPy statements of their equations."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from keepsight.features.feature_map import DESCRIPTOR_SIZE, GRID, gaussian_taper
from keepsight.methods.fssl_ct import features, gaussians, integral, paper, projection, regression


@pytest.fixture
def random():
    return np.random.default_rng(0)


def some_gaussians(random, count=100):
    return np.array([random.normal(0, 2, count), random.uniform(0.5, 4, count)], np.float32)


def bhattacharyya(first, second):
    (mean, variance), (other_mean, other_variance) = first, second
    pooled = variance + other_variance
    shapes = np.sqrt(2 * np.sqrt(variance * other_variance) / pooled)
    return shapes * np.exp(-((mean - other_mean) ** 2) / (4 * pooled))


def some_pool(count=40, sub_regions=True, largest=0.3):
    pool = np.zeros((count, 4, 5), np.float32)
    features.draw_features(pool, np.array([7], np.uint64), sub_regions, largest)
    return pool


def test_features_have_two_to_four_rectangles_in_one_of_five_sub_regions():
    corners = [(0, 0), (0.5, 0), (0, 0.5), (0.5, 0.5), (0.25, 0.25)]
    used = [feature[feature[:, 4] != 0] for feature in some_pool()]
    assert {len(feature) for feature in used} == {2, 3, 4}
    for index, feature in enumerate(used):
        start = feature[:, :2] - corners[index % 5]
        assert start.min() >= 0
        assert (start + feature[:, 2:4]).max() <= 0.5


def test_overlap_is_the_bhattacharyya_coefficient(random):
    first, second = some_gaussians(random), some_gaussians(random)
    assert_allclose(gaussians.bhattacharyya(first, second), bhattacharyya(first, second), atol=1e-3)


@pytest.mark.parametrize(
    ("adaptive", "memory", "threshold"), [(True, 0.0, 0.0), (True, 0.8, 0.6), (False, 0.85, 0.0)]
)
def test_learning_follows_equations_9_to_12(random, adaptive, memory, threshold):
    model, seen = some_gaussians(random), some_gaussians(random)
    overlap = bhattacharyya(model, seen)
    kept = np.maximum(overlap * adaptive, memory)
    mean = kept * model[0] + (1 - kept) * seen[0]
    variance = (
        kept * model[1] + (1 - kept) * seen[1] + kept * (1 - kept) * (model[0] - seen[0]) ** 2
    )
    expected = np.where(overlap >= threshold, [mean, variance], model)
    moved = gaussians.adapt(model, seen, adaptive, memory, threshold)
    assert_allclose(model, expected, rtol=0.02, atol=0.01)
    assert moved == pytest.approx((overlap >= threshold).mean())


def test_selection_weights_the_features_that_overlap_least(random):
    overlap = random.permutation(np.linspace(0, 0.99, 100, dtype=np.float32))
    expected = np.where(overlap <= np.sort(overlap)[39], 1 - overlap, 0)
    assert_allclose(gaussians.select(overlap, 0.4, True), expected)


def test_the_classifier_is_equation_13(random):
    classes = gaussians.Classes(some_gaussians(random), some_gaussians(random))
    values, weights = random.normal(0, 2, (100, 30)).astype("f4"), random.random(100, np.float32)
    target, background = (
        -np.log(variance[:, None]) / 2 - (values - mean[:, None]) ** 2 / (2 * variance[:, None])
        for mean, variance in classes
    )
    expected = weights @ np.maximum(target - background, -paper.SUREST)
    assert_allclose(paper.classify(values, 30, classes, weights), expected, rtol=1e-3, atol=1e-3)


def test_each_localisation_has_the_papers_81_boxes():
    assert len(paper.disc(10_000, 200, 25, 5)) == len(paper.disc(10_000, 200, 5, 1)) == 81


def test_the_integral_image_repeats_edges(random):
    pixels = random.integers(256, size=(20, 30, 3), dtype="u1")
    levels = np.pad(pixels @ [29, 150, 77] // 256 - 128, 5, "edge")
    result = integral.integrate_grey(pixels, -5, -5, 40, 30)
    assert_allclose(result[1:-1, 1:], levels.cumsum(0).cumsum(1))


@pytest.mark.parametrize("step", [1, 3], ids=["in rows", "scattered"])
def test_grey_features_are_weighted_sums_of_rectangles(random, step):
    levels, pool = random.integers(256, size=(60, 60), dtype="u1"), some_pool()
    summed = integral.integrate_grey(np.dstack([levels] * 3), 0, 0, 60, 60)
    places = paper.disc(10 * 61 + 10, 61, 6, step)
    values = integral.read(integral.make_reader(summed, pool, 24, 32), np.ones(40, "f4"), places)
    for feature, row in zip(pool, values, strict=True):
        mask, area = np.zeros((32, 24)), 0
        for left, top, width, height, weight in feature:
            part = mask[
                slice(*features.extent(top, height, 32)), slice(*features.extent(left, width, 24))
            ]
            part += weight
            area += part.size * abs(weight)
        boxes = sliding_window_view(levels - 128.0, mask.shape)[places // 61, places % 61]
        assert_allclose(row[: len(places)], (boxes * mask).sum((1, 2)) / area, atol=1e-3)


@pytest.fixture
def sparse_and_dense():
    sparse = projection.project(some_pool(sub_regions=False), gaussian_taper(GRID, 0.4))
    dense = np.zeros((40, GRID * GRID))
    dense[np.repeat(np.arange(40), np.diff(sparse.ends, prepend=0)), sparse.cells] = sparse.values
    return sparse, np.kron(dense, np.eye(16))


def test_measuring_multiplies_by_the_projection(random, sparse_and_dense):
    (sparse, dense), cells = sparse_and_dense, random.random(DESCRIPTOR_SIZE, np.float32)
    assert_allclose(projection.measure(sparse, cells), dense @ cells, atol=1e-5)


def test_folding_multiplies_by_its_transpose(random, sparse_and_dense):
    (sparse, dense), (weights, gains) = sparse_and_dense, random.random((2, 640), np.float32)
    assert_allclose(projection.fold(sparse, weights, gains), dense.T @ (weights * gains), atol=1e-5)


def test_descent_takes_the_exact_step_of_the_ridge_regression(random, sparse_and_dense):
    (sparse, dense), side = sparse_and_dense, regression.SIDE
    samples = random.normal(0, 0.2, (2, side, side, 16)).astype("f4")
    weights, gains = (
        random.normal(0, 0.01, 640).astype("f4"),
        (random.random(640) < 0.8).astype("f4"),
    )
    boxes = sliding_window_view(samples, (GRID, GRID, 16), (1, 2, 3)).reshape(-1, DESCRIPTOR_SIZE)
    values = boxes @ dense.T * gains
    shifts = (np.arange(regression.SHIFTS + 1) - regression.SHIFTS // 2) ** 2
    labels = np.tile(
        np.exp(-np.add.outer(shifts, shifts) / (2 * regression.LABEL_WIDTH**2)).ravel(), 2
    )
    importance = np.repeat([1, regression.MEAN_WEIGHT], len(labels) // 2)
    slope = values.T @ (importance * (values @ weights - labels)) + regression.RIDGE * weights
    curvature = (
        importance @ (values @ slope) ** 2 + (regression.RIDGE + regression.INERTIA) * slope @ slope
    )
    expected = weights - slope * (slope @ slope) / curvature
    regression.descend(weights, gains, sparse, *samples.reshape(2, -1))
    assert_allclose(weights, expected, atol=1e-5)
