import av
import cv2
import numpy as np
import pytest

import keepsight
from keepsight import Detections, KeepsightError
from keepsight_service.protocol import Header, to_json
from keepsight_service.sessions import (
    Limits,
    Session,
    TrackerConfig,
    restore_session,
    snapshot_session,
)
from keepsight_service.sessions.pixels import read_frame
from tests.support.clips import Clip, boxes_of, encoded, library_boxes, moving

NAN = float("nan")


@pytest.fixture
def session(clip):
    return Session.open(clip.frames[0], [clip.box], TrackerConfig())


def raw(pixels, pixel_format="bgr24", **fields):
    height, width = pixels.shape[:2]
    return pixels.tobytes(), Header(format=pixel_format, width=width, height=height, **fields)


def test_each_target_is_tracked_as_by_the_library_alone(clip):
    x, y, width, height = clip.box
    boxes = [clip.box, (x + 4, y + 4, width - 8, height - 8)]
    session = Session.open(clip.frames[0], boxes, TrackerConfig("sparse-pf", "paper", 5))
    results = [session.step(frame) for frame in clip.frames[1:]]
    for index, box in enumerate(boxes):
        expected = library_boxes(clip.frames, box, "sparse-pf", preset="paper", seed=5)
        assert [result.targets[index].box for result in results] == expected


@pytest.mark.parametrize(
    ("pixel_format", "conversion"),
    [("rgb24", cv2.COLOR_BGR2RGB), ("rgba32", cv2.COLOR_BGR2RGBA)],
)
def test_raw_formats_give_the_same_boxes(session, clip, pixel_format, conversion):
    frames = (raw(cv2.cvtColor(frame, conversion), pixel_format) for frame in clip.frames[1:])
    assert boxes_of(session.step(*frame) for frame in frames) == clip.boxes


@pytest.mark.parametrize(("pixel_format", "ffmpegs"), [("nv12", "nv12"), ("i420", "yuv420p")])
def test_ffmpegs_yuv_frames_give_their_colours(session, clip, pixel_format, ffmpegs):
    def yuv(frame):
        planes = av.VideoFrame.from_ndarray(frame, format="bgr24").to_ndarray(format=ffmpegs)
        return planes.tobytes(), Header(format=pixel_format, width=320, height=240)

    colours = np.kron(np.uint8([[(200, 40, 10), (20, 90, 220)]]), np.ones((240, 160, 1), np.uint8))
    read, _, _ = read_frame(*yuv(colours), session.size, None, 10**6, again=False)
    assert read.pixels[100, [50, 250]] == pytest.approx(colours[100, [50, 250]].astype(int), abs=3)
    boxes = boxes_of(session.step(*yuv(frame)) for frame in clip.frames[1:])
    assert boxes[-1] == pytest.approx(clip.truth[-1], abs=5)


@pytest.mark.parametrize(("width", "length", "cause"), [(5, 30, "odd side"), (4, 48, "24 bytes")])
def test_yuv_of_the_wrong_shape_is_refused(session, width, length, cause):
    with pytest.raises(KeepsightError, match=cause):
        session.step(bytes(length), Header(format="nv12", width=width, height=4))


def test_a_source_names_the_later_results_too_and_survives_a_snapshot(session, clip):
    assert "source" not in to_json(session.results[-1])
    session.step(clip.frames[1], Header(source="door"))
    assert restore_session(snapshot_session(session)).step(clip.frames[2]).source == "door"


def test_grey_frames_may_come_in_a_colour_session(session, clip):
    greys = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in clip.frames[1:]]
    boxes = boxes_of(session.step(*raw(grey, "gray8")) for grey in greys)
    assert boxes == library_boxes([clip.frames[0], *greys], clip.box)
    assert boxes[-1] == pytest.approx(clip.truth[-1], abs=10)


def test_thermal_frames_are_tracked(clip):
    files = [encoded(frame[..., 1].astype(np.uint16) + 29000, ".png") for frame in clip.frames]
    session = Session.open(files[0], [clip.box], TrackerConfig())
    assert boxes_of(map(session.step, files[1:]))[-1] == pytest.approx(clip.truth[-1], abs=10)


def test_a_new_resolution_gives_boxes_in_its_pixels(session, clip):
    for frame in clip.frames[1:8]:
        result = session.step(cv2.resize(frame, None, fx=2, fy=2))
    assert result.targets[0].box == pytest.approx([2 * side for side in clip.truth[7]], abs=8)
    assert session.size == (640, 480)


@pytest.mark.parametrize("tracker", ["fssl-ct", "sparse-pf"])
@pytest.mark.parametrize(
    ("box", "kept"),
    [
        ((20, 100, 500, 10), (20, 100, 500, 10)),
        ((10.25, 20.5, 30.75, 40.5), (10.25, 20.5, 30.75, 40.5)),
        ((-20, 300, 40, 120), (0, 300, 20, 60)),
        ((0, 0, 640, 360), (0, 0, 640, 360)),
    ],
    ids=["thin", "fractional", "half outside", "whole frame"],
)
def test_awkward_boxes_hold_on_a_still_scene(tracker, box, kept):
    (frame,) = Clip(1, (640, 360)).frames
    session = Session.open(frame, [box], TrackerConfig(tracker))
    assert session.results[-1].targets[0].box == kept
    assert session.step(frame).targets[0].box == pytest.approx(kept, abs=0.05 * max(kept))


def test_windows_give_the_boxes_of_whole_frames(clip):
    boxes = [clip.box, (200, 20, 20, 20)]
    whole, parts = (Session.open(clip.frames[0], boxes, TrackerConfig()) for _ in range(2))
    for frame in clip.frames[1:]:
        x, y, width, height = parts.results[-1].window
        part = raw(frame[y : y + height, x : x + width], origin=(x, y))
        assert parts.step(*part).targets == whole.step(frame).targets
    moving(boxes_of(parts.results))


def test_the_last_seq_again_returns_its_result_without_tracking(session, clip):
    first = session.step(clip.frames[1])
    assert session.step(b"not even an image", Header(seq=1)) == first


@pytest.mark.parametrize("thermal", [False, True])
def test_correcting_the_last_frame_is_as_if_it_had_come_with_its_set(clip, thermal):
    frames = clip.frames[:6]
    if thermal:  # a scene that has just warmed up, so that the levels move on each frame
        greys = (frame[..., 1].astype(np.uint16) for frame in frames)
        frames = [encoded(grey + 9000 + 50 * bool(n), ".png") for n, grey in enumerate(greys)]
    boxes = [clip.box, (9, 9, 20, 20), (200, 20, 20, 20)]
    changes = {"1": (50, 60, 30, 30), "2": None, "sign": (250, 180, 30, 30)}
    late, timely = (Session.open(frames[0], boxes, TrackerConfig()) for _ in range(2))
    expected = timely.step(frames[1], Header(set=changes))
    late.step(frames[1], Header(timestamp=0.04))
    for _ in range(2):
        result = late.step(frames[1], Header(seq=1, set=changes))
        assert (result.targets, result.window) == (expected.targets, expected.window)
    assert [(each.seq, each.timestamp) for each in late.results] == [(0, None), (1, 0.04)]
    for frame in frames[2:]:
        assert late.step(frame).targets == timely.step(frame).targets
    moving(boxes_of(late.results))


def test_a_correction_must_come_with_a_frame_of_the_same_size(session, clip):
    with pytest.raises(KeepsightError, match="was 320×240, but its correction is 320×100"):
        session.step(clip.frames[0][:100], Header(seq=0, set={"0": (1, 1, 9, 9)}))


def test_a_tagged_frame_may_be_sent_again(session, clip):
    header = Header(seq=1, after=0, tag="mine", set={"0": None})
    first = session.step(clip.frames[1], header)
    assert (session.step(clip.frames[1], header), first.tag) == (first, "mine")


@pytest.mark.parametrize(
    ("theirs", "mine", "code"),
    [
        ({}, {"seq": 1, "tag": "mine"}, "stale_seq"),
        ({}, {"seq": 1, "after": 0, "tag": "mine"}, "out_of_order"),
        ({}, {"seq": 1, "after": 0, "tag": "mine", "set": {"0": None}}, "out_of_order"),
        ({}, {"seq": 2, "after": 1, "after_tag": "mine"}, "out_of_order"),
        ({"tag": "theirs"}, {"seq": 1, "after": 0}, "out_of_order"),
    ],
)
def test_another_clients_frame_is_not_taken_for_ones_own(session, clip, theirs, mine, code):
    session.step(clip.frames[1], Header(**theirs))
    with pytest.raises(KeepsightError) as caught:
        session.step(clip.frames[2], Header(**mine))
    assert caught.value.code == code


def test_a_gap_in_seq_is_time_elapsed(session, clip):
    tracker = keepsight.create()
    tracker.init(clip.frames[0], clip.box)
    result = session.step(clip.frames[5], Header(seq=5))
    assert result.targets[0].box == tracker.update(clip.frames[5], elapsed=5).box != clip.box
    assert session.step(clip.frames[6]).seq == 6


def test_a_corrected_target_starts_afresh(session, clip):
    session.step(clip.frames[1], Header(set={"0": clip.truth[1]}))
    boxes = boxes_of(map(session.step, clip.frames[2:]))
    assert boxes == library_boxes(clip.frames[1:], clip.truth[1])


def test_a_session_outlives_its_last_target(session, clip):
    assert session.step(clip.frames[1], Header(set={"0": None})).targets == []
    assert session.step(clip.frames[2], Header(set={"car": clip.box})).targets[0].id == "car"


REFUSALS = {
    "empty box": ({"set": {"a": (5, 5, 0, 9)}}, "invalid_box", "empty"),
    "negative box": ({"set": {"a": (5, 5, -9, 9)}}, "invalid_box", "negative"),
    "NaN box": ({"set": {"a": (NAN, 5, 9, 9)}}, "invalid_box", "NaN"),
    "box outside": ({"set": {"0": None, "a": (999, 5, 9, 9)}}, "invalid_box", "'a'.*outside"),
    "unknown target": ({"set": {"a": None}}, "unknown_target", "'a'"),
    "many targets": ({"set": dict.fromkeys("ab", (1, 1, 9, 9))}, "too_many_targets", "limit of 2"),
    "old seq": ({"seq": 0}, "stale_seq", "last frame, 1"),
    "bad correction": ({"seq": 1, "set": {"0": None, "a": (5, 5, 0, 9)}}, "invalid_box", "empty"),
    "part corrected": (
        {"seq": 1, "origin": (0, 0), "set": {"0": (1, 1, 9, 9)}},
        "window_too_small",
        "whole",
    ),
    "wrong after": ({"seq": 3, "after": 2}, "out_of_order", "after 2"),
    "short raw": ({"format": "gray8", "width": 320, "height": 240}, "invalid_frame", "76,800"),
    "huge raw": ({"format": "gray8", "width": 10**6, "height": 999}, "too_many_pixels", "limit"),
    "part outside": ({"origin": (1, 0)}, "invalid_frame", "does not fit"),
    "set on a part": ({"origin": (0, 0), "set": {"0": (1, 1, 9, 9)}}, "window_too_small", "whole"),
}


@pytest.mark.parametrize(("fields", "code", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_names_its_cause_and_changes_nothing(clip, fields, code, cause):
    session = Session.open(
        clip.frames[0], [clip.box], TrackerConfig(), limits=Limits(max_targets=2)
    )
    session.step(clip.frames[1])
    before = snapshot_session(session)
    with pytest.raises(KeepsightError, match=cause) as caught:
        session.step(clip.jpegs[2], Header(**fields))
    assert caught.value.code == code
    assert snapshot_session(session) == before


def test_a_part_that_misses_one_target_updates_neither(clip):
    session = Session.open(clip.frames[0], [(5, 5, 12, 12), (290, 210, 12, 12)], TrackerConfig())
    before = snapshot_session(session)
    with pytest.raises(KeepsightError, match="does not cover"):
        session.step(*raw(clip.frames[1][:150, :150], origin=(0, 0)))
    assert snapshot_session(session) == before


def test_parameters_over_the_cost_limit_are_refused(clip):
    with pytest.raises(KeepsightError) as caught:
        Session.open(clip.frames[0], [clip.box], TrackerConfig(), limits=Limits(max_cost=0.5))
    assert caught.value.code == "too_costly"


def test_a_lower_limit_for_one_frame_holds_back_only_its_new_targets(session, clip):
    others = [(200, 20, 30, 30), (250, 180, 30, 30)]
    header = Header(detections=Detections([clip.truth[1], *others], labels=["a"] * 3))
    targets = session.step(clip.frames[1], header, max_targets=1).targets
    assert [(each.id, each.label) for each in targets] == [("0", "a")]
    assert len(session.step(clip.frames[1], header).targets) == 3
