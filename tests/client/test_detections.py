import json
import struct
import threading

import httpx
import pytest
from websockets.sync.client import connect

from keepsight import Detections, MultiTracker
from keepsight.errors import DetectionsError
from keepsight_service.client import Client, Frame
from keepsight_service.protocol import Target
from keepsight_service.sessions import costs
from tests.support.clips import encoded
from tests.support.crowds import FRAMES, TRUTH, detected
from tests.support.servers import metric


def library_targets(lateness):
    tracker = MultiTracker()
    return [
        [Target(*each) for each in tracker.update(frame, detections=detected(number, lateness))]
        for number, frame in enumerate(FRAMES)
    ]


def late_frames(start, end):
    return [Frame(FRAMES[n], detections=detected(n, 3)) for n in range(start, end)]


def envelope(**header):
    text = json.dumps(header).encode()
    return b"KSF1" + struct.pack("<I", len(text)) + text + encoded(FRAMES[0])


def test_a_session_gives_the_librarys_targets(driver_type, server_url):
    with driver_type(server_url, FRAMES[0], None) as driver:
        results = driver.rest(driver.session.stream(late_frames(1, 30), depth=4))
    assert [result.targets for result in results] == library_targets(3)[1:]
    assert [each.label for each in results[-1].targets] == ["<b>", "=1+1"]


def test_a_snapshot_carries_on_while_detections_are_on_their_way(server_url):
    with Client(server_url) as client, client.open(FRAMES[0]) as session:
        list(session.stream(late_frames(1, 3)))
        with client.restore(session.snapshot()) as restored:
            results = list(restored.stream(late_frames(3, 30)))
    assert [result.targets for result in results] == library_targets(3)[3:]


def test_a_result_lists_the_ids_that_ended(server_url):
    with Client(server_url) as client, client.open(FRAMES[0], detections=detected(0)) as session:
        results = [session.update(frame, detections=Detections()) for frame in FRAMES[1:4]]
    assert [result.removed for result in results] == [[], ["0", "1"], []]


def test_a_paused_frame_takes_detections(server_url):
    with Client(server_url) as client, client.open(FRAMES[0]) as session:
        result = session.update(FRAMES[0], seq=0, detections=detected(0))
    assert [each.box for each in result.targets] == list(TRUTH[0].values())


def finish(session):
    """Wait for the background detector."""
    session._conversation.detector._run.exception(10)


@pytest.mark.parametrize("own", [[], [TRUTH[0][0]]])
def test_a_detector_runs_beside_the_frames(driver_type, server_url, own):
    answer = threading.Event()
    with driver_type(server_url, FRAMES[0], own or None) as driver:
        driver.session.detect_with(lambda _: answer.wait(10) and Detections(TRUTH[1].values()))
        assert {len(driver.update(frame).targets) for frame in FRAMES[1:9]} == {len(own)}
        answer.set()
        finish(driver.session)
        targets = driver.update(FRAMES[9]).targets
    assert [each.box for each in targets] == [pytest.approx(b, abs=2) for b in TRUTH[9].values()]


def test_starting_a_detector_casts_no_doubt_on_the_first_frames_detections(server_url):
    with Client(server_url) as client, client.open(FRAMES[0], detections=detected(0)) as session:
        session.detect_with(lambda _: Detections())
        assert [each.status for each in session.update(FRAMES[1]).targets] == ["tracking"] * 2


def test_a_detector_that_is_too_slow_costs_no_frame(server_url, caplog):
    with Client(server_url) as client, client.open(FRAMES[0]) as session:
        session.detect_with(lambda _: Detections(TRUTH[1].values()))
        session.update(FRAMES[1])
        finish(session)
        assert session.update(FRAMES[2], seq=40).targets == []
    assert "39 frames late" in caplog.text


def test_a_detectors_failure_reaches_the_caller(server_url):
    with Client(server_url) as client, client.open(FRAMES[0]) as session:
        session.detect_with(lambda _: [(1, 2, 3, 4)])
        session.update(FRAMES[1])
        finish(session)
        with pytest.raises(DetectionsError, match="not list"):
            session.update(FRAMES[2])
        assert session.update(FRAMES[2]).seq == 2


def test_bad_detections_and_floods_leave_a_stream_open(serve):
    bad = [
        [],
        {},
        {"boxes": [[1, 2, 3]]},
        {"boxes": [], "seq": 9},
        {"boxes": [[1, 1, 9, 9]] * 1001},
    ]
    flood = [[x, y, 7, 7] for x in range(0, 320, 8) for y in range(0, 200, 8)]
    with connect(serve(max_targets=3).replace("http", "ws") + "/v1/stream") as stream:

        def ask(detections):
            stream.send(envelope(detections=detections))
            return json.loads(stream.recv())

        assert ask({"boxes": []})["targets"] == []
        assert {ask(each)["code"] for each in bad} == {"invalid_detections"}
        result = ask({"boxes": flood})
    assert (result["seq"], len(result["targets"])) == (1, 3)


def test_the_longest_detections_fit_a_message(server_url):
    long = -1.2345678901234567e-100
    boxes = [(long, long, -long, -long)] * 999 + [TRUTH[0][0]]
    detections = Detections(boxes, [long] * 999 + [1], ["\0" * 16] * 1000)
    with Client(server_url) as client, client.open(FRAMES[0], detections=detections) as session:
        (target,) = session.update(FRAMES[0], detections=detections).targets
    assert (target.label, target.status) == ("\0" * 16, "tracking")


def test_the_pictures_for_late_detections_count_against_memory(serve):
    url = serve()
    opened = httpx.post(f"{url}/v1/sessions?box=1,1,20,20", content=envelope()).json()
    detections = {"boxes": list(TRUTH[0].values())}
    httpx.post(f"{url}/v1/sessions/{opened['id']}/frames", content=envelope(detections=detections))
    assert metric(url, "keepsight_memory_bytes", use="sessions") == costs.bytes_for(3, 31)
