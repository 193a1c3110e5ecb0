"""When a session is checkpointed, and what its results say of that."""

import asyncio
import json
import signal
import time
from contextlib import closing
from http.client import HTTPConnection

from keepsight_service.replication import relay
from keepsight_service.replication.checkpoints import LEASE_SECONDS, CheckpointStore
from keepsight_service.replication.ownership import Owner
from keepsight_service.sessions import Session
from tests.support.programs import wait_until
from tests.support.replicas import (
    post,
    tracked,
    url_of,
    wait_for_redis,
    watch,
)
from tests.support.servers import ServerProcess, metric
from tests.support.wire import ask, box_in, envelope, open_session, receive, stream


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


def test_a_checkpoint_that_a_restart_lost_is_no_longer_reported(
    replica, redis_server, clip, monkeypatch
):
    http = replica()
    path = open_session(http, clip)
    monkeypatch.setattr(Owner, "save_if_changed", lambda *_: None)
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


STUCK_ON_FRAME_2 = """
import time
from keepsight_service.sessions import Session
from keepsight_service.transport import http_server

http_server.GRACE_SECONDS = 1
step = Session.step
Session.step = lambda self, *a, **k: time.sleep(60) if self.seq else step(self, *a, **k)
"""


def test_a_shutdown_that_cuts_a_frame_short_counts_its_session_as_lost(
    redis_server, connect_to, clip
):
    settings = {"redis": redis_server.url, "checkpoint_seconds": 60}
    with ServerProcess(prelude=STUCK_ON_FRAME_2, **settings) as server:
        http = connect_to(server.url)
        path = open_session(http, clip)
        tracked(http, path, clip.jpegs[1])
        with closing(HTTPConnection("127.0.0.1", server.port)) as upload:
            upload.request("POST", f"{path}/frames", headers={"Content-Length": len(clip.jpegs[2])})
            wait_until(lambda: metric(server.url, "keepsight_queued_bytes"))
            server.process.terminate()
            wait_until(lambda: "draining" in server.output())
            upload.send(clip.jpegs[2])
            assert server.process.wait(20) == 1
        events = map(json.loads, server.output().splitlines())
    assert [event["sessions"] for event in events if "lost" in event["event"]] == [1]


def test_no_frame_is_answered_between_a_late_first_checkpoint_and_the_news_of_it(
    replica, redis_server, clip, monkeypatch
):
    """A client keeps no frames until it hears of a checkpoint, so it could not replay those."""
    save = CheckpointStore.save

    async def slow_save(*arguments):
        await asyncio.sleep(0.1)
        return await save(*arguments)

    monkeypatch.setattr(CheckpointStore, "save", slow_save)
    http = replica(checkpoint_seconds=0.05)
    redis_server.fill()
    path = open_session(http, clip)
    assert post(http, path, clip.jpegs[0]).json()["checkpoint"] is None
    redis_server.make_room()
    results = (post(http, path, clip.jpegs[0]).json() for _ in range(5000))
    first = next(result for result in results if result["checkpoint"] is not None)
    assert first["checkpoint"] == first["seq"] - 1


def test_a_checkpoint_reads_nothing_of_a_session_while_a_frame_changes_it(
    replica, clip, monkeypatch
):
    step, read_meanwhile = Session.step, []

    def slow_step(session, *arguments, **options):
        result = step(session, *arguments, **options)
        session.__class__ = BeingChanged
        time.sleep(0.1)
        session.__class__ = Session
        return result

    class BeingChanged(Session):
        def __getattribute__(self, name):
            read_meanwhile.append(name)
            return super().__getattribute__(name)

    monkeypatch.setattr(Session, "step", slow_step)
    monkeypatch.setattr(relay, "ASK_SECONDS", 0.02)
    owner, other = replica(checkpoint_seconds=0.02), replica()
    path = open_session(owner, clip)
    with watch(other, path) as socket:
        results = [tracked(owner, path, jpeg) for jpeg in clip.jpegs[1:6]]
        wait_until(lambda: receive(socket)["seq"] == 5)
    assert results[-1]["checkpoint"] > 0
    assert read_meanwhile == []
