"""`amend` leaves a MultiTracker as if the frame had come with that `set`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepsight import Box, Detections, MultiTracker
from keepsight.evaluation.crowd import Crowd, Walker

WALKERS = [
    Walker(0, Box(40, 90, 30, 60), (2, 0)),
    Walker(1, Box(80, 88, 32, 64), (-2, 0)),
    Walker(2, Box(20, 170, 30, 60), (3, 0)),
]
FRAMES = [Crowd().draw(WALKERS, number)[0] for number in range(8)]
BOX = WALKERS[0].box


def boxes_at(number):
    """On a walker, a little off it, or half off it."""
    return st.builds(
        lambda walker, off: walker.box_at(number)._replace(y=walker.box.y + off),
        st.sampled_from(WALKERS),
        st.sampled_from([0, 2, -25]),
    )


@st.composite
def detections_at(draw, number):
    then = max(number - draw(st.sampled_from([0, 0, 2])), 0)
    row = st.tuples(boxes_at(then), st.sampled_from([0.9, 0.7, 0.2]), st.sampled_from(["a", None]))
    rows = draw(st.lists(row, min_size=1, max_size=4))
    return Detections(*zip(*rows, strict=True), seq=then)


def outcome(tracker):
    return tracker.targets, tracker.removed, tracker.windows(), tracker.snapshot()


@pytest.mark.parametrize("number", [0, 2])
@pytest.mark.parametrize("name", ["me", "0", "1"])
def test_a_box_set_on_a_new_detection_leaves_no_second_target(number, name):
    tracker = MultiTracker()
    for frame in FRAMES[:number]:
        tracker.update(frame)
    box = WALKERS[0].box_at(number)
    tracker.update(FRAMES[number], detections=Detections([box], labels=["cat"]))
    (target,) = tracker.amend(FRAMES[number], set={name: box})
    assert (target.id, target.box, target.label, tracker.removed) == (name, box, "cat", [])


def test_the_other_detections_keep_their_targets():
    tracker = MultiTracker()
    tracker.update(FRAMES[0], detections=Detections([BOX, WALKERS[2].box]))
    targets = tracker.amend(FRAMES[0], set={"me": BOX})
    assert [(each.id, each.box) for each in targets] == [("me", BOX), ("0", WALKERS[2].box)]


def test_detections_that_come_as_a_correction_confirm_the_box_just_set():
    tracker = MultiTracker()
    tracker.update(FRAMES[0], set={"me": (42, 92, 30, 56)})
    detections = Detections([BOX, WALKERS[2].box], labels=["cat", "dog"])
    mine, other = tracker.amend(FRAMES[0], detections=detections)
    assert (mine.box, mine.label, other.label) == ((42, 92, 30, 56), "cat", "dog")
    once = outcome(tracker)
    tracker.amend(FRAMES[0], detections=detections)
    assert outcome(tracker) == once


@settings(max_examples=60)
@given(st.data(), st.sampled_from([0, 1, 5]), st.sampled_from([2, 256]), st.booleans())
def test_a_correction_is_as_if_its_set_had_come_with_the_frame(data, number, limit, restored):
    timely = MultiTracker(max_targets=limit, keep_lost=data.draw(st.sampled_from([1, 90])))
    for earlier in range(number):
        timely.update(FRAMES[earlier], detections=data.draw(detections_at(earlier) | st.none()))
    late, frame = MultiTracker.restore(timely.snapshot()), FRAMES[number]
    detections = data.draw(detections_at(number))
    names = st.sampled_from(["me", "you", "0", "1"])
    changes = data.draw(st.dictionaries(names, boxes_at(number), min_size=1, max_size=2))
    changes |= {each.id: None for each in timely.targets[:1] if data.draw(st.booleans())}

    timely.update(frame, detections=detections, set=changes)
    late.update(frame, detections=detections)
    for again in data.draw(st.lists(st.sampled_from([detections, None]), min_size=2, max_size=2)):
        late = MultiTracker.restore(late.snapshot()) if restored else late
        late.amend(frame, detections=again, set=changes)
        assert outcome(late) == outcome(timely)
    assert late.update(FRAMES[number + 1]) == timely.update(FRAMES[number + 1])
