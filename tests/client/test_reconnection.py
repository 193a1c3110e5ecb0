import asyncio
import signal

import pytest

from keepsight_service.client import AsyncClient, Client, Frame, ServiceError
from keepsight_service.client.conversation import Conversation
from keepsight_service.server import Settings, running
from tests.support.clips import boxes_of, library_boxes, moving
from tests.support.servers import ServerProcess


@pytest.fixture
def server(redis_server):
    with ServerProcess(redis=redis_server.url, checkpoint_seconds=60) as server:
        yield server


@pytest.fixture
def replace(server, serve, redis_server):
    """`replace(how)` stops the server with that signal, and starts another on its port."""

    def replace(how=signal.SIGKILL):
        server.stop(how)
        serve(port=server.port, redis=redis_server.url)

    return replace


def interrupted(frames, interruption):
    for index, frame in enumerate(frames):
        if index == 12:
            interruption()
        yield frame


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_stream_is_unbroken_by_a_restart(server, replace, clip, how):
    with Client(server.url) as client, client.open(clip.frames[0], clip.box) as session:
        results = list(session.stream(interrupted(clip.frames[1:], lambda: replace(how)), depth=4))
    assert [result.seq for result in results] == list(range(1, len(clip.frames)))
    assert boxes_of(results) == clip.boxes


def test_a_replay_outlasts_503s(server, replace, clip, refuse):
    refuse([False, True, True, False, False, True] * 4)  # by the second server, in this process
    with Client(server.url) as client, client.open(clip.jpegs[0], clip.box) as session:
        assert boxes_of(session.stream(interrupted(clip.jpegs[1:], replace))) == clip.jpeg_boxes


def test_shrunk_windows_give_the_boxes_of_an_unbroken_run_after_a_crash(server, replace, clip):
    with Client(server.url, encoding="jpeg") as client:
        unbroken, crashed = (
            boxes_of(client.open(clip.frames[0], clip.box).stream(frames, depth=4))
            for frames in (clip.frames[1:], interrupted(clip.frames[1:], replace))
        )
    assert crashed == moving(unbroken)


def test_an_async_stream_is_unbroken_by_a_crash(server, replace, clip):
    async def main():
        async with (
            AsyncClient(server.url) as client,
            client.open(clip.jpegs[0], clip.box) as session,
        ):
            return [result async for result in session.stream(interrupted(clip.jpegs[1:], replace))]

    assert boxes_of(asyncio.run(main())) == clip.jpeg_boxes


@pytest.mark.parametrize("paused", [0, 4])
def test_corrections_survive_a_crash(server, replace, clip, paused):
    x, y, width, height = clip.truth[paused]
    box = (x - 2, y - 2, width + 4, height + 4)
    with Client(server.url) as client, client.open(clip.frames[0], clip.box) as session:
        list(session.stream(clip.frames[1 : paused + 1]))
        for changes in ({"car": (10, 10, 30, 30)}, {"0": box}):
            session.update(clip.frames[paused], seq=paused, set=changes)
        replace()
        results = list(session.stream(clip.frames[paused + 1 :]))
    assert [target.id for target in results[-1].targets] == ["0", "car"]
    assert boxes_of(results) == library_boxes(clip.frames[paused:], box)


def test_a_snapshot_after_a_crash_has_every_frame(server, replace, clip):
    with Client(server.url) as client, client.open(clip.frames[0], clip.box) as session:
        list(session.stream(clip.frames[1:9]))
        replace()
        assert (
            boxes_of(client.restore(session.snapshot()).stream(clip.frames[9:])) == clip.boxes[8:]
        )


def test_a_crash_beyond_the_replay_buffer_is_an_error_and_not_a_different_result(
    server, replace, clip
):
    with Client(server.url, replay_bytes=30_000) as client:
        session = client.open(clip.jpegs[0], clip.box)
        list(session.stream(clip.jpegs[1:12]))
        replace()
        with pytest.raises(ServiceError, match="back at frame 0"):
            session.update(clip.jpegs[12])
        assert boxes_of(session.stream(clip.jpegs[1:])) == clip.jpeg_boxes


@pytest.mark.parametrize("period", [2, 3, 7])
def test_results_lost_on_the_way_are_each_given_once(server_url, clip, monkeypatch, period):
    receive, replies = Conversation.receive, iter(range(1, 1000))

    def lossy(self, text):
        if next(replies) % period == 0:
            raise ConnectionResetError
        receive(self, text)

    monkeypatch.setattr(Conversation, "receive", lossy)
    with Client(server_url) as client, client.open(clip.jpegs[0], clip.box) as session:
        assert boxes_of(session.stream(clip.jpegs[1:], depth=8)) == clip.jpeg_boxes


def test_receive_gives_the_results_that_have_come_before_a_failure(clip):
    with running(Settings(port=0)) as url:
        session = Client(url, reconnect_seconds=0).open(clip.jpegs[0], clip.box)
        session.send(Frame(clip.jpegs[1]))
        session.snapshot()  # which waits for that frame's result
    with session:
        session.send(Frame(clip.jpegs[2]))
        assert session.receive().targets[0].box == clip.jpeg_boxes[0]
        with pytest.raises(ServiceError, match="cannot reach"):
            session.receive()


def test_a_server_that_stays_away_is_given_up(clip):
    with running(Settings(port=0)) as url:
        session = Client(url, reconnect_seconds=0.2).open(clip.frames[0], clip.box)
        session.update(clip.frames[1])
    with session, pytest.raises(ServiceError) as caught:
        session.update(clip.frames[2])
    assert caught.value.code == "unreachable"
