"""The shared kernels against plain NumPy statements."""

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from keepsight.features import channels, colour, correlation, feature_map, motion, sampling
from keepsight.features.feature_map import DESCRIPTOR_SIZE, GRID
from keepsight.features.search_crop import SearchCrop, sample_search_crop
from keepsight.native import simd
from keepsight.native.jit import kernel
from keepsight.pose import Pose


@pytest.fixture
def random():
    return np.random.default_rng(0)


def bilinear(image, x, y):
    x, y = x.clip(0, image.shape[1] - 1.001), y.clip(0, image.shape[0] - 1.001)
    left, top = x.astype(int), y.astype(int)
    right, down = (x - left)[..., None], (y - top)[..., None]
    rows = [image[row, left] * (1 - right) + image[row, left + 1] * right for row in (top, top + 1)]
    return rows[0] * (1 - down) + rows[1] * down


def centres(pose, rows, columns):
    across = ((np.arange(columns) + 0.5) / columns - 0.5) * pose.width
    down = ((np.arange(rows) + 0.5) / rows - 0.5) * pose.height
    points = np.add.outer(1j * down, across) * np.exp(1j * pose.angle)
    return points.real + pose.x - 0.5, points.imag + pose.y - 0.5


def every_operation(source, result):
    a, b = simd.load(source, 1), simd.load(source, 20) * simd.broadcast(source, 39)
    mixed = simd.larger(a * 2.0 - b, 0.3) + simd.smaller(1.0 - a, b) / simd.splat(3.0)
    simd.store(result, 2, mixed * simd.total(a))


def test_compiled_lanes_do_what_their_python_bodies_do(random):
    source, results = random.random(40, np.float32), np.zeros((2, 20), np.float32)
    every_operation(source, results[0])
    kernel(every_operation)(source, results[1])
    assert_allclose(*results, rtol=1e-5)


@pytest.mark.parametrize(
    "region", [Pose(30.2, 25.7, 40.0, 20.0, 0.5), Pose(2.0, 3.0, 30.0, 30.0, 0.0)]
)
def test_resampling_is_bilinear_and_repeats_edges(random, region):
    pixels = random.integers(256, size=(60, 70, 3), dtype="u1")
    expected = bilinear(pixels / 255, *centres(region, 24, 32))
    assert_allclose(
        sampling.resample(pixels, (1.0, 1.0), region, 24, 32),
        expected.transpose(2, 0, 1),
        atol=2e-3,
    )


def test_sparse_resampling_is_not_shifted():
    ramp = np.dstack(np.broadcast_arrays(np.arange(250)[:, None], np.arange(250), 0)).astype("u1")
    region = Pose(120.3, 130.6, 160.0, 100.0, 0.0)
    x, y = centres(region, 16, 16)
    assert_allclose(
        255 * sampling.resample(ramp, (1.0, 1.0), region, 16, 16)[:2], [y, x], atol=0.01
    )


def test_shrunk_pixels_are_read_where_the_whole_ones_would_be():
    ramp = np.dstack(np.broadcast_arrays(np.arange(250)[:, None], np.arange(250), 0)).astype("u1")
    region = Pose(120.3, 130.6, 160.0, 100.0, 0.3)
    x, y = centres(region, 16, 16)
    samples = sampling.resample(ramp[2::5, 1::3], (3.0, 5.0), region, 16, 16)
    assert_allclose(255 * samples[:2], [y, x], atol=0.01)


def test_an_edge_votes_for_its_direction_whatever_its_contrast():
    votes = []
    for contrast in (0.3, 0.9):
        planes = np.zeros((3, 32, 32), np.float32)
        planes[:, 16:] = contrast
        result = channels.compute_channels(
            planes, colour.opponent_colours(planes), np.zeros((16, 16), "f4")
        )
        assert_allclose(result.mean((0, 1)), 0, atol=1e-5)
        votes.append(result[8, 8, : channels.DIRECTIONS])
    assert votes[0].argmax() == 3  # downwards, at 90°
    assert_allclose(*votes, atol=0.02)


def test_colour_posterior_is_the_targets_share_of_each_colour():
    bins = np.full((40, 40), 5, np.uint32)
    bins[12:28, 12:28], bins[12:28, 20:28], bins[:, 30:] = 7, 9, 9
    histograms = np.zeros((2, colour.BINS), np.float32)
    colour.learn_colours(histograms, bins, (20.0, 20.0, 16.0, 16.0), (1.0, 1.0))
    shared = 0.5 / (0.5 + 400 / (40 * 40 - 16 * 16))
    assert_allclose(colour.posterior(bins, histograms)[20, [2, 14, 24]], [0, 1, shared], atol=0.01)
    assert (
        colour.scene_similarity(bins, histograms)
        > 0.95
        > 0.01
        > colour.scene_similarity(bins + 20, histograms)
    )


def test_movement_ignores_the_cameras_shift(random):
    before = cv2.GaussianBlur(random.random((78, 78), np.float32), (0, 0), 1.5)
    now = before[9:73, 4:68].copy()
    now[24:40, 24:40] += 0.2
    motion.measure_motion(now, before, changes := np.empty_like(now))
    assert changes[24:40, 24:40].min() > 0.7
    assert changes[:20].max() < 0.2


@pytest.fixture
def some_map(random):
    plane = random.random((48, 56), np.float32)
    cells = random.random((48, 56, 16), np.float32)
    crop = SearchCrop(
        Pose(28.0, 24.0, 56.0, 48.0, 0.0), cells, cells, plane.astype("u4"), plane, plane, False
    )
    return feature_map.FeatureMap(crop, cells, feature_map.integrate(plane))


def test_nodes_beyond_the_frame_are_marked_and_belong_to_no_target(random):
    pixels, region = (
        random.integers(256, size=(60, 70, 3), dtype="u1"),
        Pose(70.0, 25.0, 64.0, 64.0, 0.4),
    )
    crop = sample_search_crop(
        pixels, (10, 5), (1.0, 1.0), np.ones((2, colour.BINS), "f4"), region, (8, 8)
    )
    x, y = centres(region.shifted(-10, -5), 16, 16)
    outside = (abs(x - 34.5) > 35) | (abs(y - 29.5) > 30)
    assert 0 < outside.mean() < 1
    assert np.array_equal(crop.bins == colour.OUTSIDE, outside)
    assert np.array_equal(crop.posterior == 0, outside)


def test_a_descriptor_samples_the_channels_at_cell_centres(some_map):
    pose, cells = Pose(30.4, 21.3, 18.0, 14.0, 0.2), np.empty(DESCRIPTOR_SIZE, np.float32)
    feature_map.sample_cells(some_map, pose, (GRID, GRID), cells)
    expected = bilinear(some_map.channels, *centres(pose.enlarged(1.25, 1.25), GRID, GRID))
    assert_allclose(cells, expected.ravel(), atol=1e-4)


def test_foreground_contrast_is_a_difference_of_box_means(some_map):
    plane = some_map.crop.posterior
    expected = plane[15:25, 25:35].mean() - feature_map.SURROUND_WEIGHT * plane[12:28, 22:38].mean()
    contrast = feature_map.foreground_contrast(some_map.foreground, 30.0, 20.0, 10.0)
    feature_map.contrast_grid(some_map.foreground, 10, 1, grid := np.empty((20, 30), np.float32))
    assert [contrast, grid[14, 24]] == pytest.approx([expected] * 2, abs=1e-4)


def test_correlation_is_the_filters_product_with_each_box(random):
    cells, weights = (
        random.random((14, 16, 16), np.float32),
        random.random(DESCRIPTOR_SIZE, np.float32),
    )
    boxes = sliding_window_view(cells, (GRID, GRID, 16)).reshape(5, 7, -1)
    assert_allclose(
        correlation.correlate(cells.ravel(), 14, 16, weights), boxes @ weights, rtol=1e-4
    )
