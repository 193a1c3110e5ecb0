"""The memory budget, as clients meet it. A cap of 64 MiB leaves them 56."""

import gc
import tracemalloc

import numpy as np
import pytest

from keepsight_service.resources import memory
from keepsight_service.sessions import costs
from tests.support.clips import encoded
from tests.support.programs import wait_until
from tests.support.raw import frame, frame_header, head
from tests.support.servers import metric
from tests.support.wire import box_in, envelope, open_session, stream

MIB = 2**20
USES = ("sessions", "connections", "messages", "jobs", "buffers")
LIGHT = {"preset": "paper"}  # quick to start, and counted as any other target


def claimed(url, use):
    return metric(url, "keepsight_memory_bytes", use=use)


def grey_frame(mib, **fields):
    return envelope(bytes(mib * MIB), format="gray8", width=1024, height=mib * 1024, **fields)


def open_with(http, clip, targets, **query):
    query["box"] = [clip.query["box"]] * targets
    return http.post("/v1/sessions", params=query, content=clip.jpegs[0])


def fill_with_targets(http, clip):
    for targets in (16, 1):
        while (response := open_with(http, clip, targets, **LIGHT)).is_success:
            pass
    return response


def test_targets_past_the_budget_are_refused_and_cameras_go_on(serve_within, connect_to, clip):
    url = serve_within(64)
    http = connect_to(url)
    camera, other = open_session(http, clip), open_session(http, clip)
    snapshot = http.get(f"{camera}/snapshot").content
    refused = fill_with_targets(http, clip)
    assert (refused.status_code, refused.json()["code"]) == (503, "server_full")
    assert refused.headers["retry-after"]
    assert 20 * MIB < claimed(url, "sessions") <= 28 * MIB

    addition = envelope(clip.jpegs[1], set={"car": clip.box, "bus": clip.box})
    assert http.post(f"{camera}/frames", content=addition).json()["code"] == "server_full"
    assert http.post("/v1/sessions/restore", content=snapshot).json()["code"] == "server_full"
    result = http.post(f"{camera}/frames", content=clip.jpegs[1]).json()
    assert box_in(result) == clip.jpeg_boxes[0]
    correction = envelope(clip.jpegs[2], set={"0": clip.box})
    assert box_in(http.post(f"{camera}/frames", content=correction).json()) == clip.box

    http.delete(other)
    assert open_with(http, clip, 1).is_success


def test_a_session_counts_for_the_targets_that_it_has_now(serve, connect_to, clip):
    url = serve()
    http = connect_to(url)
    path = open_session(http, clip)
    for changes, targets in [
        ({"a": clip.box, "b": clip.box}, 3),
        ({"c": [0, 0, 0, 0]}, 3),  # which is refused
        ({"a": None, "0": None}, 1),
    ]:
        http.post(f"{path}/frames", content=envelope(clip.jpegs[1], set=changes))
        assert claimed(url, "sessions") == costs.bytes_for(targets)


@pytest.fixture
def never_stalls(monkeypatch):
    monkeypatch.setattr(memory, "STALL_SECONDS", 3600)


def stall_upload(client, path, size):
    return client.send(head("POST", f"{path}/frames", content_length=size), bytes(size - 1))


@pytest.mark.usefixtures("never_stalls")
def test_a_message_that_does_not_fit_is_refused_before_it_is_sent(
    serve_within, connect_to, raw, clip
):
    url = serve_within(64)
    path = open_session(connect_to(url), clip)
    stall_upload(raw(url), path, 20 * MIB)
    wait_until(lambda: claimed(url, "messages") == 20 * MIB)
    message = grey_frame(15, seq=7)

    status, problem = (
        raw(url).send(head("POST", f"{path}/frames", content_length=15 * MIB)).response()
    )
    assert (status, problem["code"]) == (503, "overloaded")

    client = raw(url).open_stream(f"{path}/stream")
    error = client.send(frame_header(len(message)), message[:100_000]).message()
    assert (error["code"], error["seq"], error["fatal"]) == ("overloaded", 7, False)
    result = client.send(message[100_000:], frame(clip.jpegs[1])).message()
    assert box_in(result) == clip.jpeg_boxes[0]


def test_a_camera_takes_the_room_of_a_stalled_upload(serve, connect_to, raw, clip):
    url = serve(max_message_bytes=MIB, max_queued_bytes=MIB)
    http = connect_to(url)
    path = open_session(http, clip)
    stalled = stall_upload(raw(url), path, MIB)
    wait_until(lambda: claimed(url, "messages") == MIB)
    wait_until(lambda: http.post(f"{path}/frames", content=clip.jpegs[1]).is_success)
    status, problem = stalled.response()
    assert (status, problem["code"]) == (503, "overloaded")


def test_a_stalled_stream_loses_its_room_to_an_equal_and_goes_on(
    serve_within, connect_to, raw, clip
):
    url = serve_within(64)
    http = connect_to(url)
    path, other = open_session(http, clip), open_session(http, clip)
    message = grey_frame(16, seq=5)
    stalled = raw(url).open_stream(f"{path}/stream").send(frame_header(len(message)), message[:-9])
    wait_until(lambda: claimed(url, "messages") == len(message))
    wait_until(lambda: http.post(f"{other}/frames", content=message).is_success)
    error = stalled.message()
    assert (error["code"], error["seq"]) == ("overloaded", 5)
    assert stalled.send(message[-9:], frame(clip.jpegs[1])).message()["seq"] == 1


def test_an_upload_to_no_session_is_refused_unread(server_url, raw):
    client = raw(server_url).send(head("POST", "/v1/sessions/0/frames", content_length=60 * MIB))
    assert client.response()[1]["code"] == "session_not_found"


def test_frames_sent_ahead_wait_for_room(serve, clip):
    limit = max(map(len, clip.jpegs))
    url = serve(max_message_bytes=limit, max_queued_bytes=limit)
    with stream(url, f"/v1/stream?box={clip.query['box']}", max_queue=None) as socket:
        for jpeg in clip.jpegs:
            socket.send(jpeg)
        assert not any("error" in socket.recv(20) for _ in clip.jpegs)


def test_what_could_never_fit_is_not_worth_retrying(serve_within, connect_to, clip):
    http = connect_to(serve_within(64))
    path = open_session(http, clip)
    png = encoded(np.zeros((2400, 2400, 3), np.uint16), ".png")
    for route in ("/v1/sessions?box=1,1,9,9", f"{path}/frames"):
        for body, code in [(png, "too_many_pixels"), (bytes(30 * MIB), "message_too_large")]:
            problem = http.post(route, content=body).json()
            assert (problem["status"], problem["code"]) == (413, code)
            assert "memory" in problem["detail"]


def test_a_frame_is_refused_while_there_is_no_room_to_decode_it(serve_within, connect_to, clip):
    http = connect_to(serve_within(64))
    path = open_session(http, clip)
    png = encoded(np.zeros((1700, 1700, 3), np.uint16), ".png")
    assert http.post(f"{path}/frames", content=png).is_success
    fill_with_targets(http, clip)
    assert http.post(f"{path}/frames", content=png).json()["code"] == "overloaded"


def test_a_snapshot_that_is_not_read_counts_until_its_room_is_needed(
    serve_within, connect_to, raw, clip
):
    url = serve_within(64)
    http = connect_to(url)
    path = open_with(http, clip, 24).headers["location"]
    size = len(http.get(f"{path}/snapshot").content)
    raw(url).send(head("GET", f"{path}/snapshot"))
    wait_until(lambda: claimed(url, "buffers") >= size)
    for _ in range(56 * MIB // size):
        client = raw(url)
        wait_until(lambda: http.get(f"{path}/snapshot").is_success)
        client.send(head("GET", f"{path}/snapshot")).socket.recv(1)
    assert claimed(url, "buffers") < 30 * MIB


@pytest.mark.parametrize("mode", ["every", "latest"])
def test_nothing_stays_claimed_however_clients_leave(serve, connect_to, raw, clip, mode):
    url = serve()
    http = connect_to(url)
    paths = [open_session(http, clip) for _ in range(3)]
    jpeg, routes = clip.jpegs[1], [f"{path}/stream?mode={mode}" for path in paths]
    corrections = frame(envelope(jpeg, set={"0": clip.box})) * 20
    multipart = {"content_type": "multipart/form-data; boundary=b", "content_length": MIB}
    clients = [
        raw(url).open_stream(routes[0]).send(corrections),
        raw(url).open_stream(routes[1]).send(frame_header(MIB), jpeg),
        raw(url).open_stream(routes[2]).send(frame(jpeg, fin=False)),
        raw(url).open_stream("/v1/sessions/0/stream").send(frame(jpeg)),
        raw(url).open_stream("/v1/stream").send(frame(b"junk") * 3),
        stall_upload(raw(url), paths[0], MIB),
        raw(url).send(head("POST", f"{paths[0]}/frames", **multipart), b"--b\r\n"),
    ]
    wait_until(lambda: claimed(url, "messages") >= 3 * MIB)
    for path in paths[:2]:
        http.delete(path)
    for client in clients:
        client.socket.close()
    http.delete(paths[2])
    wait_until(lambda: not any(claimed(url, use) for use in USES))


def test_streams_past_the_budget_are_refused(serve_within, connect_to, raw):
    url = serve_within(64)
    clients = [raw(url).open_stream("/v1/stream") for _ in range(160)]
    assert clients[-1].message()["code"] == "server_full"
    assert connect_to(url).get("/healthz").is_success


def test_the_catalog_reports_the_cap(serve_within, connect_to):
    limits = connect_to(serve_within(64)).get("/v1/trackers").json()["limits"]
    assert limits["max_memory_bytes"] == 64 * MIB


@pytest.fixture
def bytes_kept():
    """What the process has allocated since, with no garbage collector to free cycles."""
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()


@pytest.mark.parametrize("mode", ["every", "latest"])
@pytest.mark.parametrize("ending", ["hang up", "delete"])
def test_what_is_released_is_freed_at_once(
    redis_server, serve, connect_to, raw, clip, request, mode, ending
):
    url = serve(redis=redis_server.url) if mode == "latest" else serve()
    http = connect_to(url)
    http.delete(open_session(http, clip))
    metric(url, "keepsight_sessions")
    junk = bytes(4 * MIB)
    bodies = [junk, b"KSF1\xff\xff\xff\xff" + junk, grey_frame(4, set={"0": [0, 0, 0, 0]})]
    bytes_kept = request.getfixturevalue("bytes_kept")

    path = open_with(http, clip, 24).headers["location"]
    client = raw(url).open_stream(f"{path}/stream?mode={mode}")
    opener = raw(url).open_stream("/v1/stream?box=1,1,9,9")
    for body in bodies:
        for route in ("/v1/sessions?box=1,1,9,9", "/v1/sessions/restore", f"{path}/frames"):
            post = head("POST", route, content_length=len(body))
            assert raw(url).send(post, body).response()[0] in (400, 422)
        for each in (client, opener):
            assert each.send(frame_header(len(body)), body).message()["type"] == "error"
    upload = stall_upload(raw(url), path, len(junk))
    for each in (client, opener):
        each.send(frame_header(len(junk)), junk[1:])
    if ending == "delete":
        http.delete(path)
    for each in (client, opener, upload):
        each.socket.close()
    wait_until(lambda: metric(url, "keepsight_connections") == 0)
    http.delete(path)
    wait_until(lambda: bytes_kept() < 3 * MIB, seconds=3)
