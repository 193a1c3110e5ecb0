"""Two replicas and a real Redis."""

import signal
import time

from keepsight_service.replication.store import LEASE_SECONDS
from tests.support.programs import wait_until
from tests.support.servers import ServerProcess, metric
from tests.support.wire import ask, box_in, open_session, receive, stream


def url_of(http):
    return str(http.base_url)


def test_frames_may_alternate_between_replicas(replica, clip):
    replicas = replica(), replica()
    path = open_session(replicas[0], clip)
    results = [
        replicas[index % 2].post(f"{path}/frames", content=jpeg).json()
        for index, jpeg in enumerate(clip.jpegs[1:])
    ]
    assert list(map(box_in, results)) == clip.jpeg_boxes
    assert sorted(metric(url_of(http), "keepsight_sessions") for http in replicas) == [0, 1]


def test_a_stream_on_another_replica_takes_over(replica, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    with stream(url_of(first), f"{path}/stream") as old:
        result = ask(old, clip.jpegs[1])
        with stream(url_of(second), f"{path}/stream?resume=0") as new:
            assert receive(new)["missed"] == [result]
            assert receive(old)["code"] == "taken_over"


def test_reading_a_session_elsewhere_is_current_and_leaves_its_stream(replica, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    with stream(url_of(first), f"{path}/stream") as socket:
        ask(socket, clip.jpegs[1])
        assert second.get(path).json()["seq"] == 1
        assert ask(socket, clip.jpegs[2])["seq"] == 2


def test_a_session_closed_on_one_replica_is_gone_from_all(replica, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    assert second.delete(path).status_code == 204
    assert [http.get(path).status_code for http in (first, second)] == [404, 404]


def test_an_expired_session_is_gone_from_all(replica, clip):
    first, second = replica(idle_seconds=0.2), replica()
    path = open_session(first, clip)
    wait_until(lambda: first.get(path).status_code == 404)
    assert second.get(path).status_code == 404


def test_results_tell_of_periodic_checkpoints(replica, clip):
    http = replica(checkpoint_seconds=0.05)
    path = open_session(http, clip)
    assert wait_until(
        lambda: http.post(f"{path}/frames", content=clip.jpegs[0]).json()["checkpoint"]
    )


def test_a_disconnect_is_checkpointed(replica, clip):
    http = replica()
    path = open_session(http, clip)
    with stream(url_of(http), f"{path}/stream") as socket:
        assert ask(socket, clip.jpegs[1])["checkpoint"] == 0
    wait_until(lambda: metric(url_of(http), "keepsight_checkpoints_total") == 2)
    assert http.post(f"{path}/frames", content=clip.jpegs[2]).json()["checkpoint"] == 1


def test_shutdown_is_checkpointed(replica, redis_server, connect_to, clip):
    with ServerProcess(redis=redis_server.url, checkpoint_seconds=60) as server:
        http = connect_to(server.url)
        path = open_session(http, clip)
        http.post(f"{path}/frames", content=clip.jpegs[1])
        assert server.stop() == 0
    assert (
        box_in(replica().post(f"{path}/frames", content=clip.jpegs[2]).json()) == clip.jpeg_boxes[1]
    )


def test_a_frozen_owner_can_neither_answer_nor_overwrite(replica, redis_server, connect_to, clip):
    other = replica()
    with ServerProcess(redis=redis_server.url, checkpoint_seconds=0.05) as frozen:
        path = open_session(connect_to(frozen.url), clip)
        with stream(frozen.url, f"{path}/stream?resume=0") as socket:
            assert receive(socket)["type"] == "resumed"  # so the stream has its session
            frozen.process.send_signal(signal.SIGSTOP)
            began = time.monotonic()
            for jpeg in clip.jpegs[1:4]:
                other.post(f"{path}/frames", content=jpeg)
            assert time.monotonic() - began > LEASE_SECONDS
            socket.send(clip.jpegs[9])
            frozen.process.send_signal(signal.SIGCONT)
            assert receive(socket)["code"] == "taken_over"
        frozen.stop()
    result = replica().post(f"{path}/frames", content=clip.jpegs[4]).json()
    assert (result["seq"], box_in(result)) == (4, clip.jpeg_boxes[3])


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
