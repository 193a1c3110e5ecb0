"""Frames given as parts, which may be shrunk."""

from collections import deque
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepsight import Detections, MultiTracker, Part, Window
from keepsight.errors import FrameError, NotStartedError, WindowError
from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.windows.selection import select_parts
from keepsight.windows.views import views_of


def cut(frame, window, size=None):
    x, y, width, height = window[:4]
    pixels = frame[y : y + height, x : x + width]
    return Part(Window(x, y, width, height), cv2.resize(pixels, size) if size else pixels)


def shrunk(frame, windows):
    return [cut(frame, each, (each.columns, each.rows)) for each in windows]


def started(frame, boxes, name="fssl-ct", **options):
    tracker = MultiTracker(name, **options)
    tracker.update(frame, set={str(index): box for index, box in enumerate(boxes)})
    return tracker


@pytest.fixture(scope="module")
def large():
    scene = SyntheticClip(16, (960, 540), target_width=130, occluder=False)
    return list(scene), scene.truth


@pytest.mark.parametrize("preset", ["robust", "paper"])
@pytest.mark.parametrize("name", ["fssl-ct", "sparse-pf"])
def test_unshrunk_parts_give_the_results_of_whole_frames(clip, name, preset):
    boxes = [clip.box, (5, 5, 20, 20)]
    whole, parted = (started(clip.frames[0], boxes, name, preset=preset) for _ in range(2))
    for frame in clip.frames[1:]:
        assert parted.update([cut(frame, each) for each in parted.windows()]) == whole.update(frame)


@pytest.mark.parametrize("name", ["fssl-ct", "sparse-pf"])
def test_a_shrunk_window_is_small_and_keeps_the_target(large, name):
    frames, truth = large
    tracker = started(frames[0], truth[:1], name)
    for frame, box in zip(frames[1:], truth[1:], strict=True):
        assert sum(each.pixels for each in tracker.windows()) < 150**2
        (target,) = tracker.update(shrunk(frame, tracker.windows()))
        assert overlaps(target.box, box) > 0.85


def test_the_two_axes_shrink_by_the_targets_own_sides(large):
    (window,) = started(large[0][0], [(300, 250, 240, 30)]).windows()
    assert window.columns < window.width / 6
    assert window.rows == window.height


def test_a_small_targets_surroundings_are_coarser_than_itself():
    scene = SyntheticClip(8, (1920, 1200), target_width=30, occluder=False)
    tracker = started(scene[0], scene.truth[:1])
    wide, close = tracker.windows()
    assert wide.window.covers(close.window)
    assert (wide.columns < 0.6 * wide.width, close.columns) == (True, close.width)
    for index in range(1, 8):
        (target,) = tracker.update(shrunk(scene[index], tracker.windows()))
    assert overlaps(target.box, scene.truth[7]) > 0.85


def test_a_lost_target_is_found_again_in_a_shrunk_frame():
    scene = SyntheticClip(1, (960, 540), target_width=70, occluder=False)
    first, (x, y, width, height) = scene[0], scene.truth[0]
    tracker = started(first, scene.truth)
    empty = first.copy()
    empty[:, 250:700] = first[:, 249::-1].repeat(2, axis=1)[:, :450]
    for _ in range(12):
        (target,) = tracker.update(shrunk(empty, tracker.windows()))
    assert target.status == "lost"
    assert tracker.windows()[0].pixels < 960 * 540 / 8
    moved = np.roll(first, 330, axis=1)
    for _ in range(30):
        (target,) = tracker.update(shrunk(moved, tracker.windows()))
    assert target.status == "tracking"
    assert overlaps(target.box, (x + 330, y, width, height)) > 0.7


def lost_in(scene, **options):
    """A tracker whose target has vanished."""
    tracker = MultiTracker()
    tracker.update(scene[0], set={"0": scene.truth[0]}, **options)
    for _ in range(12):
        (target,) = tracker.update(np.full_like(scene[0], 90))
    assert (target.status, tracker.window()) == ("lost", (0, 0, *tracker.scene.size))
    return tracker


@pytest.mark.parametrize("late", [0, 1, 3, 15])
@pytest.mark.parametrize("shift", [(700, 300), (-600, -350)])
@pytest.mark.parametrize(("width", "detections"), [(18, None), (40, None), (40, Detections())])
def test_a_lost_target_is_found_in_tiles_however_late_they_come(width, detections, shift, late):
    scene = SyntheticClip(1, (1920, 1080), target_width=width, occluder=False)
    tracker, moved = lost_in(scene, detections=detections), np.roll(scene[0], shift, axis=(1, 0))
    asked = deque(maxlen=late + 1)
    for _ in range(200):
        asked.append(tracker.windows())
        assert sum(each.pixels for each in asked[-1][-2:]) < 350**2
        (target,) = tracker.update(shrunk(moved, asked[0]))
        if target.status != "lost":
            break
    assert overlaps(target.box, np.add(scene.truth[0], (*shift, 0, 0))) > 0.6


def test_a_candidate_waits_for_the_parts_that_have_it():
    scene = SyntheticClip(1, (1920, 1080), target_width=40, occluder=False)
    tracker, empty = lost_in(scene), np.full_like(scene[0], 90)
    early, own = tracker.windows(), tracker.scene.tracks["0"].tracker
    candidate = own.model.arrays["lead"].values
    candidate[:] = promising = 0.98, 0.02, 0.02, 0.04, 0.6
    tracker.update(shrunk(empty, early))
    assert candidate == pytest.approx(promising)
    tracker.update(shrunk(empty, tracker.windows()))
    assert candidate[-1] < 0.1


def test_a_lost_target_takes_no_stray_part_and_no_tile_for_exact_results():
    scene = SyntheticClip(1, (1920, 1080), target_width=40, occluder=False)
    tracker = lost_in(scene)
    tile, focus = tracker.windows()
    for parts, exact in [
        (shrunk(scene[0], [focus]), False),
        ([cut(scene[0], tile, (tile.columns // 3, tile.rows))], False),
        ([cut(scene[0], tile), cut(scene[0], focus)], True),
    ]:
        with pytest.raises(WindowError):
            tracker.update(parts, exact=exact)


def test_late_detections_are_carried_over_shrunk_frames(large):
    frames, truth = large
    tracker = MultiTracker()
    tracker.update(frames[0], detections=Detections())
    for frame in frames[1:10]:
        tracker.update(shrunk(frame, tracker.windows()))
    (target,) = tracker.update(frames[10], detections=Detections([truth[1]], seq=1))
    assert overlaps(target.box, truth[10]) > 0.75 > overlaps(truth[1], truth[10])
    picture, own = tracker.windows()
    with pytest.raises(WindowError, match=r"\(0, 0, 960, 540\)"):
        tracker.update(shrunk(frames[11], [own]))
    (target,) = tracker.update(shrunk(frames[11], [picture, own]))
    assert overlaps(target.box, truth[11]) > 0.75


def test_only_a_shrunk_part_may_lack_the_rim_of_its_window(large):
    frames, truth = large
    tracker = started(frames[0], truth[:1])
    (window,) = tracker.windows()
    short = window._replace(width=window.width - 20)
    with pytest.raises(WindowError):
        tracker.update([cut(frames[1], short)])
    assert overlaps(tracker.update(shrunk(frames[1], [short]))[0].box, truth[1]) > 0.85


def test_a_papers_method_takes_no_shrunk_part(large):
    frames, truth = large
    tracker = started(frames[0], truth[:1], preset="paper")
    (window,) = tracker.windows()
    with pytest.raises(WindowError):
        tracker.update([cut(frames[1], window, (window.width - 1, window.height))])


@pytest.mark.parametrize(
    ("spoil", "error", "cause"),
    [
        (lambda window, pixels: [], FrameError, "not list"),
        (lambda window, pixels: [Part(window, pixels), pixels], FrameError, "part 1 must be"),
        (lambda window, pixels: [Part((0.5, 0, 9, 9), pixels)], FrameError, "whole numbers"),
        (lambda window, pixels: [Part(window, pixels / 2)], FrameError, "uint8"),
        (lambda window, pixels: [Part(window._replace(x=900), pixels)], FrameError, "not fit"),
        (lambda window, pixels: [Part(window._replace(width=0), pixels)], FrameError, "enlarged"),
        (lambda window, pixels: [Part(window._replace(x=0), pixels)], WindowError, "not cover"),
        (lambda window, pixels: [Part(window, pixels[::3])], WindowError, "pixels or more"),
    ],
)
def test_bad_parts_are_refused_and_change_nothing(large, spoil, error, cause):
    frames, truth = large
    tracker = started(frames[0], truth[:1])
    before, (part,) = tracker.snapshot(), shrunk(frames[1], tracker.windows())
    with pytest.raises(error, match=cause):
        tracker.update(spoil(*part))
    assert tracker.snapshot() == before


def test_parts_can_neither_start_a_scene_nor_place_a_box(large):
    frames, truth = large
    parts = [cut(frames[0], (0, 0, 960, 540))]
    with pytest.raises(NotStartedError):
        MultiTracker().update(parts)
    with pytest.raises(WindowError, match="must be whole"):
        started(frames[0], truth[:1]).update(parts, set={"new": truth[0]})


@settings(max_examples=40)
@given(st.data())
def test_any_parts_are_refused_or_read_within_their_pixels(data):
    frame = SyntheticClip(1, (160, 120), target_width=50)[0]
    tracker = started(frame, [(40, 30, 50, 60)])
    for _ in range(data.draw(st.integers(0, 9))):
        tracker.update(np.zeros_like(frame))  # so that it is hidden, and then lost
    parts = []
    for _ in range(data.draw(st.integers(1, 3))):
        x, y = data.draw(st.integers(0, 159)), data.draw(st.integers(0, 119))
        width, height = 160 - x - data.draw(st.integers(0, 159 - x)), 120 - y
        size = [side + 1 - data.draw(st.integers(1, side)) for side in (width, height)]
        parts.append(cut(frame, (x, y, width, height), size))
    own = tracker.scene.tracks["0"].tracker
    with suppress(WindowError):
        views = views_of(select_parts(own, 1, parts, exact=False), own.window())
        assert all(each.pixels.size for each in views)
        assert np.isfinite(tracker.update(parts)[0].box).all()
