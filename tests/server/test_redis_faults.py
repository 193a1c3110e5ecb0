"""What replicas say and do when Redis is down, full, read-only or rolled back."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pytest

from keepsight import KeepsightError
from keepsight_service.replication.shared import SharedRegistry
from keepsight_service.replication.store import LEASE_SECONDS, Store
from keepsight_service.server import Settings, running
from keepsight_service.sessions import restore_session
from tests.support.programs import free_port, wait_until
from tests.support.servers import Forwarder, RedisProcess, ServerProcess, metric
from tests.support.wire import ask, box_in, envelope, open_session, receive, stream


def wait_for_redis(up, *replicas):
    for http in replicas:
        wait_until(lambda http=http: metric(str(http.base_url), "keepsight_redis_up") == up)


def post(http, path, content):
    return http.post(f"{path}/frames", content=content)


def assert_gone(path, clip, *replicas):
    for http in replicas:
        assert post(http, path, clip.jpegs[1]).json()["code"] == "session_not_found"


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


def test_a_checkpoint_that_a_restart_lost_is_no_longer_reported(
    replica, redis_server, clip, monkeypatch
):
    http = replica()
    path = open_session(http, clip)
    monkeypatch.setattr(SharedRegistry, "_save_if_changed", lambda *_: None)
    redis_server.kill()
    wait_for_redis(0, http)
    redis_server.start()
    wait_for_redis(1, http)
    assert post(http, path, clip.jpegs[1]).json()["checkpoint"] is None


def test_a_correction_of_a_saved_frame_is_saved_or_is_no_checkpoint(replica, redis_server, clip):
    http = replica()
    path = open_session(http, clip)
    key = f"keepsight:session:{path.rpartition('/')[2]}"
    result = post(http, path, envelope(clip.jpegs[0], seq=0, set={"car": clip.box})).json()
    assert result["checkpoint"] == 0
    assert b'"car"' in redis_server.command("HGET", key, "data")
    redis_server.fill()
    result = post(http, path, envelope(clip.jpegs[0], seq=0, set={"bus": clip.box})).json()
    assert result["checkpoint"] is None


def test_a_shutdown_that_loses_sessions_says_so(redis_server, replica, connect_to, clip):
    with ServerProcess(redis=redis_server.url) as server:
        http = connect_to(server.url)
        saved = open_session(http, clip)
        redis_server.fill()
        unsaved = open_session(http, clip)
        assert server.stop() == 1
        events = map(json.loads, server.output().splitlines())
    assert [event["sessions"] for event in events if "lost" in event["event"]] == [1]
    other = replica()
    assert [post(other, path, clip.jpegs[1]).status_code for path in (saved, unsaved)] == [200, 404]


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


def test_a_checkpoint_of_the_first_release_is_continued(replica, redis_server):
    data = (Path(__file__).parents[1] / "sessions" / "session-v1.snapshot").read_bytes()
    seq = restore_session(data).seq
    fields = {"epoch": 3, "owner": "a dead replica", "seq": seq, "saves": 0, "data": data}
    redis_server.command("HSET", "keepsight:session:old", *chain(*fields.items()))
    result = post(replica(), "/v1/sessions/old", envelope(seq=seq)).json()
    assert (result["seq"], result["checkpoint"]) == (seq, seq)


def test_a_replica_without_room_leaves_the_session_with_its_owner(replica, clip):
    owner, full = replica(), replica(max_sessions=1)
    path = open_session(owner, clip)
    open_session(full, clip)
    with stream(str(owner.base_url), f"{path}/stream") as socket:
        assert post(full, path, clip.jpegs[1]).json()["code"] == "server_full"
        assert ask(socket, clip.jpegs[1])["seq"] == 1


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("ssl=true", "ssl"),
        ("db=one", "db"),
        ("decode_responses=1", "decode"),
        ("protocol=9", "proto"),
    ],
)
def test_a_bad_option_in_the_url_is_named(query, named):
    with pytest.raises(ValueError, match=named) as caught:
        Settings(redis=f"redis://:hunter2@127.0.0.1:1?{query}")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:wrong@127.0.0.1:{}", "password"),
        ("redis://127.0.0.1:{}", "(?i)auth"),
        ("redis://:right@127.0.0.1:{}/99", "DB index"),
    ],
)
def test_a_url_that_redis_refuses_stops_the_start(serve, redis_server, url, cause):
    redis_server.command("CONFIG", "SET", "requirepass", "right")
    with pytest.raises(KeepsightError, match=cause):
        serve(redis=url.format(redis_server.port))


@pytest.mark.parametrize(("suffix", "named"), [("?ssl=true", "'ssl'"), ("/99", "DB index")])
def test_the_command_stops_with_one_line(redis_server, suffix, named):
    command = [
        "-m",
        "keepsight_service",
        "serve",
        "--port=0",
        f"--redis={redis_server.url}{suffix}",
    ]
    run = subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=60)
    (line,) = run.stderr.splitlines()
    assert (run.returncode, named in line) == (1, True)


def test_no_frame_is_answered_between_a_late_first_checkpoint_and_the_news_of_it(
    replica, redis_server, clip, monkeypatch
):
    """A client keeps no frames until it hears of a checkpoint, so it could not replay those."""
    save = Store.save

    async def slow_save(*arguments):
        await asyncio.sleep(0.1)
        return await save(*arguments)

    monkeypatch.setattr(Store, "save", slow_save)
    http = replica(checkpoint_seconds=0.05)
    redis_server.fill()
    path = open_session(http, clip)
    assert post(http, path, clip.jpegs[0]).json()["checkpoint"] is None
    redis_server.make_room()
    results = (post(http, path, clip.jpegs[0]).json() for _ in range(5000))
    first = next(result for result in results if result["checkpoint"] is not None)
    assert first["checkpoint"] == first["seq"] - 1
