"""One id for each object, from a detector that errs and a camera that moves."""

import numpy as np
import pytest

from keepsight import Box, Detections, MultiTracker
from keepsight.association import exclusion
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight.evaluation.identities import box_overlaps

CROWD = Crowd()
CAR = Walker(0, Box(40, 40, 50, 36), (2, 0))
VAN = Walker(1, Box(220, 160, 50, 40), (-2, 0))
NAMES = ["fssl-ct", "sparse-pf"]


def step(tracker, number, walkers, boxes=None, **fields):
    """A frame, with detections of `boxes` if they are given."""
    detections = None if boxes is None else Detections(boxes, **fields)
    return tracker.update(CROWD.draw(walkers, number)[0], detections=detections)


def boxes_at(number, walkers):
    return [walker.box_at(number) for walker in walkers]


def ids_on(targets, boxes):
    """The id that is tracking each box, or None."""
    tracking = [each for each in targets if each.status == "tracking"]
    ious = box_overlaps(boxes, [each.box for each in tracking])
    return [tracking[row.argmax()].id if row.max(initial=0) > 0.5 else None for row in ious]


def with_a_doubtful_van(runs=1):
    """A tracker that is used to scores of 0.9, after so many runs that gave a van 0.6."""
    tracker = MultiTracker()
    for number in range(8 + runs):
        walkers = [CAR, VAN][: 1 + (number >= 8)]
        step(tracker, number, walkers, boxes_at(number, walkers), scores=[0.9, 0.6][: len(walkers)])
    return tracker


def ids_despite_errors(period, rescore):
    """The ids in each frame, from a detector that misses, and adds a part and a false box."""
    walkers = [CAR, VAN, Walker(2, Box(30, 100, 24, 50), (3, 0), start=30)]
    tracker, rng, ids = MultiTracker(), np.random.default_rng(0), []
    for number in range(76):
        frame, truth = CROWD.draw(walkers, number)
        boxes = [box + rng.normal(0, 1.5, 4) for box in truth.values() if rng.random() > 0.1]
        scores = list(rng.uniform(0.9, 1, len(boxes)))
        if number > 0:
            x, y, width, height = truth[0]
            boxes += [(x + 2, y + 2, width / 2, height / 2), (*rng.uniform(0, 200, 2), 20, 30)]
            scores += list(rng.uniform(0.5, 0.9, 2))
        run = None if number % period else Detections(boxes, rescore(scores))
        ids.append({each.id for each in tracker.update(frame, detections=run)})
    assert None not in ids_on(tracker.targets, list(truth.values()))
    return ids


@pytest.mark.parametrize("period", [1, 5])
@pytest.mark.parametrize("rescore", [list, lambda scores: 40 * np.square(scores)])
def test_an_erring_detector_gives_one_id_each_on_any_scale(period, rescore):
    assert set().union(*ids_despite_errors(period, rescore)) == {"0", "1", "2"}


def test_with_no_scores_false_alarms_get_no_ids_once_some_have_been_seen():
    ids = ids_despite_errors(1, lambda _: None)
    assert len(set().union(*ids[10:]) - set().union(*ids[:10])) == 1  # the third walker


def test_a_doubtful_detection_gets_an_id_only_once_it_is_confirmed():
    assert [each.id for each in with_a_doubtful_van().targets] == ["0"]
    assert ids_on(with_a_doubtful_van(12).targets, boxes_at(19, [CAR, VAN])) == ["0", "1"]


def test_a_candidate_that_is_not_confirmed_leaves_no_trace():
    tracker = with_a_doubtful_van()
    for number in (9, 10):
        step(tracker, number, [CAR, VAN], [CAR.box_at(number)], scores=[0.9])
        assert (len(tracker.targets), tracker.removed) == (1, [])
    assert not tracker.scene.candidates
    targets = step(tracker, 11, [CAR, VAN], boxes_at(11, [CAR, VAN]), scores=[0.9, 0.95])
    assert [(each.id, each.status) for each in targets] == [("0", "tracking"), ("1", "tracking")]


def test_a_candidate_goes_on_exactly_after_a_snapshot():
    original = with_a_doubtful_van()
    restored = MultiTracker.restore(original.snapshot())
    assert len(restored.scene.candidates) == 1
    for number in range(9, 20):
        arguments = number, [CAR, VAN], boxes_at(number, [CAR, VAN])
        targets = step(original, *arguments, scores=[0.9, 0.6])
        assert step(restored, *arguments, scores=[0.9, 0.6]) == targets
    assert (len(targets), restored.snapshot()) == (2, original.snapshot())


def test_a_box_that_is_set_replaces_the_candidate_on_its_object():
    tracker = with_a_doubtful_van()
    tracker.amend(CROWD.draw([CAR, VAN], 8)[0], set={"mine": VAN.box_at(8)})
    assert (list(tracker.scene.tracks), tracker.scene.candidates) == (["0", "mine"], [])


def test_a_box_that_is_set_takes_the_label_of_a_weak_detection():
    tracker, frame = MultiTracker(), CROWD.draw([CAR], 0)[0]
    tracker.update(frame, detections=Detections([CAR.box], [0.2], ["car"]))
    (target,) = MultiTracker.restore(tracker.snapshot()).amend(frame, set={"mine": CAR.box})
    assert target.label == "car"


def test_weak_detections_keep_a_target_going():
    tracker = MultiTracker()
    for number in range(30):
        scores = [0.1 if number else 0.9]
        (target,) = step(tracker, number, [CAR], [CAR.box_at(number)], scores=scores)
        assert target.status == "tracking"


@pytest.mark.parametrize(
    "labels_at",
    [
        lambda number: ["car" if number % 7 else "truck"],
        lambda number: ["car", "truck"] if number % 7 else ["truck", "car"],
        lambda number: ["truck", "car"][number % 3 == 1 :],
    ],
)
def test_an_object_with_two_labels_has_one_id_and_the_commoner(labels_at):
    tracker = MultiTracker()
    for number in range(43):
        labels = labels_at(number)
        (target,) = step(tracker, number, [CAR], [CAR.box_at(number)] * len(labels), labels=labels)
    assert (target.id, target.label) == ("0", "car")


@pytest.mark.parametrize("period", [1, 5])
def test_a_rider_and_a_bicycle_stay_two(period):
    walkers = [Walker(0, Box(40, 100, 44, 56), (3, 0)), Walker(1, Box(44, 88, 36, 60), (3, 0))]
    assert box_overlaps([walkers[0].box], [walkers[1].box]) > 0.5
    tracker = MultiTracker()
    for number in range(30):
        boxes = None if number % period else boxes_at(number, walkers)
        targets = step(tracker, number, walkers, boxes, labels=["bicycle", "rider"])
        assert [(each.label, each.status) for each in targets] == [
            ("bicycle", "tracking"),
            ("rider", "tracking"),
        ]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("offset_at", "stride", "period"),
    [
        *[(lambda number: 60 * (number >= 6), 1, period) for period in (1, 5)],
        *[(lambda number: 40 * max(number - 5, 0), 1, period) for period in (1, 5)],
        (lambda _: 0, 7, 1),
    ],
    ids=["jump", "jump, sparse", "pan", "pan, sparse", "every seventh frame"],
)
def test_look_alikes_keep_their_ids_when_the_view_moves(name, period, offset_at, stride):
    world, tracker = Crowd((1100, 480)), MultiTracker(name)
    walkers = [Walker(0, Box(330 + 60 * n, 200, 26, 70), (-2.5, 0)) for n in range(4)]
    for number in range(12):
        left = offset_at(number)
        frame = world.draw(walkers, number * stride)[0][:, left : left + 640]
        boxes = [box._replace(x=box.x - left) for box in boxes_at(number * stride, walkers)]
        targets = tracker.update(frame, detections=None if number % period else Detections(boxes))
        assert ids_on(targets, boxes) == list("0123")


def test_one_that_a_pan_takes_out_of_the_picture_and_back_keeps_its_id():
    world, tracker, still = Crowd((1100, 480)), MultiTracker(), CAR._replace(velocity=(0, 0))
    frame = world.draw([still], 0)[0]
    for left in [0, 0, 0, 40, 80, 120, 160, 200, 160, 120, 80, 40, 0]:
        boxes = [still.box._replace(x=still.box.x - left)] if left <= still.box.x else []
        targets = tracker.update(frame[:, left : left + 640], detections=Detections(boxes))
    assert ids_on(targets, boxes) == ["0"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("start", [30, 36, 45])
def test_a_car_that_enters_does_not_take_the_id_of_its_twin_that_left(name, start):
    cars = [
        Walker(0, Box(150, 100, 50, 30), (5, 0)),
        Walker(0, Box(-40, 100, 50, 30), (5, 0), start),
    ]
    tracker = MultiTracker(name)
    for number in range(71):
        inside = [car for car in cars if number >= car.start and -20 < car.box_at(number).x < 295]
        targets = step(tracker, number, cars, None if number % 10 else boxes_at(number, inside))
        assert number < 40 or ids_on(targets, [cars[1].box_at(number)]) != ["0"]
    assert ids_on(targets, [cars[1].box_at(70)]) == ["1"]


@pytest.mark.parametrize("period", [1, 5])
def test_one_that_is_missed_while_it_is_covered_keeps_its_id(period):
    walkers = [Walker(0, Box(60, 100, 24, 50), (2, 0)), Walker(1, Box(110, 80, 90, 90), (0, 0))]
    tracker = MultiTracker()
    for number in range(86):
        covered = 98 < walkers[0].box_at(number).x < 188
        boxes = None if number % period else boxes_at(number, walkers[covered:])
        targets = step(tracker, number, walkers, boxes)
    assert ids_on(targets, boxes_at(85, walkers)) == ["0", "1"]


def test_a_target_that_is_plainly_detected_on_every_frame_is_not_searched_for(monkeypatch):
    tracker, searches, begin = MultiTracker(), [], exclusion.begin_update
    monkeypatch.setattr(exclusion, "begin_update", lambda *a: searches.append(a) or begin(*a))
    for number in range(30):
        step(tracker, number, [CAR], [CAR.box_at(number)])
    assert len(searches) == 2
    for number in range(30, 45):
        targets = step(tracker, number, [CAR])
    assert ids_on(targets, [CAR.box_at(44)]) == ["0"]


def test_an_inherited_target_ends_by_itself():
    tracker = MultiTracker(first_id=9, inherited_ids=["7"], keep_lost=2)
    frame, removed = CROWD.draw([CAR, VAN], 0)[0], []
    tracker.update(frame, set={"7": CAR.box, "0": VAN.box}, detections=Detections([CAR.box]))
    assert [each.id for each in tracker.targets] == ["7", "0"]
    for _ in range(15):
        tracker.update(frame, detections=Detections())
        removed += tracker.removed
    assert removed == ["7"]


@pytest.mark.parametrize("going", [CAR, Walker(0, Box(30, 60, 30, 60), (0, 0))])
@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize("lateness", [1, 4])
def test_a_late_detection_of_an_object_that_has_vanished_tracks_nothing(going, is_set, lateness):
    def present(number):
        return [going, VAN] if number < 8 else [VAN]

    tracker, own = MultiTracker(), {"mine": going.box} if is_set else {}
    first = Detections(boxes_at(0, present(0)))
    tracker.update(CROWD.draw(present(0), 0)[0], set=own, detections=first)
    for number in range(1, 20):
        then = max(number - lateness, 0)
        targets = step(tracker, number, present(number), boxes_at(then, present(then)), seq=then)
        assert sum(each.status == "tracking" for each in targets) == len(present(number)), number
