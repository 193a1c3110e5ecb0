"""supervision's and Ultralytics' own objects, in and out."""

import numpy as np
import pytest
import supervision as sv

from keepsight import Box, Detections, MultiTracker, Status, Target
from keepsight.adapters import to_supervision
from keepsight.detections import as_detections
from keepsight.errors import DetectionsError
from keepsight_service.client import Client, Frame
from tests.client.drivers import AsyncDriver, SyncDriver
from tests.support.crowds import FRAMES, TRUTH
from tests.support.programs import require_package

BOXES = list(TRUTH[0].values())
XYXY = np.array([(x, y, x + width, y + height) for x, y, width, height in BOXES], np.float32)
OURS = Detections(BOXES, [0.875, 0.75], ["person", "dog"])
NAMES = {0: "person", 16: "dog"}


@pytest.fixture(scope="module")
def ultralytics(tmp_path_factory):
    """With its telemetry and downloads off."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLO_OFFLINE", "1")
        patch.setenv("YOLO_AUTOINSTALL", "false")
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("ultralytics")))
        yield require_package("ultralytics")


@pytest.fixture
def results(ultralytics):
    import torch
    from ultralytics.engine.results import Results

    def results(**rows):
        tensors = {kind: torch.tensor(np.array(each, np.float32)) for kind, each in rows.items()}
        return Results(FRAMES[0], "frame.jpg", NAMES, **tensors)

    return results


@pytest.fixture(params=["supervision", "ultralytics", "ultralytics' list"])
def theirs(request):
    if request.param == "supervision":
        names = {"class_name": np.array(OURS.labels)}
        return sv.Detections(XYXY, None, np.array(OURS.scores), np.array([0, 16]), data=names)
    found = request.getfixturevalue("results")(boxes=np.c_[XYXY, OURS.scores, [0, 16]])
    return [found] if "list" in request.param else found


def test_corners_become_boxes():
    assert Detections.from_corners(XYXY, OURS.scores, OURS.labels) == OURS
    assert Detections.from_corners([]) == Detections.from_corners(np.empty((0, 4))) == Detections()


@pytest.mark.parametrize(
    "xyxy", [[(9, 9, 5, 20)], [(0, 0, np.nan, 5)], [(0, 0, np.inf, 5)], [(1, 2, 3)], XYXY[0]]
)
def test_bad_corners_are_refused(xyxy):
    with pytest.raises(DetectionsError, match="left, top, right, bottom"):
        Detections.from_corners(xyxy)


def test_their_boxes_scores_and_names_are_ours(theirs):
    assert as_detections(theirs) == OURS


def test_without_names_the_class_index_is_the_label():
    found = as_detections(sv.Detections(XYXY, class_id=np.array([0, 16])))
    assert found == Detections(BOXES, None, ["0", "16"])


def test_an_oriented_box_becomes_the_upright_one_around_it(results):
    found = as_detections(results(obb=[[50, 40, 20, 10, np.pi / 2, 0.5, 16]]))
    assert (found.boxes[0], found.labels) == (pytest.approx((45, 30, 10, 20)), ("dog",))


def test_a_batch_and_a_classifiers_result_are_refused(results):
    with pytest.raises(DetectionsError, match="one frame, not a list of 2"):
        as_detections([results(boxes=np.empty((0, 6)))] * 2)
    with pytest.raises(DetectionsError, match="no boxes"):
        as_detections(results(probs=[0.5, 0.5]))


def test_what_a_model_returns_is_taken_as_supervision_takes_it(ultralytics):
    returned = ultralytics.YOLO("yolo11n.yaml")(FRAMES[0], conf=1e-9, imgsz=160)  # untrained
    found = as_detections(returned)
    assert found.boxes
    assert found == as_detections(sv.Detections.from_ultralytics(returned[0]))


@pytest.mark.parametrize("driver_type", [SyncDriver, AsyncDriver])
def test_the_clients_take_them(theirs, driver_type, server_url):
    def targets(detections):
        with driver_type(server_url, FRAMES[0], None) as driver:
            driver.update(FRAMES[0], detections=detections)
            stream = driver.session.stream([Frame(FRAMES[0], detections=detections)])
            return driver.rest(stream)[0].targets

    assert targets(theirs) == targets(OURS) != []


def test_the_library_takes_them(theirs):
    updated, amended, ours = MultiTracker(), MultiTracker(), MultiTracker()
    amended.update(FRAMES[0])
    assert ours.update(FRAMES[0], detections=OURS) == updated.update(FRAMES[0], detections=theirs)
    assert amended.amend(FRAMES[0], detections=theirs) == ours.targets != []


def test_they_open_a_session(theirs, server_url):
    with Client(server_url) as client, client.open(FRAMES[0], detections=theirs) as session:
        assert to_supervision(session.info.targets).xyxy.tolist() == XYXY.tolist()


def test_a_background_detector_may_return_them(theirs, server_url):
    with Client(server_url) as client, client.open(FRAMES[0]) as session:
        session.detect_with(lambda _: theirs)
        results = (session.update(FRAMES[0]) for _ in range(500))
        targets = next(result.targets for result in results if result.targets)
    assert tuple(each.label for each in targets) == OURS.labels


def test_empty_ones_say_that_the_detector_saw_nothing(server_url):
    with Client(server_url) as client, client.open(FRAMES[0], detections=OURS) as session:
        results = [session.update(each, detections=sv.Detections.empty()) for each in FRAMES[1:]]
    assert results[-1].targets == []


def test_only_tracking_targets_go_to_supervision_each_with_its_own_number():
    names = ["7", "07", "ann", "bob", "9" * 64]
    targets = [Target(name, Box(1, 2, 3, 4), 0, 0.5, Status.TRACKING, None) for name in names]
    found = to_supervision([*targets, targets[0]._replace(id="8", status=Status.OCCLUDED)])
    assert (found.data["id"].tolist(), found.xyxy[0].tolist()) == (names, [1, 2, 4, 6])
    assert (found.tracker_id[0], len(set(found.tracker_id))) == (7, len(names))
    assert to_supervision(targets[3:]).tracker_id.tolist() == found.tracker_id[3:].tolist()


@pytest.mark.parametrize("detections", [OURS, Detections(BOXES), Detections()])
def test_supervision_counts_and_draws_our_targets(detections):
    tracker, line = MultiTracker(), sv.LineZone(sv.Point(75, 0), sv.Point(75, 240))
    for number, frame in enumerate(FRAMES):
        found = to_supervision(tracker.update(frame, detections=None if number else detections))
        line.trigger(found)
    drawn = sv.LabelAnnotator().annotate(sv.BoxAnnotator().annotate(frame.copy(), found), found)
    assert line.in_count + line.out_count == (drawn != frame).any() == bool(detections.boxes)
