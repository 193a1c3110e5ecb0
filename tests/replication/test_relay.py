"""`/watch` across replicas, which must look as it does on one server."""

import time

import pytest

from keepsight_service.replication import checkpoints, relay
from tests.support.programs import wait_until
from tests.support.replicas import close_code, restart_without, tracked, url_of, watch
from tests.support.servers import Forwarder, ServerProcess, metric
from tests.support.wire import ask, box_in, envelope, open_session, receive, stream


@pytest.fixture
def quick_asks(monkeypatch):
    monkeypatch.setattr(relay, "ASK_SECONDS", 0.05)


@pytest.fixture(params=["one server", "two replicas"])
def servers(request):
    """Where a session is, and where it is watched."""
    if request.param == "one server":
        return [request.getfixturevalue("http")] * 2
    replica = request.getfixturevalue("replica")
    return replica(), replica()


def test_watchers_get_the_last_result_and_all_that_follow_until_the_end(servers, clip):
    owner, other = servers
    path = open_session(owner, clip)
    with stream(url_of(owner), f"{path}/stream") as camera:
        results = [ask(camera, clip.jpegs[1])]
        with watch(other, path) as first, watch(other, path) as second:
            assert [receive(first), receive(second)] == results * 2
            for jpeg in clip.jpegs[2:]:
                results.append(ask(camera, jpeg))
                assert receive(first) == results[-1]
            assert [receive(second) for _ in results[1:]] == results[1:]
            owner.delete(path)
            for socket in (first, second):
                assert (receive(socket)["code"], close_code(socket)) == ("session_not_found", 4404)
    assert list(map(box_in, results)) == clip.jpeg_boxes
    wait_until(lambda: metric(url_of(other), "keepsight_watchers") == 0)


def test_a_correction_is_sent_and_a_retry_or_an_error_is_not(servers, clip):
    owner, other = servers
    path = open_session(owner, clip)
    with watch(other, path) as socket:
        assert receive(socket)["seq"] == 0
        tracked(owner, path, envelope(clip.jpegs[0], seq=0))
        assert owner.post(f"{path}/frames", content=b"junk").status_code == 422
        corrected = tracked(owner, path, envelope(clip.jpegs[0], seq=0, set={"b": [9, 9, 30, 30]}))
        assert receive(socket)["targets"] == corrected["targets"]
        tracked(owner, path, clip.jpegs[1])
        assert receive(socket)["seq"] == 1


def test_an_unknown_session_or_parameter_is_refused(servers, clip):
    owner, other = servers
    with watch(other, "/v1/sessions/none") as socket:
        assert receive(socket)["code"] == "session_not_found"
    with stream(url_of(other), f"{open_session(owner, clip)}/watch?mode=latest") as socket:
        assert receive(socket)["code"] == "invalid_request"


def test_watchers_follow_a_session_between_replicas(replica, clip, monkeypatch):
    monkeypatch.setattr(relay, "ASK_SECONDS", 60)  # a new owner is asked at once
    replicas = replica(), replica(), replica()
    path = open_session(replicas[0], clip)
    with watch(replicas[0], path) as near, watch(replicas[2], path) as far:
        assert receive(near)["seq"] == receive(far)["seq"] == 0
        for seq, jpeg in enumerate(clip.jpegs[1:8], 1):
            result = tracked(replicas[seq % 2], path, jpeg)
            assert box_in(receive(near)) == box_in(receive(far)) == box_in(result)
    assert metric(url_of(replicas[2]), "keepsight_sessions") == 0


def test_watchers_follow_a_failover_and_never_go_back(replica, redis_server, connect_to, clip):
    heir, other = replica(), replica()
    with ServerProcess(redis=redis_server.url, checkpoint_seconds=60) as server:
        owner = connect_to(server.url)
        path = open_session(owner, clip)
        tracked(owner, path, clip.jpegs[1])
        tracked(owner, path, clip.jpegs[2])
        with watch(other, path) as before:
            assert receive(before)["seq"] == 2
            server.kill()
            with watch(heir, path) as after:
                assert receive(after)["seq"] == 0  # the checkpoint
                for jpeg in clip.jpegs[1:4]:
                    tracked(heir, path, jpeg)
                assert [box_in(receive(after)) for _ in range(3)] == clip.jpeg_boxes[:3]
            assert box_in(receive(before)) == clip.jpeg_boxes[2]


def test_results_go_to_redis_only_while_another_replica_has_watchers(
    replica, redis_server, clip, quick_asks
):
    owner, other = replica(), replica()
    path = open_session(owner, clip)

    def published():
        return redis_server.command("INFO", "commandstats").get("cmdstat_publish", {}).get("calls")

    def frames_publish_nothing():
        before = published()
        for _ in range(10):
            tracked(owner, path, clip.jpegs[0])
        return published() == before

    with watch(owner, path) as socket:
        receive(socket)
        assert frames_publish_nothing()
    with watch(other, path) as socket:
        receive(socket)
        assert not frames_publish_nothing()
    wait_until(frames_publish_nothing)


def test_a_watcher_catches_up_after_redis_restarts_empty(replica, redis_server, clip, monkeypatch):
    monkeypatch.setattr(relay, "_FAILED_ASKS", 60)
    owner, other = replica(), replica()
    path = open_session(owner, clip)
    with watch(other, path) as socket:
        assert receive(socket)["seq"] == 0
        redis_server.kill()
        for jpeg in clip.jpegs[1:3]:
            tracked(owner, path, jpeg)
        redis_server.start()
        assert [box_in(receive(socket)) for _ in range(2)] == clip.jpeg_boxes[:2]


def test_a_long_outage_of_redis_ends_only_the_watches_that_need_it(
    replica, redis_server, clip, quick_asks
):
    owner, other = replica(), replica()
    path = open_session(owner, clip)
    with watch(owner, path) as near, watch(other, path) as far:
        assert receive(near)["seq"] == receive(far)["seq"] == 0
        redis_server.kill()
        assert receive(far)["code"] == "store_unavailable"
        tracked(owner, path, clip.jpegs[1])
        assert receive(near)["seq"] == 1


def test_a_watch_ends_when_a_dead_owners_session_expires(
    replica, redis_server, connect_to, clip, quick_asks
):
    other = replica(idle_seconds=2)
    with (
        ServerProcess(redis=redis_server.url, idle_seconds=2) as owner,
        watch(other, open_session(connect_to(owner.url), clip)) as socket,
    ):
        assert receive(socket)["seq"] == 0
        owner.kill()
        assert receive(socket)["code"] == "session_not_found"


@pytest.mark.parametrize("command", ["FLUSHALL", "DEL keepsight:session:{id}"])
def test_a_watch_goes_on_when_a_running_redis_loses_the_session(
    replica, redis_server, clip, quick_asks, command
):
    owner, other = replica(checkpoint_seconds=0.05), replica()
    path = open_session(owner, clip)
    with watch(other, path) as socket:
        assert receive(socket)["seq"] == 0
        assert redis_server.command(*command.format(id=path.rpartition("/")[2]).split())
        time.sleep(0.4)  # several asks
        tracked(owner, path, clip.jpegs[1])
        assert box_in(receive(socket)) == clip.jpeg_boxes[0]
        owner.delete(path)
        assert receive(socket)["code"] == "session_not_found"


def test_a_watch_goes_on_however_late_the_owner_returns_to_an_empty_redis(
    replica, redis_server, clip, quick_asks, monkeypatch
):
    monkeypatch.setattr(relay, "_FAILED_ASKS", 600)
    monkeypatch.setattr(checkpoints, "_LATE_RECOVERY_SECONDS", 0)
    with Forwarder(redis_server.port) as network:
        owner, other = replica(redis=f"redis://127.0.0.1:{network.port}"), replica()
        path = open_session(owner, clip)
        with watch(other, path) as socket:
            assert receive(socket)["seq"] == 0
            restart_without(network, redis_server, other)
            time.sleep(1.6)
            network.lead_to(redis_server.port)
            tracked(owner, path, clip.jpegs[1])
            assert box_in(receive(socket)) == clip.jpeg_boxes[0]


def test_a_watch_ends_if_the_owner_never_returns_to_an_empty_redis(
    replica, redis_server, clip, quick_asks, monkeypatch
):
    monkeypatch.setattr(relay, "_FAILED_ASKS", 600)
    with Forwarder(redis_server.port) as network:
        owner, other = replica(redis=f"redis://127.0.0.1:{network.port}"), replica(idle_seconds=1.5)
        with watch(other, open_session(owner, clip)) as socket:
            assert receive(socket)["seq"] == 0
            restart_without(network, redis_server, other)
            assert receive(socket)["code"] == "session_not_found"
