"""The server reads WebSocket frames itself, and decides when a peer is dead."""

import asyncio
import itertools
import json
import random
import time

import pytest
import uvicorn
from websockets.frames import Opcode

from keepsight_service.transport import connections
from keepsight_service.transport.websocket_protocol import SILENCE_SECONDS
from tests.support.clips import decoded, library_boxes
from tests.support.programs import wait_until
from tests.support.raw import frame, frame_header
from tests.support.servers import metric
from tests.support.wire import ask, box_in, envelope, open_session, stream


def pieces(data, chance, most):
    cuts = sorted(chance.choices(range(len(data) + 1), k=chance.randrange(most)))
    return [data[start:end] for start, end in itertools.pairwise([0, *cuts, len(data)])]


def fragments(message, chance):
    parts = pieces(message, chance, 6)
    for index, part in enumerate(parts):
        yield frame(part, Opcode.CONT if index else Opcode.BINARY, fin=index == len(parts) - 1)
        if chance.random() < 0.3:
            yield frame(b"between", Opcode.PING)


@pytest.mark.parametrize("loop", ["uvloop", "asyncio"])
def test_messages_may_be_fragmented_and_arrive_cut_anywhere(
    serve, connect_to, raw, clip, monkeypatch, loop
):
    if loop == "asyncio":
        monkeypatch.setattr(uvicorn.Config, "get_loop_factory", lambda _: asyncio.SelectorEventLoop)
    url, chance = serve(), random.Random(0)
    client = raw(url).open_stream(f"{open_session(connect_to(url), clip)}/stream")
    size = {"format": "bgr24", "width": 320, "height": 240}
    for image in clip.frames[1:]:
        for part in fragments(envelope(image.tobytes(), **size), chance):
            for piece in (*pieces(part[:14], chance, 3), *pieces(part[14:], chance, 3)):
                client.send(piece)
                time.sleep(0.001)  # so that most are read apart
    expected = library_boxes([decoded(clip.jpegs[0]), *clip.frames[1:]], clip.box)
    assert [box_in(client.message()) for _ in expected] == expected


def test_thousands_of_tiny_frames_in_one_read_are_each_answered(server_url, http, raw, clip):
    client = raw(server_url).open_stream(f"{open_session(http, clip)}/stream")
    client.send((frame(b"") + frame(b"1", Opcode.PING)) * 1000)
    opcodes = [client.next_frame()[0] for _ in range(2000)]
    assert (opcodes.count(Opcode.TEXT), opcodes.count(Opcode.PONG)) == (1000, 1000)


def test_a_fragmented_message_over_the_limit_gets_one_error(serve, connect_to, raw, clip):
    url = serve(max_message_bytes=200_000)
    client = raw(url).open_stream(f"{open_session(connect_to(url), clip)}/stream")
    client.send(
        frame(envelope(bytes(150_000), seq=9), fin=False),
        frame(bytes(100_000), Opcode.CONT, fin=False),
        frame(b"end", Opcode.CONT),
        frame(clip.jpegs[1]),
    )
    error, result = client.message(), client.message()
    assert (error["code"], error["seq"], result["seq"]) == ("message_too_large", 9, 1)


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"\x82\x01a", 1002),
        (b"\xc2" + frame(b"a")[1:], 1002),
        (b"\x83" + frame(b"a")[1:], 1002),
        (b"\x8b" + frame(b"a")[1:], 1002),
        (frame(b"a", Opcode.CONT), 1002),
        (frame(b"a", fin=False) + frame(b"b"), 1002),
        (frame_header(2**30, Opcode.PING), 1002),
        (frame_header(2**63), 1009),
        (frame((1000).to_bytes(2), Opcode.CLOSE), 1000),
    ],
    ids=[
        "unmasked",
        "compressed",
        "unknown data",
        "unknown control",
        "stray continuation",
        "interleaved",
        "long ping",
        "endless",
        "goodbye",
    ],
)
def test_a_stream_is_closed_with_the_code_of_the_standard(server_url, raw, sent, code):
    assert raw(server_url).open_stream("/v1/stream").send(sent).message() == code


def outlast_the_deadline(meanwhile=lambda: None):
    """With `fast_clock`."""
    for _ in range(2 * SILENCE_SECONDS):
        meanwhile()
        time.sleep(connections.SWEEP_SECONDS)


@pytest.mark.usefixtures("fast_clock")
class TestKeepAlive:
    @pytest.fixture
    def client(self, serve, connect_to, raw, clip):
        self.url = serve()
        return raw(self.url).open_stream(f"{open_session(connect_to(self.url), clip)}/stream")

    @pytest.mark.parametrize("sent", [b"", frame_header(1000) + b"half"], ids=["idle", "midway"])
    def test_a_silent_peer_is_pinged_and_then_dropped(self, client, sent):
        assert client.send(sent).next_frame()[0] == Opcode.PING
        assert client.message() == 1011
        wait_until(lambda: metric(self.url, "keepsight_connections") == 0)

    def test_an_idle_peer_that_answers_pings_stays(self, client, clip):
        for _ in range(4):
            client.send(frame(client.next_frame()[1], Opcode.PONG))
        assert client.send(frame(clip.jpegs[1])).message()["seq"] == 1

    def test_a_frame_may_take_longer_than_the_deadline_to_arrive(self, client, clip):
        message = iter(frame(clip.jpegs[1]))
        outlast_the_deadline(lambda: client.send(bytes([next(message)])))
        assert client.send(bytes(message)).message()["seq"] == 1

    def test_frames_sent_ahead_may_wait_longer_than_the_deadline(self, client, clip, held_steps):
        with held_steps():
            client.send(*map(frame, clip.jpegs[1:5]))
            outlast_the_deadline()
        assert [client.message()["seq"] for _ in range(4)] == [1, 2, 3, 4]
        assert client.message() == 1011  # as it never answered a ping


def test_messages_of_every_length_reach_a_standard_client(server_url, http, clip):
    names = {f"{number:ñ>64}": clip.box for number in range(32)}
    opened = http.post("/v1/sessions?preset=paper", content=envelope(clip.jpegs[0], set=names))
    path = opened.headers["location"]
    with stream(server_url, f"{path}/stream?resume=0") as socket:
        short = socket.recv(20)
        results = [ask(socket, jpeg) for jpeg in clip.jpegs[1:17]]
    with stream(server_url, f"{path}/stream?resume=0") as socket:
        long = socket.recv(20)
    assert len(short) < 126 < 2**16 < len(long)
    assert json.loads(long)["missed"] == results


def test_pings_are_spread_among_results_for_a_client_that_is_behind(server_url, http, raw, clip):
    client = raw(server_url).open_stream(f"{open_session(http, clip)}/stream")
    client.send(frame(envelope(seq=0)) * 1000)
    assert Opcode.PING in [client.next_frame()[0] for _ in range(1000)]


@pytest.mark.parametrize(("padding", "seq"), [(0, 7), (100_000, 1)])
def test_a_refused_message_is_answered_with_its_seq_unless_its_header_is_very_long(
    serve, connect_to, clip, padding, seq
):
    url = serve(max_message_bytes=150_000)
    with stream(url, f"{open_session(connect_to(url), clip)}/stream") as socket:
        error = ask(socket, envelope(bytes(160_000), seq=7, tag="a" * padding or None))
        assert (error["code"], error["seq"]) == ("message_too_large", seq)
        assert ask(socket, clip.jpegs[1])["seq"] == 1
