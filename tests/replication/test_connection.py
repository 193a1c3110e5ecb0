"""What replicas do when Redis is down, full, hung or read-only."""

import signal
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed

from keepsight_service.server import Settings, running
from tests.support.programs import wait_until
from tests.support.replicas import assert_gone, post, tracked, url_of, wait_for_redis
from tests.support.servers import Forwarder, RedisProcess, metric
from tests.support.wire import ask, box_in, open_session, receive, stream


def test_a_full_redis_is_no_checkpoint_and_no_reason_for_a_404(replica, redis_server, clip, caplog):
    first, second = replica(checkpoint_seconds=0.05), replica()
    older = open_session(first, clip)
    redis_server.fill()
    newer = open_session(first, clip)
    checkpoints = [post(first, path, clip.jpegs[1]).json()["checkpoint"] for path in (older, newer)]
    assert checkpoints == [0, None]
    for path in (older, newer):
        for response in (second.get(path), post(second, path, clip.jpegs[2])):
            assert (response.status_code, response.json()["code"]) == (503, "store_unavailable")
    wait_for_redis(0, first, second)
    wait_until(lambda: "Redis is full" in caplog.text)

    redis_server.make_room()
    for path in (older, newer):
        assert box_in(post(second, path, clip.jpegs[2]).json()) == clip.jpeg_boxes[1]
    wait_for_redis(1, first, second)


def test_a_demoted_primary_is_left(replica, redis_server, clip):
    with RedisProcess() as promoted, Forwarder(redis_server.port) as address:
        http = replica(redis=f"redis://127.0.0.1:{address.port}")
        path = open_session(http, clip)
        redis_server.command("REPLICAOF", "127.0.0.1", promoted.port)
        wait_for_redis(0, http)
        address.lead_to(promoted.port)
        wait_for_redis(1, http)
        wait_until(lambda: promoted.command("KEYS", "keepsight:session:*"))
        assert post(replica(redis=promoted.url), path, clip.jpegs[1]).json()["seq"] == 1


def test_without_redis_sessions_go_on_and_are_saved_when_it_returns(
    replica, redis_server, clip, caplog
):
    first, second = replica(), replica()
    before = open_session(first, clip)
    redis_server.kill()
    for http in (first, second):
        wait_until(lambda http=http: metric(url_of(http), "keepsight_redis_up") == 0)
    assert "Redis is down" in caplog.text
    during = open_session(first, clip)
    for path in (before, during):
        assert first.post(f"{path}/frames", content=clip.jpegs[1]).is_success
    assert first.get("/readyz").is_success
    assert second.get(before).json()["code"] == "store_unavailable"

    redis_server.start()
    wait_until(lambda: metric(url_of(second), "keepsight_redis_up") == 1)
    for path in (before, during):
        result = second.post(f"{path}/frames", content=clip.jpegs[2])
        assert box_in(result.json()) == clip.jpeg_boxes[1]


def test_a_redis_that_hangs_does_not_stop_a_stream(replica, redis_server, clip):
    http = replica(checkpoint_seconds=0.05)
    with stream(url_of(http), f"{open_session(http, clip)}/stream") as socket:
        redis_server.process.send_signal(signal.SIGSTOP)

        def redis_is_given_up():
            assert ask(socket, clip.jpegs[0])["type"] == "result"
            return metric(url_of(http), "keepsight_redis_up") == 0

        wait_until(redis_is_given_up)
    redis_server.process.send_signal(signal.SIGCONT)


@pytest.fixture(params=["started", "reconnected"])
def in_a_full_redis(request, replica, redis_server):
    """A replica that has connected to a full Redis, where version 8 refuses SUBSCRIBE."""

    def start():
        if request.param == "started":
            redis_server.fill()
            return replica()
        known = {client["id"] for client in redis_server.command("CLIENT LIST")}
        http = replica()
        redis_server.fill()
        for client in redis_server.command("CLIENT LIST"):
            if client["id"] not in known and client["sub"] != "0":
                redis_server.command("CLIENT", "KILL", "ID", client["id"])
        wait_for_redis(0, http)
        return http

    return start


def test_a_replica_that_connects_to_a_full_redis_can_delete(in_a_full_redis, replica, clip, caplog):
    other = replica()
    theirs = open_session(other, clip)
    late = in_a_full_redis()
    own, deleted_elsewhere = open_session(late, clip), open_session(late, clip)
    with stream(url_of(late), f"{deleted_elsewhere}/stream") as socket:
        assert ask(socket, clip.jpegs[1])["checkpoint"] is None
        assert other.delete(deleted_elsewhere).status_code == 204
        with suppress(ConnectionClosed):
            socket.send(clip.jpegs[2])
        assert receive(socket)["code"] == "session_not_found"
    assert [late.delete(path).status_code for path in (own, theirs)] == [204, 204]
    for path in (own, theirs, deleted_elsewhere):
        assert_gone(path, clip, late, other)
    assert "Redis is full" in caplog.text


def test_a_replica_that_connects_to_a_full_redis_is_not_taken_for_dead(
    in_a_full_redis, replica, redis_server, connect_to, clip
):
    other = replica()
    with running(Settings(port=0, redis=redis_server.url)) as url:
        orphan = open_session(connect_to(url), clip)
    late = in_a_full_redis()
    paths = orphan, open_session(late, clip)
    for path in paths:
        assert box_in(tracked(late, path, clip.jpegs[1])) == clip.jpeg_boxes[0]
        for response in (other.get(path), post(other, path, clip.jpegs[2])):
            assert response.json()["code"] == "store_unavailable"

    redis_server.make_room()
    wait_for_redis(1, late)
    for path in paths:
        assert box_in(tracked(other, path, clip.jpegs[2])) == clip.jpeg_boxes[1]
