import base64
import socket as sockets
from contextlib import contextmanager

import pytest
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from tests.support.programs import wait_until
from tests.support.servers import metric
from tests.support.wire import ask, box_in, envelope, open_session, receive, stream

MODES = pytest.mark.parametrize("mode", ["every", "latest"])


def opening(clip, mode="every"):
    return f"/v1/stream?box={clip.query['box']}&mode={mode}"


def last_words(socket):
    error = receive(socket)
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(20)
    assert error["fatal"]
    return error["code"], closed.value.rcvd.code


@pytest.fixture
def slow_step(held_steps):
    """`with slow_step(socket, frame):` holds the server in that frame until the block ends."""

    @contextmanager
    def hold(socket, frame):
        with held_steps() as entered:
            socket.send(frame)
            assert entered.acquire(timeout=20)
            yield

    return hold


def test_one_stream_opens_a_session_and_tracks_every_frame(server_url, clip):
    with stream(server_url, opening(clip), max_queue=None) as socket:
        for jpeg in clip.jpegs:
            socket.send(jpeg)
        session, *results = (receive(socket) for _ in clip.jpegs)
    assert (session["type"], session["seq"], box_in(session)) == ("session", 0, clip.box)
    assert list(map(box_in, results)) == clip.jpeg_boxes


def test_compression_is_declined(server_url, clip):
    with stream(server_url, opening(clip), compression="deflate") as socket:
        assert "Sec-WebSocket-Extensions" not in socket.response.headers


def test_a_refused_first_frame_may_be_sent_again(server_url, clip):
    with stream(server_url, "/v1/stream") as socket:
        assert ask(socket, clip.jpegs[0])["code"] == "invalid_box"
        session = ask(socket, envelope(clip.jpegs[0], set={"car": clip.box}))
    assert session["targets"][0]["id"] == "car"


@MODES
def test_errors_leave_the_stream_and_the_session_going(serve, clip, mode):
    with stream(serve(max_message_bytes=100_000), opening(clip, mode)) as socket:
        ask(socket, clip.jpegs[0])
        for message, seq, code in [
            (base64.b64encode(clip.jpegs[1]).decode(), 1, "binary_expected"),
            (b"KSF1", 1, "invalid_envelope"),
            (envelope(b"junk", seq=7), 7, "invalid_frame"),
            (envelope(bytes(100_000), seq=8), 8, "message_too_large"),
        ]:
            error = ask(socket, message)
            assert (error["type"], error["seq"], error["code"]) == ("error", seq, code)
        result = ask(socket, clip.jpegs[1])
    assert (result["seq"], box_in(result)) == (1, clip.jpeg_boxes[0])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/v1/sessions/nope/stream", ("session_not_found", 4404)),
        ("/v1/stream?box=1,2", ("invalid_box", 4422)),
        ("/v1/stream?box=1,2,3,4&mode=fast", ("invalid_request", 4422)),
        ("/v1/stream?box=1,2,3,4&tracker=kcf", ("unknown_tracker", 4422)),
        ("/v1/nope", ("not_found", 4404)),
    ],
)
def test_a_refused_stream_is_told_why_and_closed(server_url, path, expected):
    with stream(server_url, path) as socket:
        assert last_words(socket) == expected


@pytest.mark.parametrize("numbered", [True, False])
def test_latest_skips_to_the_newest_frame(serve, clip, slow_step, numbered):
    url = serve()
    frames = [envelope(j, seq=seq) if numbered else j for seq, j in enumerate(clip.jpegs[:7])]
    with stream(url, opening(clip, "latest")) as socket:
        ask(socket, frames[0])
        with slow_step(socket, frames[1]):
            for frame in frames[2:]:
                socket.send(frame)
            socket.ping().wait(20)  # answered once the server has read all before it
            wait_until(lambda: metric(url, "keepsight_queued_bytes") < 2.5 * len(frames[1]))
        results = [receive(socket), receive(socket)]
    assert [(r["seq"], r["dropped"]) for r in results] == [(1, []), (6, [2, 3, 4, 5])]
    assert metric(url, "keepsight_dropped_frames_total") == 4
    assert metric(url, "keepsight_queued_bytes") == 0


def test_latest_never_skips_a_correction(server_url, clip, slow_step):
    with stream(server_url, opening(clip, "latest")) as socket:
        ask(socket, clip.jpegs[0])
        with slow_step(socket, clip.jpegs[1]):
            socket.send(envelope(clip.jpegs[2], set={"car": [5, 5, 20, 20]}))
            socket.send(clip.jpegs[3])
            socket.ping().wait(20)
        assert [len(receive(socket)["targets"]) for _ in range(3)] == [1, 2, 2]


def test_frames_past_the_queued_bytes_are_refused(serve, connect_to, clip, slow_step):
    limit = len(clip.jpegs[1]) * 3 // 2
    url = serve(max_message_bytes=limit, max_queued_bytes=limit)
    http = connect_to(url)
    other = open_session(http, clip)
    with stream(url, opening(clip)) as socket:
        ask(socket, clip.jpegs[0])
        with slow_step(socket, clip.jpegs[1]):
            refused = http.post(f"{other}/frames", content=clip.jpegs[1])
        receive(socket)
    assert (refused.status_code, refused.json()["code"]) == (503, "overloaded")
    assert http.post(f"{other}/frames", content=clip.jpegs[1]).json()["seq"] == 1


def test_a_new_stream_takes_over_and_can_ask_for_what_it_missed(server_url, http, clip):
    path = open_session(http, clip)
    with stream(server_url, f"{path}/stream") as old:
        results = [ask(old, jpeg) for jpeg in clip.jpegs[1:4]]
        with stream(server_url, f"{path}/stream?resume=1") as new:
            assert receive(new) == {"type": "resumed", "seq": 3, "missed": results[1:]}
            assert last_words(old) == ("taken_over", 4409)
            assert box_in(ask(new, clip.jpegs[4])) == clip.jpeg_boxes[3]


@MODES
def test_closing_a_session_ends_its_stream(server_url, http, clip, mode):
    with stream(server_url, opening(clip, mode)) as socket:
        http.delete(f"/v1/sessions/{ask(socket, clip.jpegs[0])['id']}")
        assert last_words(socket) == ("session_not_found", 4404)


def test_a_stream_that_sends_no_first_frame_is_closed(serve, clip):
    with stream(serve(idle_seconds=0.1), opening(clip)) as socket:
        assert last_words(socket) == ("request_timeout", 4408)


def test_connections_past_the_limit_are_refused_but_health_checks_are_not(serve, connect_to, clip):
    url = serve(max_connections=1)
    http = connect_to(url)
    with stream(url, opening(clip)), stream(url, opening(clip)) as second:
        assert last_words(second) == ("server_full", 4503)
        assert http.get("/v1/trackers").status_code == 503
        assert http.get("/healthz").status_code == 200
    wait_until(lambda: http.get("/v1/trackers").is_success)


@contextmanager
def client_that_stops_reading(http, clip, mode):
    """Sends frames until the server takes no more, and gives the session's path."""
    boxes = {"box": [clip.query["box"]] * 30}  # for long results, which soon fill the buffers
    path = http.post("/v1/sessions", params=boxes, content=clip.jpegs[0]).headers["location"]
    host, port = http.base_url.host, http.base_url.port
    protocol = ClientProtocol(parse_uri(f"ws://{host}:{port}{path}/stream?mode={mode}"))
    repeat = Frame(Opcode.BINARY, envelope(bytes(8000), seq=0)).serialize(mask=True)
    with sockets.create_connection((host, port), timeout=20) as connection:
        connection.sendall(protocol.connect().serialize())
        assert connection.recv(4096).startswith(b"HTTP/1.1 101")
        connection.settimeout(1)
        with pytest.raises((TimeoutError, ConnectionError)):
            connection.sendall(repeat * 10_000)
        yield path


@MODES
def test_a_client_that_stops_reading_is_held_back_and_delays_nobody(serve, connect_to, clip, mode):
    url = serve()
    with client_that_stops_reading(connect_to(url), clip, mode) as path:
        assert metric(url, "keepsight_queued_bytes") < 100_000
        with stream(url, f"{path}/stream") as socket:
            assert box_in(ask(socket, clip.jpegs[1])) == clip.jpeg_boxes[0]


@pytest.mark.usefixtures("fast_clock")
def test_a_client_that_stops_reading_is_dropped_in_time(serve, connect_to, clip):
    url = serve()
    with client_that_stops_reading(connect_to(url), clip, "every"):
        wait_until(lambda: metric(url, "keepsight_connections") == 0)
    assert metric(url, "keepsight_errors_total", code="internal_error") == 0
