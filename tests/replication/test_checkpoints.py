"""A closed session stays closed, and a live one is found, whatever happens to Redis."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pytest

from keepsight_service.replication.checkpoints import LEASE_SECONDS
from keepsight_service.server import Settings, running
from keepsight_service.sessions import restore_session
from tests.support.programs import free_port, wait_until
from tests.support.replicas import assert_gone, post, restart_without, wait_for_redis, watch
from tests.support.servers import Forwarder, ServerProcess, metric
from tests.support.wire import ask, box_in, envelope, open_session, receive, stream


def test_a_delete_without_redis_is_refused_and_changes_nothing(replica, redis_server, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    redis_server.kill()
    for http in (first, second):
        assert http.delete(path).json()["code"] == "store_unavailable"
    assert box_in(post(first, path, clip.jpegs[1]).json()) == clip.jpeg_boxes[0]


def test_a_session_that_redis_never_heard_of_can_be_closed_without_it(replica, redis_server, clip):
    http = replica()
    redis_server.kill()
    wait_for_redis(0, http)
    path = open_session(http, clip)
    assert http.delete(path).status_code == 204
    redis_server.start()
    wait_for_redis(1, http)
    assert_gone(path, clip, http)


@pytest.mark.parametrize("deleter", [0, 1], ids=["owner", "other"])
def test_a_delete_is_final_in_a_full_redis(replica, redis_server, clip, deleter):
    replicas = replica(), replica()
    saved = open_session(replicas[0], clip)
    redis_server.fill()
    unsaved = open_session(replicas[0], clip)
    assert [replicas[deleter].delete(path).status_code for path in (saved, unsaved)] == [204, 204]
    redis_server.make_room()
    for path in (saved, unsaved):
        assert_gone(path, clip, *replicas, replica())


def test_a_delete_is_final_while_frames_race_it_on_both_replicas(replica, clip):
    replicas = replica(), replica()
    with ThreadPoolExecutor(4) as pool:
        for attempt in range(25):
            path = open_session(replicas[0], clip)
            frames = [pool.submit(post, replicas[n % 2], path, clip.jpegs[1]) for n in range(6)]
            frames[attempt % 3].result()
            assert replicas[attempt % 2].delete(path).status_code == 204
            assert_gone(path, clip, *replicas)
            assert {frame.result().status_code for frame in frames} <= {200, 404, 409}
            assert_gone(path, clip, *replicas)


def test_a_delete_elsewhere_ends_the_stream_as_closed(replica, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    with stream(str(first.base_url), f"{path}/stream") as socket:
        ask(socket, clip.jpegs[1])
        assert [second.delete(path).status_code for _ in range(2)] == [204, 404]
        assert receive(socket)["code"] == "session_not_found"


def test_a_delete_outlives_a_redis_that_returns_as_it_was_before(
    replica, redis_server, connect_to, clip
):
    witness = replica()
    with running(Settings(port=0, redis=redis_server.url)) as url:
        path = open_session(connect_to(url), clip)
        redis_server.command("SAVE")
        assert connect_to(url).delete(path).status_code == 204
    redis_server.kill()
    redis_server.start()
    key = f"keepsight:session:{path.rpartition('/')[2]}"
    wait_until(lambda: redis_server.command("HGET", key, "data") == b"")
    assert_gone(path, clip, witness, replica())


def test_an_owner_that_was_cut_off_learns_of_a_delete(replica, redis_server, clip):
    with Forwarder(redis_server.port) as network:
        owner, other = replica(redis=f"redis://127.0.0.1:{network.port}"), replica()
        path = open_session(owner, clip)
        network.lead_to(free_port(), cut=True)
        wait_for_redis(0, owner)
        assert other.delete(path).status_code == 204
        network.lead_to(redis_server.port)
        wait_until(lambda: metric(str(owner.base_url), "keepsight_sessions") == 0)
        assert_gone(path, clip, owner, other)


def test_an_owner_that_was_frozen_and_lost_its_connection_learns_of_a_delete(
    replica, redis_server, connect_to, clip
):
    other = replica()
    with ServerProcess(redis=redis_server.url) as frozen:
        path = open_session(connect_to(frozen.url), clip)
        with stream(frozen.url, f"{path}/stream") as socket:
            ask(socket, clip.jpegs[1])
            frozen.process.send_signal(signal.SIGSTOP)
            redis_server.command("CLIENT", "KILL", "TYPE", "pubsub")
            time.sleep(LEASE_SECONDS)
            assert other.delete(path).status_code == 204
            socket.send(clip.jpegs[2])
            frozen.process.send_signal(signal.SIGCONT)
            assert receive(socket)["code"] == "session_not_found"


def test_a_checkpoint_of_the_first_release_is_continued(replica, redis_server):
    data = (Path(__file__).parents[1] / "sessions" / "session-v1.snapshot").read_bytes()
    seq = restore_session(data).seq
    fields = {"epoch": 3, "owner": "a dead replica", "seq": seq, "saves": 0, "data": data}
    redis_server.command("HSET", "keepsight:session:old", *chain(*fields.items()))
    result = post(replica(), "/v1/sessions/old", envelope(seq=seq)).json()
    assert (result["seq"], result["checkpoint"]) == (seq, seq)


def test_requests_wait_for_an_owner_that_returns_late_to_an_empty_redis(
    replica, redis_server, clip
):
    def first_result(path):
        with watch(other, path) as socket:
            return receive(socket)

    with Forwarder(redis_server.port) as network, ThreadPoolExecutor(4) as pool:
        owner, other = replica(redis=f"redis://127.0.0.1:{network.port}"), replica()
        paths = [open_session(owner, clip) for _ in range(4)]
        restart_without(network, redis_server, other)
        read = pool.submit(other.get, paths[0])
        sent = pool.submit(post, other, paths[1], clip.jpegs[1])
        watched = pool.submit(first_result, paths[2])
        deleted = pool.submit(other.delete, paths[3])
        time.sleep(1.6)
        network.lead_to(redis_server.port)
        assert [each.result().status_code for each in (read, sent, deleted)] == [200, 200, 204]
        assert watched.result()["seq"] == 0
        assert_gone(paths[3], clip, owner)
