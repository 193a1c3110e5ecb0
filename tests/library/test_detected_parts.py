"""A frame that has detections may come as parts."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from keepsight import Box, Detections, MultiTracker, Part, Size
from keepsight.errors import WindowError
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight.evaluation.identities import box_overlaps
from keepsight.windows.detected import detection_windows

SIZE = Size(960, 540)
WALKERS = [
    Walker(0, Box(100, 100, 60, 140), (4, 0)),
    Walker(1, Box(700, 300, 60, 140), (-4, 0), start=8),
]
FRAMES, TRUTH = zip(*(Crowd(SIZE).draw(WALKERS, number) for number in range(24)), strict=True)


def cut(frame, windows):
    return [
        Part((x, y, w, h), cv2.resize(frame[y : y + h, x : x + w], (columns, rows)))
        for x, y, w, h, columns, rows, _, _ in windows
    ]


def opened(**params):
    tracker = MultiTracker(**params)
    tracker.update(FRAMES[0], detections=Detections(TRUTH[0].values()))
    return tracker


@pytest.mark.parametrize("lateness", [0, 3])
def test_shrunk_parts_start_and_correct_targets(lateness):
    tracker = opened()
    for seq in range(1, 24):
        then, windows, run = seq - lateness, tracker.windows(), None
        if then > 0 and then % 5 == 0:
            run = Detections(TRUTH[then].values(), seq=then)
            windows += detection_windows(run, SIZE, seq)
        assert sum(each.pixels for each in windows) < SIZE.width * SIZE.height / 2
        targets = tracker.update(cut(FRAMES[seq], windows), detections=run)
    assert [each.id for each in targets] == ["0", "1"]
    ious = box_overlaps([each.box for each in targets], list(TRUTH[23].values()))
    assert ious.diagonal().min() > 0.8


@pytest.mark.parametrize(("seq", "most"), [(None, 5000), (0, 76_800)])
def test_the_overview_is_tiny_unless_detections_come_late(seq, most):
    tracker = opened()
    tracker.update(FRAMES[1], detections=Detections(TRUTH[1].values(), seq=seq))
    assert most / 2 < tracker.windows()[0].pixels <= most


@pytest.mark.parametrize("exact", [False, True])
def test_parts_that_do_not_show_a_detection_are_refused_and_change_nothing(exact):
    tracker, run = opened(), Detections(TRUTH[10].values())
    tracker.update(FRAMES[1], detections=Detections(TRUTH[1].values()))
    windows = tracker.windows() + detection_windows(run, SIZE, 2) * exact
    before = tracker.snapshot()
    with pytest.raises(WindowError):
        tracker.update(cut(FRAMES[2], windows), detections=run, exact=exact)
    assert tracker.snapshot() == before


def test_an_unshrunk_part_of_everything_gives_the_whole_frames_results():
    whole, parted = opened(), opened()
    for seq in range(1, 12):
        run = None if seq % 5 else Detections(TRUTH[seq].values())
        whole.update(FRAMES[seq], detections=run)
        parted.update([Part.whole(FRAMES[seq])], detections=run, exact=True)
    assert parted.snapshot() == whole.snapshot()


def test_the_windows_follow_a_camera_that_pans():
    tracker = opened()
    for seq in range(1, 12):
        frame = np.roll(FRAMES[seq], 45 * seq, axis=1)
        (target,) = tracker.update(cut(frame, tracker.windows()) if seq > 1 else frame)
    assert target.box == pytest.approx(np.add(TRUTH[11][0], (495, 0, 0, 0)), abs=8)


def test_a_snapshot_holds_the_cameras_motion():
    original = opened()
    for seq in range(1, 12):
        restored = MultiTracker.restore(original.snapshot())
        assert restored.windows() == original.windows()
        frame = np.roll(FRAMES[seq], 45 * seq, axis=1)
        assert restored.update(frame) == original.update(frame)
    assert original.windows()[1].dx == pytest.approx(49, abs=3)


def test_planning_them_does_not_load_numba():
    code = "import sys, keepsight.windows.detected; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
