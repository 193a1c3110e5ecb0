"""`/watch` on one server."""

import json

import pytest
from websockets.frames import Opcode

from keepsight_service.api.watchers import MAX_UNREAD
from tests.support.raw import frame, frame_header
from tests.support.replicas import close_code, tracked, url_of, watch
from tests.support.servers import ServerProcess, metric
from tests.support.wire import open_session, receive, stream


def test_a_frame_is_refused_before_it_is_all_there_and_is_not_tracked(http, raw, clip):
    path = open_session(http, clip)
    client = raw(url_of(http)).open_stream(f"{path}/watch")
    assert client.message()["seq"] == 0
    client.send(frame_header(2**24), clip.jpegs[1], bytes(2**17))
    assert (client.message()["code"], client.message()) == ("invalid_request", 4422)
    assert http.get(path).json()["seq"] == 0


def test_a_watcher_is_behind_the_key_and_the_limit_on_connections(serve, connect_to, clip):
    http = connect_to(serve(api_key="key", max_connections=1))
    http.headers["authorization"] = "Bearer key"
    path = open_session(http, clip)
    with watch(http, path) as socket:
        assert receive(socket)["code"] == "unauthorized"
    with_key = {"additional_headers": {"authorization": "Bearer key"}}
    with stream(url_of(http), f"{path}/watch", **with_key) as first:
        assert receive(first)["seq"] == 0
        assert metric(url_of(http), "keepsight_memory_bytes", "key", use="connections") > 0
        with stream(url_of(http), f"{path}/watch", **with_key) as second:
            assert receive(second)["code"] == "server_full"


def test_watching_does_not_keep_a_session_from_expiring(serve, connect_to, clip):
    http = connect_to(serve(idle_seconds=1))
    with watch(http, open_session(http, clip)) as socket:
        assert receive(socket)["seq"] == 0
        assert "expired" in receive(socket)["detail"]


@pytest.mark.parametrize("catches_up", [True, False])
def test_a_watcher_that_is_behind_gets_the_newest_result(http, raw, clip, catches_up):
    path, last = open_session(http, clip), 2 * MAX_UNREAD
    slow = raw(url_of(http)).open_stream(f"{path}/watch")
    seqs = [slow.message()["seq"]]
    with watch(http, path) as prompt:
        assert receive(prompt)["seq"] == 0
        for seq in range(1, last + 1):
            tracked(http, path, clip.jpegs[0])
            assert receive(prompt)["seq"] == seq
    if not catches_up:
        http.delete(path)
    while seqs[-1] != last:
        match slow.next_frame():
            case Opcode.TEXT, text:
                seqs.append(json.loads(text)["seq"])
            case Opcode.PING, payload if catches_up:
                slow.send(frame(payload, Opcode.PONG))
    assert seqs == [*range(MAX_UNREAD), last]


def test_a_shutdown_tells_watchers_to_connect_again(connect_to, clip):
    with ServerProcess() as server:
        http = connect_to(server.url)
        with watch(http, open_session(http, clip)) as socket:
            assert receive(socket)["seq"] == 0
            assert server.stop() == 0
            assert (receive(socket)["code"], close_code(socket)) == ("shutting_down", 1012)
