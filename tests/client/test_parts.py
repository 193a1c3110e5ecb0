"""Arrays sent as JPEG, whose windows are shrunk."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keepsight
from keepsight import Detections, ScaledWindow, Size, Window
from keepsight.evaluation.metrics import overlaps
from keepsight_service.client import Client, Frame
from keepsight_service.client.frames import cut, encode
from keepsight_service.client.parts import WindowRequest, plan_parts
from keepsight_service.protocol.envelope import MAX_PARTS
from tests.support.clips import Clip, boxes_of

CLIP = Clip(24, (960, 540), target_width=110, occluder=False)
FRAME = Size(1920, 1080)


@pytest.fixture
def session(server_url):
    with Client(server_url, encoding="jpeg") as client:
        yield client.open(CLIP.frames[0], CLIP.box)


@st.composite
def windows(draw):
    x, y = (draw(st.integers(0, side - 1)) for side in FRAME)
    width, height = draw(st.integers(1, FRAME.width - x)), draw(st.integers(1, FRAME.height - y))
    columns, rows = draw(st.integers(1, width)), draw(st.integers(1, height))
    dx, dy = (draw(st.integers(-side, side)) for side in FRAME)
    return ScaledWindow(x, y, width, height, columns, rows, dx, dy)


@given(st.lists(windows(), min_size=1, max_size=5), st.integers(0, 15), st.integers(1, 10**6))
def test_parts_fit_the_frame_and_are_never_enlarged(asked, ahead, elapsed):
    for part in plan_parts(WindowRequest(0, FRAME, asked), ahead, ahead + elapsed, shrink=True):
        assert Window(0, 0, *FRAME).covers(part.window)
        assert 1 <= part.columns <= part.width
        assert 1 <= part.rows <= part.height


@given(st.lists(windows(), min_size=1, max_size=5), st.booleans())
def test_each_window_is_in_a_part_that_is_as_fine(asked, shrink):
    parts = plan_parts(WindowRequest(0, FRAME, asked), 0, 1, shrink=shrink)
    assert shrink or all(part[2:4] == part[4:6] for part in parts)
    for window in asked:
        assert any(
            part.window.covers(window.window)
            and part.columns * window.width >= window.columns * part.width
            and part.rows * window.height >= window.rows * part.height
            for part in parts
        )


def test_more_windows_than_a_message_may_have_go_as_one():
    asked = [ScaledWindow(28 * at, 15 * at, 9, 9, 9, 9) for at in range(MAX_PARTS + 1)]
    assert len(plan_parts(WindowRequest(0, FRAME, asked[1:]), 0, 1, shrink=True)) == MAX_PARTS
    assert len(plan_parts(WindowRequest(0, FRAME, asked), 0, 1, shrink=True)) == 1


@pytest.mark.parametrize(
    "variant",
    [
        np.asfortranarray,
        lambda frame: frame[::-1].copy()[::-1],
        lambda frame: frame[..., ::-1].copy()[..., ::-1],
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2RGBA)[..., 2::-1],
    ],
    ids=["non-contiguous", "negative strides", "RGB", "BGRA", "RGBA"],
)
def test_an_arrays_layout_does_not_change_a_part(variant):
    part = ScaledWindow(10, 20, 400, 300, 90, 110)
    assert np.array_equal(cut(variant(CLIP.frames[0]), part)[..., :3], cut(CLIP.frames[0], part))


@pytest.mark.parametrize("depth", [1, 4, 16])
def test_a_frame_costs_a_few_kilobytes(session, depth):
    boxes = boxes_of(session.stream(CLIP.frames[1:], depth=depth))
    assert overlaps(boxes, CLIP.truth[1:]).min() > 0.85
    assert session.bytes_sent < 23 * 8000


def test_skipped_frames_do_not_make_a_frame_whole(session):
    boxes = [session.update(CLIP.frames[seq], seq=seq).targets[0].box for seq in range(3, 24, 3)]
    assert overlaps(boxes, CLIP.truth[3::3]).min() > 0.85
    assert session.bytes_sent < 7 * 12_000


def test_targets_in_opposite_corners_do_not_cost_the_frame_between(server_url):
    frame, boxes = CLIP.frames[0], [(10, 10, 40, 40), (900, 480, 40, 40)]
    for encoding, most in (("raw", frame.nbytes / 15), ("jpeg", 8000)):
        with Client(server_url, encoding=encoding) as client, client.open(frame, boxes) as session:
            targets = session.update(frame).targets
            assert overlaps([target.box for target in targets], boxes).min() > 0.9
            assert session.bytes_sent < most


def vanishing():
    """A small target, frames without it, and its return elsewhere."""
    clip = Clip(6, FRAME, target_width=30, occluder=False)
    empty = [
        np.roll(clip.frames[0][:, :400], shift, axis=0).repeat(5, 1)[:, :1920] for shift in (0, 9)
    ]
    back = np.roll(clip.frames[-1], 600, axis=1)
    return clip, [*clip.frames, *empty * 10, *[back] * 60]


@pytest.mark.parametrize("depth", [1, 4])
def test_a_lost_target_costs_a_few_kilobytes_too_and_is_found(server_url, depth):
    clip, frames = vanishing()
    with Client(server_url, encoding="jpeg") as client, client.open(frames[0], clip.box) as session:
        targets = [result.targets[0] for result in session.stream(frames[1:], depth=depth)]
    assert targets[20].status == "lost"
    assert overlaps(targets[-1].box, np.add(clip.truth[-1], (600, 0, 0, 0))) > 0.7
    assert session.bytes_sent < len(targets) * 12_000


def test_raw_parts_stay_exact_while_a_target_is_lost(server_url):
    clip, frames = vanishing()
    (tracker := keepsight.create()).init(frames[0], clip.box)
    with Client(server_url, encoding="raw") as client, client.open(frames[0], clip.box) as session:
        found = [result.targets[0] for result in session.stream(frames[1:], depth=4)]
    expected = [tracker.update(frame) for frame in frames[1:]]
    assert [(each.box, each.confidence) for each in found] == [
        (each.box, each.confidence) for each in expected
    ]
    assert (found[20].status, found[-1].status) == ("lost", "tracking")


@pytest.mark.parametrize("lateness", [0, 3])
def test_frames_with_detections_go_shrunk_and_start_targets(server_url, lateness):
    def detected(number):
        then = number - lateness
        return Detections([CLIP.truth[then]], seq=then) if number % 5 == 4 else None

    frames = [Frame(CLIP.frames[n], detections=detected(n)) for n in range(1, 24)]
    with Client(server_url, encoding="jpeg") as client, client.open(CLIP.frames[0]) as session:
        (target,) = list(session.stream(frames, depth=4))[-1].targets
    assert (target.status, overlaps(target.box, CLIP.truth[-1]) > 0.8) == ("tracking", True)
    assert session.bytes_sent < 2 * len(encode(CLIP.frames[0], "jpeg"))  # four have detections


def test_parts_hold_the_search_of_a_target_that_an_unanswered_frame_may_start():
    overview = ScaledWindow(0, 0, *FRAME, 96, 54)
    runs = {2: Detections([(900, 500, 40, 40)])}
    parts = plan_parts(WindowRequest(0, FRAME, [overview]), 2, 3, shrink=True, runs=runs)
    (tracker := keepsight.create()).init(np.zeros(FRAME[::-1], np.uint8), (900, 500, 40, 40))
    core = tracker.long_term.core(tracker.state, 1)
    assert [part.window.covers(core) and part.columns > part.width / 2 for part in parts] == [
        False,
        True,
    ]


def eventful():
    """With a correction, a new target, another size, grey frames and late detections."""
    smaller = [cv2.resize(frame, None, fx=0.5, fy=0.5) for frame in CLIP.frames]
    yield from CLIP.frames[1:4]
    yield Frame(CLIP.frames[4], set={"corner": (20, 20, 50, 50)})
    yield from CLIP.frames[5:9]
    yield Frame(CLIP.frames[8], seq=8, set={"0": CLIP.truth[8], "corner": None})
    yield from smaller[9:15]
    yield Frame(smaller[15], detections=Detections([np.divide(CLIP.truth[13], 2)], seq=13))
    yield from (frame[..., 1] for frame in smaller[16:])


def test_boxes_do_not_depend_on_when_replies_come_or_on_a_broken_link(server_url, link):
    def breaking():
        for number, frame in enumerate(eventful()):
            if number % 7 == 6:
                link.cut()
            yield frame

    runs = []
    for url, frames in ((server_url, eventful()), (link.url, breaking())):
        with Client(url, encoding="jpeg") as client:
            session = client.open(CLIP.frames[0], CLIP.box)
            runs.append([result.targets for result in session.stream(frames, depth=4)])
    assert runs[0] == runs[1]
    assert link.streams_opened > 1
    assert overlaps(runs[0][-1][0].box, np.divide(CLIP.truth[-1], 2)) > 0.7
