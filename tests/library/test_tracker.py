import copy
import math
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest

import keepsight
from keepsight import KeepsightError, Status
from keepsight.catalog import METHODS
from keepsight.errors import BoxError, FrameError, NotStartedError, ParameterError, WindowError
from keepsight.evaluation.metrics import overlaps
from keepsight.geometry import checked_box
from tests.support.clips import Clip


def follow(tracker, frames):
    """A tracker that never moves would equal any other, so it fails here."""
    results = [tracker.update(frame) for frame in frames]
    assert results[0].box != results[-1].box
    return results


def twin(tracker):
    return keepsight.restore(tracker.snapshot())


def test_init_returns_the_box_it_was_given(tracker, clip):
    assert tracker.result.box == pytest.approx(clip.box)
    assert tracker.result[1:] == (0, 1, Status.TRACKING)


def test_init_on_a_used_tracker_equals_a_new_one(tracker, clip):
    first = follow(tracker, clip.frames[1:])
    tracker.init(clip.frames[0], clip.box)
    assert follow(tracker, clip.frames[1:]) == first


def test_another_seed_gives_other_boxes(tracker, clip):
    other = keepsight.create(tracker.name, preset=tracker.preset, seed=1)
    other.init(clip.frames[0], clip.box)
    assert follow(other, clip.frames[1:]) != follow(tracker, clip.frames[1:])


def read_only(frame):
    return np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape)


LAYOUTS = {
    "read-only": read_only,
    "column-major": np.asfortranarray,
    "reversed channels": lambda frame: frame[..., ::-1].copy()[..., ::-1],
    "upside down in memory": lambda frame: frame[::-1].copy()[::-1],
    "every other column": lambda frame: frame.repeat(2, axis=1)[:, ::2],
    "with alpha": lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_memory_layout_does_not_change_results(tracker, clip, layout):
    frames = clip.frames[1:6]
    assert follow(twin(tracker), map(layout, frames)) == follow(tracker, frames)


def test_grey_frames_equal_their_colour_copies(tracker, clip):
    grey = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in clip.frames[1:6]]
    copies = [cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) for frame in grey]
    assert follow(twin(tracker), grey) == follow(tracker, copies)


def test_a_session_that_turns_grey_stays_on_its_target(tracker, clip):
    grey = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in clip.frames[1:]]
    assert overlaps(follow(tracker, grey)[-1].box, clip.truth[-1]) > 0.5


def test_a_camera_that_turns_grey_leaves_no_doubt(name):
    clip, tracker = Clip(30, target_width=24, occluder=False), keepsight.create(name)
    tracker.init(clip.frames[0], clip.box)
    follow(tracker, clip.frames[1:15])
    grey = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in clip.frames[15:]]
    assert min(result.confidence for result in follow(tracker, grey)) > 0.8


def test_the_window_alone_gives_the_results_of_whole_frames(tracker, clip):
    whole = follow(twin(tracker), clip.frames[1:])
    for frame, expected in zip(clip.frames[1:], whole, strict=True):
        x, y, width, height = tracker.window()
        assert width * height < frame.shape[0] * frame.shape[1] / 2
        assert tracker.update(frame[y : y + height, x : x + width], origin=(x, y)) == expected


def test_a_part_short_of_the_window_is_refused(tracker, clip):
    x, y, width, height = tracker.window()
    before = tracker.snapshot()
    with pytest.raises(WindowError):
        tracker.update(clip.frames[1][y : y + height, x : x + width - 1], origin=(x, y))
    assert tracker.snapshot() == before


def test_a_gap_widens_the_window(tracker):
    assert tracker.window(4).covers(tracker.window())
    assert tracker.window(4) != tracker.window()


def test_a_new_resolution_gives_boxes_in_its_pixels(tracker, clip):
    larger = [cv2.resize(frame, None, fx=1.5, fy=1.5) for frame in clip.frames[1:8]]
    assert overlaps(follow(tracker, larger)[-1].box, np.multiply(clip.truth[7], 1.5)) > 0.6


@pytest.mark.parametrize(
    "box",
    [
        (20, 100, 500, 10),
        (10.25, 20.5, 30.75, 40.125),
        (-20, -20, 40, 40),
    ],
)
def test_awkward_boxes_follow_a_shift(name, preset, box):
    ends = []  # along the thin box the grain is finer than the samples, so one run is partly luck
    for seed in range(5):
        noise = np.random.default_rng(seed).integers(256, size=(64, 84, 3), dtype="u1")
        texture = cv2.resize(noise, (672, 512))
        frames = [texture[30 - step :, 30 - step :][:480, :640] for step in range(31)]
        tracker = keepsight.create(name, preset=preset)
        start = tracker.init(frames[0], box).box
        ends.append(follow(tracker, frames[1:])[-1].box)
    moved = checked_box(np.add(start, (30, 30, 0, 0)), tracker.frame_size)
    assert overlaps(ends, moved).mean() > max(0.6, overlaps(start, moved) + 0.02)


def test_the_whole_frame_can_be_a_target(name, preset, clip):
    tracker = keepsight.create(name, preset=preset)
    tracker.init(clip.frames[0], (0, 0, 320, 240))
    result = [tracker.update(frame) for frame in clip.frames[1:6]][-1]
    assert result.status is Status.TRACKING
    assert overlaps(result.box, (0, 0, 320, 240)) > 0.85


def test_the_last_pixel_can_be_a_target(name, preset, clip):
    tracker = keepsight.create(name, preset=preset)
    assert tracker.init(clip.frames[0], (319, 239, 5, 5)).box == (319, 239, 1, 1)
    assert keepsight.Window(0, 0, 320, 240).covers(tracker.update(clip.frames[1]).box)


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((10, 10, 0, 5), "empty"),
        ((10, 10, -5, 5), "negative"),
        ((math.nan, 10, 5, 5), "NaN"),
        ((400, 10, 5, 5), "outside"),
        ((0.1, 0.1, 0.2, 0.2), "fractions"),
        ((1, 2, 3), "four numbers"),
        ("1234", "four numbers"),
        (None, "four numbers"),
    ],
)
def test_a_bad_box_is_named_and_changes_nothing(tracker, clip, box, cause):
    before = tracker.snapshot()
    with pytest.raises(BoxError, match=cause):
        tracker.init(clip.frames[0], box)
    assert tracker.snapshot() == before


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "NumPy array"),
        (np.zeros((9, 9), np.float32), "uint8"),
        (np.zeros((9, 9, 2), np.uint8), "shape"),
        (np.zeros(9, np.uint8), "shape"),
        (np.zeros((0, 9, 3), np.uint8), "empty"),
    ],
)
def test_a_bad_frame_is_named_and_changes_nothing(tracker, frame, cause):
    before = tracker.snapshot()
    with pytest.raises(FrameError, match=cause):
        tracker.update(frame)
    assert tracker.snapshot() == before


@pytest.mark.parametrize(
    "option",
    [{"elapsed": 0}, {"elapsed": 1.5}, {"origin": (1, 0)}, {"origin": (-1, 0)}, {"origin": "ab"}],
)
def test_a_bad_option_of_update_is_named(tracker, clip, option):
    with pytest.raises(KeepsightError, match=next(iter(option))):
        tracker.update(clip.frames[1], **option)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "csrt"}, "unknown tracker 'csrt'"),
        ({"preset": "fast"}, "unknown preset 'fast'"),
        ({"seed": -1}, "seed"),
        ({"seed": 0.5}, "seed"),
        ({"particles": 100}, "unknown parameter 'particles'"),
        ({"features": 10**6}, "features"),
        ({"fine_share": math.nan}, "fine_share"),
    ],
)
def test_a_bad_argument_of_create_is_named(arguments, cause):
    with pytest.raises(ParameterError, match=cause):
        keepsight.create(**arguments)


def test_update_before_init_says_so(clip):
    with pytest.raises(NotStartedError, match="init"):
        keepsight.create().update(clip.frames[0])


def test_importing_the_library_does_not_load_numba():
    script = "import sys, keepsight; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_schema_marks_just_the_parameters_that_a_preset_ignores(name, preset, clip):
    blackout = [np.zeros_like(clip.frames[0])] * 9
    turned = cv2.warpAffine(
        clip.frames[11], cv2.getRotationMatrix2D(clip.truth[11][:2], 8, 1), (320, 240)
    )
    frames = (
        [*clip.frames[1:11], turned]
        + blackout
        + [np.roll(each, 150, 1) for each in clip.frames[12:16]]
    )

    def outcome(**params):
        tracker = keepsight.create(name, preset=preset, **params)
        tracker.init(clip.frames[0], clip.box)
        return [*map(tracker.update, frames)], [
            a.values.tobytes() for a in tracker.model.arrays.values()
        ]

    usual, method = outcome(), METHODS[name]
    for key, rules in method.params.model_json_schema()["properties"].items():
        if key != "appearance":
            others = [rules["minimum"], rules["maximum"]] if "minimum" in rules else [False, True]
            ignored = all(outcome(**{key: value}) == usual for value in others)
            assert ignored == (preset in rules.get("ignored_by", [])), key


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(tracker, clip, clone):
    other, before = clone(tracker), tracker.snapshot()
    results = [other.update(frame) for frame in clip.frames[1:6]]
    assert tracker.snapshot() == before
    assert results == [tracker.update(frame) for frame in clip.frames[1:6]]
