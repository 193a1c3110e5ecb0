"""Clients that send too much, too little or nothing, with or without the key."""

import asyncio
import socket
from contextlib import ExitStack
from unittest import mock

import pytest
import uvicorn
import uvloop

from keepsight_service.transport import connections
from keepsight_service.transport.http_protocol import HttpProtocol
from keepsight_service.transport.listener import Acceptor, listen
from tests.support.programs import wait_until
from tests.support.raw import frame_header, head, upgrade
from tests.support.servers import ServerProcess, metric

REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = head("POST", "/healthz", transfer_encoding="chunked")


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (REQUEST, b"X-Filler: abc\r\n"),
        (REQUEST + b"X-Filler: ", b"a"),
        (b"GET /", b"a"),
        (CHUNKED + b"0\r\nX-Trailer: ", b"a"),
        (CHUNKED + b"0\r\n", b"X-Trailer: a\r\n"),
        (b"", REQUEST + b"\r\n"),
    ],
    ids=["lines", "one line", "URL", "one trailer", "trailers", "pipelined requests"],
)
def test_a_request_without_end_is_cut_off(server_url, raw, start, piece):
    client = raw(server_url).send(start)
    with pytest.raises(ConnectionError):
        client.send(piece * (64 * 2**20 // len(piece)))


@pytest.mark.parametrize("request_for", [lambda path, **h: head("GET", path, **h), upgrade])
@pytest.mark.parametrize(
    "headers", [{"cookie": "a" * 66_000}, {f"x{number}": 1 for number in range(130)}]
)
def test_headers_past_the_limit_are_a_problem(server_url, raw, request_for, headers):
    status, problem = raw(server_url).send(request_for("/v1/stream", **headers)).response()
    assert (status, problem["code"]) == (431, "headers_too_large")


def test_long_headers_and_a_few_pipelined_requests_are_served(server_url, raw):
    client = raw(server_url)
    for _ in range(3):
        assert client.send(head("GET", "/v1/trackers", cookie="a" * 60_000)).response()[0] == 200
    client.send(head("GET", "/v1/trackers") * 8, head("GET", "/healthz", connection="close"))
    assert client.read_to_end().count(b"HTTP/1.1 200") == 9


def test_a_refused_stream_is_told_why_and_its_message_is_not_kept(serve, raw):
    url = serve(api_key="secret")
    client = raw(url).open_stream("/v1/stream").send(frame_header(120 * 2**20), bytes(8 * 2**20))
    assert [client.message()["code"], client.message()] == ["unauthorized", 4401]
    assert metric(url, "keepsight_queued_bytes", key="secret") == 0


@pytest.mark.usefixtures("fast_clock")
@pytest.mark.parametrize("sent", [b"", REQUEST, REQUEST + b"\r\n" + REQUEST, CHUNKED])
def test_a_connection_without_a_whole_request_times_out(serve, raw, sent):
    reply = raw(serve()).send(sent).read_to_end()
    assert reply.count(b"HTTP/1.1") == sent.count(b"\r\n\r\n")


def test_silent_connections_push_out_the_oldest_and_no_client_with_the_key(serve, raw, monkeypatch):
    monkeypatch.setattr(connections, "LOBBY_SIZE", 16)
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 3600)
    url, request = (
        serve(api_key="secret"),
        head("GET", "/v1/trackers", authorization="Bearer secret"),
    )
    known = raw(url)
    assert known.send(request).response()[0] == 200
    oldest, *_, newest = (raw(url) for _ in range(40))
    assert oldest.read_to_end() == b""
    assert [client.send(request).response()[0] for client in (known, newest)] == [200, 200]


def test_unfinished_headers_push_out_the_oldest(serve_within, raw):
    url = serve_within(64)

    def stall():
        client = raw(url)
        client.send(REQUEST, b"\r\n").response()  # so that the server meets them in order
        return client.send(REQUEST, b"Cookie: ", b"a" * 60_000)

    oldest, *_, newest = (stall() for _ in range(60))
    assert oldest.read_to_end() == b""
    assert newest.send(b"\r\n\r\n").response()[0] == 200


def test_probes_answer_when_descriptors_are_few(connect_to, raw):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))"
    with ServerProcess(prelude=limit) as server:
        streams = [raw(server.url).open_stream("/v1/stream") for _ in range(110)]
        assert "ulimit" in streams[-1].message()["detail"]
        for _ in range(400):
            raw(server.url)
        assert connect_to(server.url).get("/healthz", timeout=5).is_success


def test_without_uvloop_replies_are_not_held_back_by_nagle(serve, connect_to, monkeypatch):
    made, options = HttpProtocol.connection_made, []

    def note_option(protocol, transport):
        made(protocol, transport)
        connection = transport.get_extra_info("socket")
        options.append(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))

    monkeypatch.setattr(uvicorn.Config, "get_loop_factory", lambda _: asyncio.SelectorEventLoop)
    monkeypatch.setattr(HttpProtocol, "connection_made", note_option)
    assert connect_to(serve()).get("/healthz").is_success
    assert options == [1]


def test_of_a_flood_of_connections_probes_and_then_the_newest_that_have_spoken_are_served():
    served = []

    class Noting(asyncio.Protocol):
        def connection_made(self, transport):
            served.append(transport.get_extra_info("peername"))
            transport.close()

    async def accept_all(listener, count):
        accepting = asyncio.create_task(
            Acceptor(listener, lambda _: Noting(), max_waiting=count).run()
        )
        await asyncio.to_thread(wait_until, lambda: len(served) == count)
        accepting.cancel()

    with listen("127.0.0.1", 0) as listener, ExitStack() as stack:
        address = listener.getsockname()
        clients = [stack.enter_context(socket.create_connection(address)) for _ in range(100)]
        for client in clients[30:60]:
            client.send(b"G")
        clients[20].send(head("GET", "/healthz"))
        clients[21].send(head("HEAD", "/readyz"))
        asyncio.run(accept_all(listener, 90))
        silent = [*clients[10:20], *clients[22:30], *clients[60:]]
        order = [clients[21], clients[20], *clients[59:29:-1], *silent]
        assert served == [client.getsockname() for client in order]


def test_a_burst_of_requests_is_answered_whole(server_url, raw):
    clients = [raw(server_url) for _ in range(200)]
    for _ in range(2):
        for client in clients:
            client.send(head("POST", "/healthz", content_length=50_000), bytes(50_000))
        assert {client.response()[0] for client in clients} == {405}


def test_what_a_full_socket_cannot_take_follows_later_and_in_order():
    messages = [bytes([number]) * 100_000 for number in range(40)]

    async def send_all(near, far):
        loop, received = asyncio.get_running_loop(), b""
        transport, _ = await loop.connect_accepted_socket(asyncio.Protocol, near)
        connection = connections.Connection(transport, near, mock.MagicMock())
        for message in messages:
            connection.send(message)
            received += await loop.sock_recv(far, 50_000)  # room, behind what still waits
        assert transport.get_write_buffer_size()
        transport.close()
        while more := await loop.sock_recv(far, 2**20):
            received += more
        return received

    near, far = socket.socketpair()
    with far:
        far.setblocking(False)
        assert uvloop.run(send_all(near, far)) == b"".join(messages)
