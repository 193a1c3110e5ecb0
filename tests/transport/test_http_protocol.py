"""HTTP as real clients speak it, and as it may be pipelined, cut up or overlong."""

import random
import re
import socket
import time

import pytest

from tests.support.programs import wait_until
from tests.support.raw import chunked, frame, head, post, upgrade
from tests.support.servers import metric
from tests.support.uploaders import UPLOADERS
from tests.support.wire import box_in, open_session

REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = head("POST", "/healthz", transfer_encoding="chunked")
H2C = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2_settings": "AAMAAABk"}


def statuses(replies):
    return [int(status) for status in re.findall(rb"HTTP/1\.1 (\d+)", replies)]


@pytest.mark.parametrize("upload", UPLOADERS)
def test_real_clients_that_offer_http2_post_frames(server_url, clip, tmp_path, upload):
    assert upload(server_url, clip, tmp_path) == clip.jpeg_boxes[0]


@pytest.mark.parametrize("request_for", [post, chunked])
@pytest.mark.parametrize(
    "offer",
    [H2C, {"connection": "upgrade", "upgrade": "TLS/1.3, x"}, H2C | {"upgrade": "websocket"}],
    ids=["h2c", "unknown", "websocket"],
)
def test_an_upgrade_on_a_post_is_ignored_and_the_connection_goes_on(
    server_url, http, raw, clip, request_for, offer
):
    client, route = raw(server_url), f"{open_session(http, clip)}/frames"
    for jpeg, box in zip(clip.jpegs[1:3], clip.jpeg_boxes, strict=False):
        assert box_in(client.send(request_for(route, jpeg, **offer)).response()[1]) == box
    assert client.send(head("GET", "/healthz", **H2C)).response()[0] == 200


@pytest.mark.parametrize("request_for", [post, chunked])
@pytest.mark.parametrize("count", [1, 3])
def test_a_client_that_shuts_its_side_is_answered(server_url, http, raw, clip, request_for, count):
    route = f"{open_session(http, clip)}/frames"
    client = raw(server_url).send(*(request_for(route, jpeg) for jpeg in clip.jpegs[1 : count + 1]))
    client.socket.shutdown(socket.SHUT_WR)
    assert statuses(client.read_to_end()) == [200] * count


def test_a_body_that_a_half_close_cuts_short_is_not_tracked(server_url, http, raw, clip):
    path = open_session(http, clip)
    client = raw(server_url).send(post(f"{path}/frames", clip.jpegs[1] + bytes(9))[:-1])
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_to_end() == b""
    assert http.get(path).json()["seq"] == 0


def test_a_client_that_pipelines_and_leaves_causes_no_error(
    serve, connect_to, raw, clip, held_steps, caplog
):
    url = serve()
    http = connect_to(url)
    path = open_session(http, clip)
    with held_steps() as entered:
        client = raw(url).send(*(post(f"{path}/frames", jpeg) for jpeg in clip.jpegs[1:3]))
        assert entered.acquire(timeout=20)
        client.socket.close()
        http.get("/healthz")  # by which time the server can have seen the close
    wait_until(lambda: metric(url, "keepsight_connections") == 0)
    session = http.get(path).json()
    assert box_in(session) == clip.jpeg_boxes[session["seq"] - 1]
    assert not metric(url, "keepsight_errors_total", code="internal_error")
    assert "ERROR" not in caplog.text


def test_an_upgrade_behind_a_post_waits_for_its_answer(server_url, http, raw, clip):
    path = open_session(http, clip)
    client = raw(server_url).send(
        post(f"{path}/frames", clip.jpegs[1]), upgrade(f"{path}/stream"), frame(clip.jpegs[2])
    )
    assert box_in(client.response()[1]) == clip.jpeg_boxes[0]
    assert box_in(client.accepted().message()) == clip.jpeg_boxes[1]


@pytest.mark.parametrize(
    ("bad", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (head("CONNECT", "/"), 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (head("GET", "/", cookie="a" * 66_000), 431),
    ],
    ids=["nonsense", "CONNECT", "HTTP/2", "too long"],
)
def test_a_bad_request_behind_a_post_is_refused_after_it(server_url, http, raw, clip, bad, status):
    client = raw(server_url).send(post(f"{open_session(http, clip)}/frames", clip.jpegs[1]), bad)
    assert statuses(client.read_to_end()) == [200, status]


@pytest.mark.parametrize("seed", range(3))
def test_pipelined_requests_are_answered_in_order_however_they_are_cut(server_url, raw, seed):
    chance, body = random.Random(seed), b"\r\n\r\n\n\r\n0\r\n\r\n"
    kinds = [
        (head("GET", "/healthz"), 200),
        (b"\r\n" + head("GET", "/nowhere", **H2C), 404),
        (post("/healthz", body), 405),
        (chunked("/v1/sessions/restore", body, **H2C), 422),
    ]
    requests, expected = zip(*chance.choices(kinds, k=40), strict=True)
    client, data = raw(server_url), b"".join(requests)
    while data:  # mostly inside an empty line, where one request ends
        cut = data.find(b"\r\n\r\n", chance.randrange(300)) % len(data) + chance.randrange(1, 5)
        client.send(data[:cut])
        data = data[cut:]
        time.sleep(0.002)  # so that most are read apart
    client.socket.shutdown(socket.SHUT_WR)
    assert statuses(client.read_to_end()) == list(expected)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (REQUEST, b"X-Filler: abc\r\n"),
        (REQUEST + b"X-Filler: ", b"a"),
        (b"GET /", b"a"),
        (b"", b"\r\n"),
        (CHUNKED + b"0\r\nX-Trailer: ", b"a"),
        (CHUNKED + b"0\r\n", b"X-Trailer: a\r\n"),
    ],
    ids=["lines", "one line", "URL", "empty lines", "one trailer", "trailers"],
)
def test_a_request_without_end_is_cut_off(server_url, raw, start, piece):
    client = raw(server_url).send(start)
    with pytest.raises(ConnectionError):
        client.send(piece * (64 * 2**20 // len(piece)))


@pytest.mark.usefixtures("fast_clock")
def test_a_client_that_pipelines_without_reading_is_not_buffered_for(serve, raw):
    request = head("GET", "/openapi.json")
    with pytest.raises(ConnectionError):
        raw(serve()).send(request * (64 * 2**20 // len(request)))


@pytest.mark.parametrize("request_for", [lambda path, **h: head("GET", path, **h), upgrade])
@pytest.mark.parametrize(
    "headers",
    [
        {"cookie": "a" * 66_000},
        {f"x{number}": "a" * 6600 for number in range(10)},
        {f"x{number}": 1 for number in range(130)},
    ],
    ids=["one", "all", "many"],
)
def test_headers_past_the_limit_are_a_problem(server_url, raw, request_for, headers):
    status, problem = raw(server_url).send(request_for("/v1/stream", **headers)).response()
    assert (status, problem["code"]) == (431, "headers_too_large")


@pytest.mark.parametrize(
    ("padding", "headers"),
    [
        (0, {"cookie": "a" * 9000}),
        (0, {"cookie": "é" * 32_500}),
        (0, {f"x{number}": "a" * 500 for number in range(120)}),
        (21_000, {}),
    ],
    ids=["9 kB", "one", "many", "URL"],
)
def test_a_head_within_the_limit_serves_for_a_request_and_for_a_stream(
    server_url, raw, clip, padding, headers
):
    query = f"?box={clip.query['box']}&params={{{'%20' * padding}}}"
    client = raw(server_url)
    assert client.send(post(f"/v1/sessions{query}", clip.jpegs[0], **headers)).response()[0] == 201
    client.open_stream(f"/v1/stream{query}", **headers)
    assert client.send(frame(clip.jpegs[0])).message()["type"] == "session"
