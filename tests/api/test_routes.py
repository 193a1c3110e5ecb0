import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from keepsight_service.sessions import Session
from tests.support.clips import encoded
from tests.support.programs import wait_until
from tests.support.servers import metric
from tests.support.wire import box_in, envelope, open_session


def test_opening_describes_the_session(http, clip):
    query = {"box": ["1,2,30,40", "[5, 6, 70, 80]"], "tracker": "sparse-pf", "preset": "paper"}
    response = http.post("/v1/sessions", params=query, content=clip.jpegs[0])
    session = response.json()
    assert response.status_code == 201
    assert response.headers["location"] == f"/v1/sessions/{session['id']}"
    described = [session[name] for name in ("tracker", "preset", "width", "height", "seq")]
    assert described == ["sparse-pf", "paper", 320, 240, 0]
    assert [target["id"] for target in session["targets"]] == ["0", "1"]
    assert box_in(session) == (1, 2, 30, 40)


@pytest.mark.parametrize(
    "as_body",
    [
        lambda jpeg: {"content": jpeg},
        lambda jpeg: {
            "content": jpeg,
            "headers": {"content-type": "application/x-www-form-urlencoded"},
        },
        lambda jpeg: {"content": iter([jpeg[:99], jpeg[99:]])},
        lambda jpeg: {"files": {"frame": jpeg}},
        lambda jpeg: {"content": envelope(jpeg)},
    ],
    ids=["bare", "curl's default type", "chunked", "multipart", "envelope"],
)
def test_frames_give_the_librarys_boxes(http, clip, as_body):
    path = open_session(http, clip)
    results = [http.post(f"{path}/frames", **as_body(jpeg)).json() for jpeg in clip.jpegs[1:]]
    assert list(map(box_in, results)) == clip.jpeg_boxes


def test_concurrent_frames_of_one_session_take_turns(http, clip):
    path = open_session(http, clip)
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda jpeg: http.post(f"{path}/frames", content=jpeg), clip.jpegs[1:])
    assert sorted(reply.json()["seq"] for reply in replies) == list(range(1, len(clip.jpegs)))


def test_a_session_can_be_read_and_closed(http, clip):
    path = open_session(http, clip)
    http.post(f"{path}/frames", content=envelope(clip.jpegs[1], seq=4))
    assert http.get(path).json()["seq"] == 4
    assert http.delete(path).status_code == 204
    assert http.get(path).json()["code"] == "session_not_found"


def test_a_snapshot_continues_under_a_new_id(http, clip):
    path = open_session(http, clip)
    restored = http.post("/v1/sessions/restore", content=http.get(f"{path}/snapshot").content)
    assert restored.status_code == 201
    assert restored.headers["location"] != path
    result = http.post(f"{restored.headers['location']}/frames", content=clip.jpegs[1])
    assert box_in(result.json()) == clip.jpeg_boxes[0]


@pytest.mark.parametrize(
    ("query", "code", "cause"),
    [
        ({"box": []}, "invalid_box", "needs a target"),
        ({"box": "1,2,3"}, "invalid_box", "four numbers"),
        ({"box": "1,2,nan,4"}, "invalid_box", "NaN"),
        ({"tracker": "kcf"}, "unknown_tracker", "kcf"),
        ({"preset": "fast"}, "invalid_parameter", "fast"),
        ({"params": '{"seed": 1}'}, "invalid_parameter", "seed"),
        ({"params": "[1"}, "invalid_parameter", "JSON object"),
        ({"seed": "-1"}, "invalid_request", "seed"),
        ({"traker": "fssl-ct"}, "invalid_request", "traker"),
    ],
)
def test_a_bad_query_is_a_problem_that_names_it(http, clip, query, code, cause):
    response = http.post("/v1/sessions", params=clip.query | query, content=clip.jpegs[0])
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (response.status_code, problem["status"], problem["code"]) == (422, 422, code)
    assert cause in problem["detail"]


def test_bad_frames_leave_the_session_as_it_was(http, clip):
    path, jpeg = open_session(http, clip), clip.jpegs[1]
    for body, cause in [
        ({"content": b""}, "empty"),
        ({"content": jpeg[:-200]}, "truncated"),
        ({"content": base64.b64encode(jpeg)}, "base64"),
        ({"files": {"image": jpeg}}, "no file named 'frame'"),
    ]:
        assert cause in http.post(f"{path}/frames", **body).json()["detail"]
    assert box_in(http.post(f"{path}/frames", content=jpeg).json()) == clip.jpeg_boxes[0]


@pytest.mark.parametrize(("path", "status"), [("/v1/sessions", 405), ("/nope", 404)])
def test_sessions_cannot_be_listed_and_unknown_routes_are_problems(http, path, status):
    assert http.get(path).json()["status"] == status


def test_a_bug_is_a_500_that_gives_nothing_away(http, clip, monkeypatch):
    path = open_session(http, clip)
    monkeypatch.setattr(Session, "step", lambda *_, **__: {}["secret"])
    response = http.post(f"{path}/frames", content=clip.jpegs[1])
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert "secret" not in response.text


def test_a_frame_that_finds_no_memory_to_decode_in_can_be_sent_again(http, clip, monkeypatch):
    path = open_session(http, clip)
    with monkeypatch.context() as short:
        short.setattr(cv2, "imdecode", Mock(side_effect=MemoryError))
        response = http.post(f"{path}/frames", content=clip.jpegs[1])
    assert (response.status_code, response.json()["code"]) == (503, "overloaded")
    assert box_in(http.post(f"{path}/frames", content=clip.jpegs[1]).json()) == clip.jpeg_boxes[0]


def test_the_catalog_has_presets_schemas_and_limits_but_no_secrets(serve, connect_to):
    http = connect_to(serve(api_key="secret", max_targets=3))
    response = http.get("/v1/trackers", headers={"authorization": "Bearer secret"})
    trackers, limits = response.json()["trackers"], response.json()["limits"]
    assert [tracker["name"] for tracker in trackers] == ["fssl-ct", "sparse-pf"]
    assert trackers[0]["presets"]["paper"].keys() == trackers[0]["parameters"]["properties"].keys()
    assert limits["max_targets"] == 3
    assert "api_key" not in limits


def test_4k_raw_and_8k_jpeg_fit_the_default_limits(http, clip):
    rgba = envelope(bytes(3840 * 2160 * 4), format="rgba32", width=3840, height=2160)
    jpeg = encoded(cv2.resize(clip.frames[0], (7680, 4320), interpolation=cv2.INTER_NEAREST))
    opened = [http.post("/v1/sessions", params=clip.query, content=body) for body in (rgba, jpeg)]
    assert [response.json()["width"] for response in opened] == [3840, 7680]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_refused(serve, connect_to, clip, chunked):
    http, body = connect_to(serve(max_message_bytes=2000)), bytes(2001)
    response = http.post(
        "/v1/sessions", params=clip.query, content=iter([body]) if chunked else body
    )
    assert (response.status_code, response.json()["code"]) == (413, "message_too_large")


def test_too_many_pixels_are_refused(serve, connect_to, clip):
    png = encoded(np.zeros((1000, 1001), np.uint8), ".png")
    response = connect_to(serve(max_pixels=10**6)).post("/v1/sessions?box=1,1,9,9", content=png)
    assert (response.status_code, response.json()["code"]) == (413, "too_many_pixels")


def test_a_full_server_refuses_new_sessions_and_keeps_the_old(serve, connect_to, clip):
    http = connect_to(serve(max_sessions=1))
    path = open_session(http, clip)
    refused = http.post("/v1/sessions", params=clip.query, content=clip.jpegs[0])
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert http.delete(path).status_code == 204
    open_session(http, clip)


def test_only_an_idle_session_expires(serve, connect_to, clip):
    http = connect_to(serve(idle_seconds=0.6))
    busy, idle = open_session(http, clip), open_session(http, clip)

    def idle_has_expired():
        assert http.post(f"{busy}/frames", content=clip.jpegs[0]).is_success
        return http.get(idle).status_code == 404

    began = time.monotonic()
    wait_until(idle_has_expired)
    assert time.monotonic() - began > 0.4


def test_metrics_count_sessions_frames_stages_and_errors(serve, connect_to, clip):
    url = serve()
    http = connect_to(url)
    path = open_session(http, clip)
    for body in (clip.jpegs[1], b"junk", clip.jpegs[2]):
        http.post(f"{path}/frames", content=body)
    assert metric(url, "keepsight_sessions") == 1
    assert metric(url, "keepsight_targets", status="tracking") == 1
    assert metric(url, "keepsight_frames_total") == 2
    assert metric(url, "keepsight_stage_seconds_sum", stage="decode") > 0
    assert metric(url, "keepsight_errors_total", code="invalid_frame") == 1
    assert metric(url, "keepsight_queued_bytes") == 0


def test_the_listed_settings_for_detections_are_taken_in_params(http, clip):
    listed = http.get("/v1/trackers").json()["settings"]["properties"]
    names = "start_score max_unconfirmed keep_lost max_lateness first_id inherited_ids"
    assert list(listed) == names.split()
    params = {name: schema["default"] for name, schema in listed.items()}
    query = clip.query | {"params": json.dumps(params)}
    assert http.post("/v1/sessions", params=query, content=clip.jpegs[0]).json()["params"] == params
