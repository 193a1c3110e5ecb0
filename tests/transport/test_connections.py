"""Clients that send too much, too little or nothing, with or without the key."""

import pytest

from keepsight_service.transport import connections
from tests.support.raw import frame, frame_header, head
from tests.support.servers import ServerProcess, metric

REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = head("POST", "/healthz", transfer_encoding="chunked")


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


def test_idle_connections_push_out_the_oldest_and_no_stream(serve, raw, clip, monkeypatch):
    monkeypatch.setattr(connections, "MAX_IDLE", 16)
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 3600)
    url = serve()
    camera = raw(url).open_stream(f"/v1/stream?box={clip.query['box']}")
    oldest, *_, newest = (raw(url) for _ in range(40))
    assert oldest.read_to_end() == b""
    assert newest.send(REQUEST, b"\r\n").response()[0] == 200
    assert camera.send(frame(clip.jpegs[0])).message()["type"] == "session"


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


def test_a_burst_of_requests_is_answered_whole(server_url, raw):
    clients = [raw(server_url) for _ in range(200)]
    for _ in range(2):
        for client in clients:
            client.send(head("POST", "/healthz", content_length=50_000), bytes(50_000))
        assert {client.response()[0] for client in clients} == {405}
