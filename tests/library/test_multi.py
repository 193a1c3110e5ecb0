import itertools
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keepsight
from keepsight import Box, Detections, MultiTracker
from keepsight.association.assignment import assign, neighbours, overlaps
from keepsight.association.history import PICTURE_BYTES
from keepsight.errors import (
    BoxError,
    DetectionsError,
    SnapshotError,
    TooManyTargetsError,
    UnknownTargetError,
    WindowError,
)
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight.evaluation.identities import box_overlaps
from keepsight.pose import Pose
from tests.support import crowds

CONFIGS = list(itertools.product(["fssl-ct", "sparse-pf"], ["robust", "paper"]))
CROWD = Crowd()
LEFT = Walker(0, Box(40, 90, 30, 60), (2, 0))
RIGHT = Walker(1, Box(160, 88, 32, 64), (-2, 0))  # hides LEFT at frame 30
LOW = Walker(2, Box(20, 170, 30, 60), (3, 0))


def iou(one, other):
    return box_overlaps([one], [other]).item()


def frame_at(number, *walkers):
    return CROWD.draw(walkers, number)[0]


def seen(number, *walkers, **fields):
    return Detections([walker.box_at(number) for walker in walkers], **fields)


def learned(tracker, name):
    arrays = tracker.scene.tracks[name].tracker.model.arrays
    return {key: arrays[key].values.copy() for key in ("target_templates", "histograms", "weights")}


@pytest.mark.parametrize(("name", "preset"), CONFIGS)
def test_one_target_gets_exactly_the_single_trackers_results(clip, name, preset):
    single, multi = keepsight.create(name, preset=preset), MultiTracker(name, preset=preset)
    single.init(clip.frames[0], clip.box)
    multi.update(clip.frames[0], set={"a": clip.box})
    for frame in clip.frames[1:]:
        assert multi.update(frame) == [("a", *single.update(frame), None)]
    assert iou(single.result.box, clip.truth[-1]) > 0.5 > iou(clip.box, clip.truth[-1])


@pytest.mark.parametrize(("name", "preset"), CONFIGS)
def test_two_that_cross_are_never_both_tracking_one_object(name, preset):
    tracker = MultiTracker(name, preset=preset)
    tracker.update(frame_at(0, LEFT, RIGHT), set={"back": LEFT.box, "front": RIGHT.box})
    for number in range(1, 60):
        back, front = tracker.update(frame_at(number, LEFT, RIGHT))
        assert not (back.status == front.status == "tracking" and iou(back.box, front.box) > 0.5)
    if preset == "robust":
        assert iou(back.box, LEFT.box_at(59)) > 0.5
        assert iou(front.box, RIGHT.box_at(59)) > 0.5


def test_the_hidden_one_is_occluded_and_learns_nothing():
    tracker = MultiTracker()
    tracker.update(frame_at(0, LEFT, RIGHT), set={"back": LEFT.box, "front": RIGHT.box})
    for number in range(1, 29):
        tracker.update(frame_at(number, LEFT, RIGHT))
    before = learned(tracker, "back")
    for number in range(29, 32):
        back, front = tracker.update(frame_at(number, LEFT, RIGHT))
    assert (back.status, front.status) == ("occluded", "tracking")
    np.testing.assert_equal(learned(tracker, "back"), before)


def test_a_lost_target_is_not_found_on_its_twin():
    twin, tracker = LEFT._replace(box=Box(100, 90, 30, 60)), MultiTracker()
    tracker.update(frame_at(0, LEFT, twin), set={"gone": LEFT.box, "twin": twin.box})
    for number in range(1, 50):
        frame = frame_at(number, twin)
        frame[:, :95] = 128
        gone, kept = tracker.update(frame)
    assert (gone.status, kept.status) == ("lost", "tracking")


@pytest.mark.parametrize("inner", [(46, 92, 18, 20), (40, 90, 30, 42), LEFT.box])
def test_a_box_inside_another_is_no_conflict(inner):
    tracker = MultiTracker()
    tracker.update(frame_at(0, LEFT), set={"body": LEFT.box, "part": inner})
    for number in range(1, 20):
        assert [each.status for each in tracker.update(frame_at(number, LEFT))] == ["tracking"] * 2
    assert iou(tracker.targets[0].box, LEFT.box_at(19)) > 0.5


@pytest.mark.parametrize(("name", "preset"), CONFIGS)
def test_detections_start_targets_and_keep_their_ids(name, preset):
    tracker = MultiTracker(name, preset=preset)
    for number in range(31):
        detections = None if number % 5 else seen(number, LEFT, LOW, labels=["=cat", 7])
        targets = tracker.update(frame_at(number, LEFT, LOW), detections=detections)
    assert [(each.id, each.label) for each in targets] == [("0", "=cat"), ("1", "7")]
    assert iou(targets[1].box, LOW.box_at(30)) > 0.7


def test_a_detection_corrects_a_box_and_keeps_what_was_learned():
    tracker, frame = MultiTracker(), frame_at(0, LEFT)
    tracker.update(frame, set={"mine": (40, 90, 30, 28)})
    first = learned(tracker, "mine")["target_templates"][2]
    (target,) = tracker.update(frame, detections=seen(0, LEFT))
    assert (target.id, target.box) == ("mine", pytest.approx(LEFT.box))
    np.testing.assert_equal(learned(tracker, "mine")["target_templates"][2], first)


def test_weak_and_repeated_detections_start_nothing():
    detections = seen(0, LEFT, LEFT, LOW, scores=[0.9, 0.8, 0.2])
    targets = MultiTracker().update(frame_at(0, LEFT, LOW), detections=detections)
    assert [each.box for each in targets] == [LEFT.box]


def test_a_detection_brings_a_lost_target_back_under_its_id():
    tracker = MultiTracker(recover=False)
    for number in range(40):
        visible = [LEFT] if number < 12 else []
        (lost,) = tracker.update(frame_at(number, *visible), detections=seen(number, *visible))
    (found,) = tracker.update(frame_at(40, LEFT), detections=seen(40, LEFT))
    assert (lost.status, found.id, found.status) == ("lost", "0", "tracking")


def test_an_unconfirmed_target_ends_but_the_callers_does_not():
    tracker, frame = MultiTracker(keep_lost=3), frame_at(0, LEFT, LOW)
    tracker.update(frame, set={"4": LEFT.box}, detections=seen(0, LOW))
    removed = []
    for _ in range(10):
        targets = tracker.update(frame, detections=Detections())
        removed += tracker.removed
    assert ([(each.id, each.status) for each in targets], removed) == ([("4", "tracking")], ["5"])
    for _ in range(8):
        targets = tracker.update(frame, set={"5": None}, detections=seen(0, LOW))
    assert [each.id for each in targets] == ["4", "6"]


def test_those_that_leave_end_and_no_id_is_used_again():
    tracker, ended = MultiTracker(), []
    for number, (frame, truth) in zip(range(400), CROWD.passers_by(), strict=False):
        targets = tracker.update(
            frame, detections=None if number % 5 else Detections(truth.values())
        )
        ended += tracker.removed
        assert not {each.id for each in targets} & set(ended)
        assert len(targets) <= len(truth) + 2
    assert len(set(ended)) == len(ended) >= 5


@pytest.mark.parametrize("lateness", [6, 30])
def test_late_detections_start_and_correct_targets_where_they_are_now(lateness):
    tracker = MultiTracker()
    for number in range(lateness + 21):
        then = number - lateness
        late = seen(then, LOW, seq=then) if then >= 0 and then % 10 == 0 else None
        targets = tracker.update(frame_at(number, LOW), detections=late)
        if then >= 0:
            assert [each.id for each in targets] == ["0"]
            assert iou(targets[0].box, LOW.box_at(number)) > 0.6


def test_a_late_detection_is_scaled_if_the_frames_have_changed_size():
    tracker, frame = MultiTracker(), frame_at(0, LEFT)
    tracker.update(frame)
    (target,) = tracker.update(cv2.resize(frame, (640, 480)), detections=seen(0, LEFT, seq=0))
    assert target.box == pytest.approx([2 * side for side in LEFT.box])


def test_the_memory_for_late_detections_is_bounded():
    tracker, frame = MultiTracker(), np.zeros((1080, 1920, 3), np.uint8)
    for _ in range(50):
        tracker.update(frame)
    assert 30 * PICTURE_BYTES / 2 < len(tracker.snapshot()) < 31 * PICTURE_BYTES + 5000


@pytest.mark.parametrize(("name", "preset"), CONFIGS)
def test_a_restored_tracker_goes_on_exactly(name, preset):
    def step(tracker, number):
        then = number - 4
        late = seen(then, LEFT, RIGHT, seq=then) if then >= 0 and then % 6 == 0 else None
        return tracker.update(frame_at(number, LEFT, RIGHT), detections=late), tracker.removed

    original = MultiTracker(name, preset=preset, seed=3, keep_lost=20)
    restored = MultiTracker.restore(original.snapshot())
    for number in range(45):
        assert step(restored, number) == step(original, number)
        if number % 7 == 0:
            restored = MultiTracker.restore(restored.snapshot())
    assert restored.snapshot() == original.snapshot()


def test_a_version_2_snapshot_goes_on_with_its_ids_labels_and_past_frames():
    """The fixture has had frames 0 to 6 and their detections. Never remake it."""
    stored = Path(__file__).with_name("fixtures") / "detections-v2.snapshot"
    tracker = MultiTracker.restore(stored.read_bytes())
    tracker.update(crowds.FRAMES[7], detections=Detections(crowds.TRUTH[6].values(), seq=6))
    for number in range(8, 30):
        targets = tracker.update(crowds.FRAMES[number], detections=crowds.detected(number))
    assert [(each.id, each.label) for each in targets] == [("0", "<b>"), ("1", "=1+1")]
    assert iou(targets[1].box, crowds.TRUTH[29][1]) > 0.7


def test_numbering_starts_at_first_id():
    tracker = MultiTracker(first_id=41)
    targets = tracker.update(frame_at(0, LEFT, LOW), detections=seen(0, LEFT, LOW))
    assert [each.id for each in targets] == ["41", "42"]


def test_a_damaged_snapshot_is_refused():
    tracker = MultiTracker()
    tracker.update(frame_at(0, LEFT), detections=seen(0, LEFT))
    with pytest.raises(SnapshotError):
        MultiTracker.restore(tracker.snapshot()[:-1])


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (DetectionsError, {"detections": Detections(seq=99)}),
        (DetectionsError, {"detections": Detections(seq=0), "seq": 31}),
        (DetectionsError, {"detections": Detections([(0.1, 0.2, 0.3, 0.4)])}),
        (DetectionsError, {"detections": [LEFT.box]}),
        (WindowError, {"set": {"new": LEFT.box}, "origin": (0, 0)}),
        (BoxError, {"set": {"0": None, "new": (900, 0, 5, 5)}}),
        (UnknownTargetError, {"set": {"nobody": None}}),
        (TooManyTargetsError, {"set": dict.fromkeys("abc", LEFT.box)}),
    ],
)
def test_a_refused_update_changes_nothing(error, arguments):
    tracker = MultiTracker(max_targets=2)
    tracker.update(frame_at(0, LEFT), detections=seen(0, LEFT))
    before = tracker.snapshot()
    with pytest.raises(error):
        tracker.update(frame_at(1, LEFT), **arguments)
    assert tracker.snapshot() == before


@pytest.mark.parametrize(
    "arguments",
    [
        ([(1, 2, 3)],),
        ([1, 2, 3, 4],),
        ([(1, 2, -3, 4)],),
        ([(1, 2, np.nan, 4)],),
        ([LEFT.box], [0.5, 0.5]),
        ([LEFT.box], ["high"]),
        ([LEFT.box], None, "a"),
        ([LEFT.box], None, ["a" * 65]),
        ([LEFT.box] * 1000, None, ["猫" * 17] * 1000),
        ([LEFT.box], None, None, -1),
        (itertools.repeat(LEFT.box),),
    ],
)
def test_bad_detections_are_refused(arguments):
    with pytest.raises(DetectionsError):
        Detections(*arguments)


def test_a_detectors_arrays_are_taken_as_they_come():
    arrays = Detections(np.float32([[1, 2, 3, 4]]), np.float32([0.5]), np.float32([2]))
    assert arrays == Detections([(1, 2, 3, 4)], [0.5], ["2"])
    assert Detections([LEFT.box], labels=[np.array(2)]).labels == ("2",)  # as a tensor's are


def test_a_flood_stops_at_the_limit_and_leaves_room_for_the_caller():
    boxes = [(x, y, 7, 7) for x in range(0, 320, 8) for y in range(0, 200, 8)]
    tracker, frame = MultiTracker(max_targets=3), frame_at(0, LEFT)
    targets = tracker.update(frame, detections=Detections(boxes, range(1000)))
    assert [each.box for each in targets] == boxes[:-4:-1]
    assert len(tracker.update(frame, set={"mine": LEFT.box})) == 3


SIDES = st.floats(0, 500) | st.sampled_from([0, 1, 1.5, 1e300])
BOXES = st.lists(st.tuples(st.floats(-50, 350), st.floats(-50, 250), SIDES, SIDES), max_size=3)


@given(st.lists(st.tuples(BOXES, st.integers(0, 2), st.booleans()), max_size=4))
def test_any_boxes_leave_a_tracker_that_can_be_stored(runs):
    tracker = MultiTracker()
    for number, (boxes, lateness, halved) in enumerate(runs):
        frame = frame_at(number, LEFT, LOW)[:: 1 + halved, :: 1 + halved]
        scores, labels = [0.9, 0.1, 0.6, 0.9][: len(boxes) + 1], ["a"] * (len(boxes) + 1)
        run = Detections([*boxes, LOW.box], scores, labels, seq=max(number - lateness, 0))
        tracker.update(frame, detections=run)
    assert MultiTracker.restore(tracker.snapshot()).targets == tracker.targets


@given(st.integers(0, 5), st.integers(0, 5), st.integers(0, 999))
def test_the_assignment_is_the_best_of_all(rows, columns, seed):
    gains = np.random.default_rng(seed).integers(-3, 6, (rows, columns)).astype(float)
    square = np.pad(gains.clip(0), ((0, 5 - rows), (0, 5 - columns)))
    best = max(square[range(5), order].sum() for order in itertools.permutations(range(5)))
    pairs = assign(gains)
    assert sum(gains[pair] for pair in pairs) == best
    assert len(dict(pairs)) == len(set(dict(pairs).values())) == len(pairs)


def test_a_box_set_on_an_older_targets_object_takes_it():
    tracker = MultiTracker()
    tracker.update(frame_at(0, LEFT), set={"old": LEFT.box})
    targets = tracker.update(frame_at(1, LEFT), set={"new": LEFT.box_at(1)})
    assert [each.status for each in targets] == ["occluded", "tracking"]


def test_a_detector_on_every_frame_may_miss_a_target_for_a_moment():
    tracker, statuses = MultiTracker(), []
    for number in range(20):
        detections = seen(number, LEFT) if number < 3 else Detections()
        statuses.append(tracker.update(frame_at(number, LEFT), detections=detections)[0].status)
    assert (set(statuses[:12]), statuses[-1]) == ({"tracking"}, "occluded")


@given(st.integers(0, 12), st.integers(0, 999))
def test_neighbours_are_the_boxes_that_overlap(count, seed):
    poses = [Pose(*each, 0) for each in np.random.default_rng(seed).uniform(1, 50, (count, 4))]
    larger = [pose.enlarged(1.3, 1.3) for pose in poses]
    expected = np.argwhere(np.triu(overlaps(larger, larger), 1)).tolist()
    assert sorted(map(sorted, neighbours(poses, 1.3))) == expected


def test_a_box_set_beside_an_older_one_on_its_object_casts_doubt_on_that():
    tracker, frame = MultiTracker(), frame_at(0, LEFT)
    tracker.update(frame, set={"old": (40, 75, 30, 60)})
    targets = tracker.update(frame, set={"new": (40, 100, 30, 60)})
    assert [each.status for each in targets] == ["occluded", "tracking"]


@pytest.mark.parametrize(("detected", "status"), [(False, "occluded"), (True, "tracking")])
def test_one_that_is_half_hidden_is_followed_in_doubt_unless_it_is_detected(detected, status):
    front, tracker = RIGHT._replace(box=Box(160, 112, 32, 64)), MultiTracker()
    tracker.update(frame_at(0, LEFT, front), set={"back": LEFT.box, "front": front.box})
    for number in range(1, 31):
        detections = seen(number, LEFT, front) if detected and number == 28 else None
        targets = tracker.update(frame_at(number, LEFT, front), detections=detections)
    assert [each.status for each in targets] == [status, "tracking"]
    assert iou(targets[0].box, LEFT.box_at(30)) > 0.7


@pytest.mark.parametrize("name", ["fssl-ct", "sparse-pf"])
def test_one_that_vanishes_is_not_tracked_on_the_background(name):
    tracker = MultiTracker(name)
    tracker.update(frame_at(0, LEFT, LOW), set={"gone": LEFT.box, "kept": LOW.box})
    for number in range(1, 12):
        tracker.update(frame_at(number, LEFT, LOW))
    for number in range(12, 40):
        gone, kept = tracker.update(frame_at(number, LOW))
        assert gone.status != kept.status == "tracking"
