"""Status, holding and recovery: what the robust presets add around both methods."""

import cv2
import numpy as np
import pytest

import keepsight
from keepsight import Status
from keepsight.evaluation.metrics import centre_errors, overlaps
from keepsight.evaluation.synthetic import SyntheticClip

SIZE = (320, 240)
SCENE = SyntheticClip(40, SIZE, occluder=False)
RANDOM = np.random.default_rng(0)
NOISE = [RANDOM.integers(256, size=(240, 320, 3), dtype="u1") for _ in range(30)]
EMPTY = {
    "black": [np.zeros_like(NOISE[0])] * 30,
    "saturated": [np.full_like(NOISE[0], 255)] * 30,
    "noise": NOISE,
}


def started(name, frames=10, **options):
    tracker = keepsight.create(name, **options)
    tracker.init(SCENE[0], SCENE.truth[0])
    for index in range(1, frames):
        tracker.update(SCENE[index])
    return tracker


@pytest.mark.parametrize("seed", range(5))
def test_a_still_scene_keeps_its_box(name, seed):
    tracker = started(name, frames=1, seed=seed)
    first = tracker.result
    assert all(tracker.update(SCENE[0]) == first for _ in range(20))


def test_sensor_noise_does_not_shake_the_box(name):
    scene, random = (
        SyntheticClip(1, SIZE, target_width=90, occluder=False),
        np.random.default_rng(1),
    )
    tracker, picture = keepsight.create(name), scene[0]
    frames = (picture + random.normal(0, 6, picture.shape) for _ in range(100))
    frames = (frame.clip(0, 255).astype(np.uint8) for frame in frames)
    tracker.init(next(frames), scene.truth[0])
    boxes = np.array([tracker.update(frame).box for frame in frames])
    assert centre_errors(boxes[1:], boxes[:-1]).mean() < 0.3
    assert overlaps(boxes[-1], scene.truth[0]) > 0.9
    assert tracker.update(np.roll(picture, 2, axis=1)).box.x > boxes[-1, 0] + 1


@pytest.mark.parametrize("frames", EMPTY.values(), ids=EMPTY)
def test_a_vanished_target_is_held_and_then_lost(name, frames):
    tracker = started(name)
    last = tracker.result
    results = [tracker.update(frame) for frame in frames]
    assert [results[0].status, results[-1].status] == [Status.OCCLUDED, Status.LOST]
    assert {result.box for result in results} == {last.box}
    assert max(result.confidence for result in results) <= 0.25 < last.confidence


@pytest.mark.parametrize("frames", EMPTY.values(), ids=EMPTY)
def test_starting_on_nothing_keeps_a_sane_box(name, frames):
    tracker = keepsight.create(name)
    tracker.init(frames[0], (100, 100, 40, 30))
    for frame in frames[1:]:
        result = tracker.update(frame)
    assert result.box[2:] == pytest.approx((40, 30), rel=0.3)


SEARCH_STATE = {"rng", "particles"}


def changes(tracker, action):
    arrays = tracker.model.arrays
    before = {key: array.values.copy() for key, array in arrays.items()}
    action()
    return {key for key, array in arrays.items() if (array.values != before[key]).any()}


def test_nothing_is_learned_while_a_target_is_held(name):
    tracker = started(name)
    changed = changes(tracker, lambda: [tracker.update(frame) for frame in NOISE])
    assert changed <= SEARCH_STATE | {"lead", "previous_patch", "sweep_turn"}


def test_nothing_is_learned_from_a_proposal_until_it_is_committed(name):
    tracker, proposals = started(name), []
    model, target, last = tracker.model, tracker.state, tracker.result
    parts = (keepsight.Part.whole(SCENE[10]),) * 2
    assert (
        changes(tracker, lambda: proposals.append(model.propose(parts, target, 1))) <= SEARCH_STATE
    )
    assert tracker.result == last

    def commit():
        tracker.state = model.commit(*proposals, 0, parts, target, 1, False)

    assert "target_templates" in changes(tracker, commit)
    assert overlaps(tracker.result.box, SCENE.truth[10]) > overlaps(last.box, SCENE.truth[10])


def test_a_lost_target_asks_for_the_whole_frame_and_is_found_elsewhere(name):
    tracker = started(name)
    for frame in NOISE:
        tracker.update(frame)
    assert tracker.window() == (0, 0, *SIZE)
    shift = 110 if SCENE.truth[10].x < 150 else -110
    for index in range(10, 20):
        result = tracker.update(np.roll(SCENE[index], shift, axis=1))
    assert result.status is Status.TRACKING
    assert overlaps(result.box, np.add(SCENE.truth[19], (shift, 0, 0, 0))) > 0.6


def test_a_passing_post_hides_the_target_only_while_it_is_there(name):
    scene = SyntheticClip(110, SIZE)
    tracker = keepsight.create(name)
    tracker.init(scene[0], scene.truth[0])
    results = [tracker.update(frame) for frame in scene]
    assert results[75].status is not Status.TRACKING
    assert results[-1].status is Status.TRACKING
    assert overlaps(results[-1].box, scene.truth[-1]) > 0.6


def test_a_gap_finds_a_target_beyond_the_usual_window(name):
    shift = 85 if SCENE.truth[10].x < 150 else -85
    frame, truth = np.roll(SCENE[10], shift, axis=1), np.add(SCENE.truth[10], (shift, 0, 0, 0))
    assert overlaps(started(name).update(frame, elapsed=6).box, truth) > 0.6
    assert overlaps(started(name).update(frame).box, truth) < 0.1


def test_boxes_follow_aspect_ratio(name):
    tracker = started(name, frames=1)
    x, _, width, height = SCENE.truth[0]
    for stretch in np.linspace(1, 1.4, 50):
        matrix = np.array([[stretch, 0, (x + width / 2) * (1 - stretch)], [0, 1, 0]])
        box = tracker.update(cv2.warpAffine(SCENE[0], matrix, SIZE)).box
    assert box.width / box.height > 1.15 * width / height


def transformed(degrees=0, zoom=1):
    """The first frame turned clockwise and zoomed about the target, which goes to the middle."""
    x, y, width, height = SCENE.truth[0]
    matrix = cv2.getRotationMatrix2D((x + width / 2 - 0.5, y + height / 2 - 0.5), -degrees, zoom)
    matrix[:, 2] += 160 - x - width / 2, 120 - y - height / 2
    frame = cv2.warpAffine(SCENE[0], matrix, SIZE, borderMode=cv2.BORDER_REFLECT)
    return frame, (160 - zoom * width / 2, 120 - zoom * height / 2, zoom * width, zoom * height)


def test_a_turn_is_read_clockwise_and_not_pulled_back(name):
    tracker, random = keepsight.create(name), np.random.default_rng(0)
    tracker.init(*transformed())
    for step in range(200):
        frame = transformed(min(step, 60))[0]
        result = tracker.update(np.roll(frame, random.integers(3), axis=1))
    assert result.angle == pytest.approx(60, abs=5)


@pytest.mark.parametrize(("start", "end"), [(1, 3), (3, 1)])
def test_a_fast_zoom_is_caught_up_with(name, start, end):
    tracker = keepsight.create(name)
    tracker.init(*transformed(zoom=start))
    for zoom in [*np.geomspace(start, end, 21)[1:], *[end] * 30]:
        frame, box = transformed(zoom=zoom)
        result = tracker.update(frame)
    assert result.status is Status.TRACKING
    assert overlaps(result.box, box) > 0.7


def test_a_stretched_frame_does_not_pull_the_box_back_to_its_first_shape(name):
    scene, tracker = SyntheticClip(150, SIZE, occluder=False), started(name, frames=1)
    for frame in scene:
        result = tracker.update(cv2.resize(frame, (640, 240)))
    x, y, width, height = scene.truth[-1]
    assert overlaps(result.box, (2 * x, y, 2 * width, height)) > 0.82


def test_a_dot_that_outruns_its_own_size_is_followed_or_not_tracking(name):
    tracker, street = (
        keepsight.create(name),
        SyntheticClip(1, (640, 480), seed=3, occluder=False)[0],
    )
    for step in range(60):
        frame, x = street.copy(), 100 + 6 * step
        frame[400:403, x : x + 3] = 255
        result = tracker.update(frame) if step else tracker.init(frame, (x, 400, 3, 3))
        assert result.status is not Status.TRACKING or centre_errors(result.box, (x, 400, 3, 3)) < 4
