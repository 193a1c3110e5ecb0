"""`tracking` means it: exits, slow occluders and returns, on generated scenes."""

import numpy as np
import pytest

import keepsight
from keepsight import Status
from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.evaluation.trials import occlude, plan_exit

SIZE = (320, 240)


def sprite(seed):
    scene = SyntheticClip(1, SIZE, seed, occluder=False)
    x, y, width, height = map(round, scene.truth[0])
    return scene[0][y : y + height, x : x + width]


def backdrop(seed, size=SIZE):
    return SyntheticClip(1, (size[0] * 3, size[1] * 3), seed, target_width=30, occluder=False)[0][
        : size[1], : size[0]
    ].copy()


def with_sprite(frame, image, x, y):
    """It may lie partly or wholly outside."""
    padded = np.pad(frame, ((400, 400), (400, 400), (0, 0)))
    padded[400 + y :, 400 + x :][: len(image), : image.shape[1]] = image
    return padded[400:-400, 400:-400]


def follow(name, scenery, image, places, **options):
    """The result of each frame after the first, with the target's visible part, or None."""
    tracker, (height, width, _) = keepsight.create(name, **options), image.shape
    tracker.init(with_sprite(scenery, image, *places[0]), (*places[0], width, height))
    for x, y in places[1:]:
        left, top = max(x, 0), max(y, 0)
        across, down = min(x + width, len(scenery[0])) - left, min(y + height, len(scenery)) - top
        visible = (left, top, across, down) if min(across, down) > 0 else None
        yield tracker.update(with_sprite(scenery, image, x, y)), visible


@pytest.mark.parametrize("speed", [1, 5, 20])
@pytest.mark.parametrize("direction", [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_a_target_that_leaves_is_reported_by_its_visible_part_and_then_lost(name, direction, speed):
    image = sprite(0)
    start = 145 + 90 * direction[0], 100 + 50 * direction[1]
    steps = np.arange(90 // speed + 12)
    places = (start + speed * np.outer(steps, direction)).tolist()
    outside = 0
    for result, visible in follow(name, backdrop(5), image, places):
        outside += visible is None
        if outside > 1:
            assert result.status is Status.LOST
        elif visible and visible[2] * visible[3] > 0.55 * image[..., 0].size:
            assert result.status is Status.TRACKING
            assert overlaps(result.box, visible) > 0.6
    assert outside > 5


def test_a_target_that_stops_half_outside_is_still_tracked(name):
    image = sprite(1)
    stop = SIZE[0] - image.shape[1] // 2
    places = [(min(250 + 3 * step, stop), 100 + step % 7) for step in range(150)]
    results = list(follow(name, backdrop(6), image, places))
    assert {result.status for result, _ in results} == {Status.TRACKING}
    assert overlaps(results[-1][0].box, results[-1][1]) > 0.7


def test_a_look_alike_that_was_there_all_along_is_not_taken_for_a_target_that_left(name):
    image = sprite(2)
    twin = image.copy()
    twin[:, ::-1][: len(twin) // 3] = image[: len(twin) // 3]
    scenery = with_sprite(backdrop(7), twin, 60, 150)
    away = [(min(220 + 5 * step, 400), 60) for step in range(80)]
    results = [result for result, _ in follow(name, scenery, image, away + away[40::-1])]
    assert {result.status for result in results[25:95]} == {Status.LOST}
    assert results[-1].status is Status.TRACKING
    assert overlaps(results[-1].box, (220, 60, *image.shape[1::-1])) > 0.6


@pytest.mark.parametrize("elapsed", [1, 2, 4, 6, 1_000_000])
@pytest.mark.parametrize("place", [(20, 20), (1200, 30), (640, 660), (30, 400)])
def test_every_part_of_the_frame_is_searched_however_many_frames_are_skipped(elapsed, place):
    scenery, image = backdrop(8, (1280, 720)), sprite(3)
    tracker = keepsight.create()
    tracker.init(with_sprite(scenery, image, 900, 400), (900, 400, *image.shape[1::-1]))
    while tracker.update(scenery, elapsed=elapsed).status is not Status.LOST:
        assert tracker.result.status is Status.OCCLUDED
    frame = with_sprite(scenery, image, *place)
    result = [tracker.update(frame, elapsed=elapsed) for _ in range(70)][-1]
    assert result.status is Status.TRACKING
    assert overlaps(result.box, (*place, *image.shape[1::-1])) > 0.6


def run(name, frames, truth, seed):
    trackers = {name: lambda seed: keepsight.create(name, seed=seed)}
    return run_one_pass(frames, {"": np.array(truth)}, trackers, [seed])[0]


def test_exit_floors(name):
    gone, back = [], []
    for seed in range(6):
        scene = SyntheticClip(170, (480, 360), seed, occluder=False)
        plan = plan_exit(np.array(scene.truth), 0.6)
        result = run(name, (frame[:, plan.columns] for frame in scene), plan.truth, seed)
        gone.append(1 - result.tracking[plan.gone].mean())
        back.append((result.tracking & (result.overlaps > 0.3))[plan.back].mean())
    assert np.mean(gone) > 0.97
    assert np.mean(back) > 0.9


def test_slow_occluder_floors(name):
    hidden, back = [], []
    for seed in range(6):
        scene, cover = (
            SyntheticClip(120, SIZE, seed, occluder=False),
            backdrop(20 + seed)[:120, :60],
        )
        frames, visible = zip(
            *(occlude(scene[i], scene.truth[i], cover, (i - 55) * 0.04) for i in range(120)),
            strict=True,
        )
        result = run(name, frames, scene.truth, seed)
        hidden.append(1 - result.tracking[np.array(visible) < 0.1].mean())
        back.append((result.tracking & (result.overlaps > 0.5))[-20:].mean())
    assert np.mean(hidden) > 0.85
    assert np.mean(back) > 0.8


def test_status_and_confidence_agree(name):
    scene = SyntheticClip(110, SIZE)
    result = run(name, scene, scene.truth, 0)
    assert (
        result.confidence[result.tracking].min() >= 0.5 > result.confidence[~result.tracking].max()
    )
