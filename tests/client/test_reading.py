"""Sources that are slow, silent or faulty."""

import asyncio
import queue
import threading
import time

import pytest

from keepsight.errors import FrameError
from keepsight_service.client import AsyncClient, Client, Frame, ServiceError
from tests.support.clips import boxes_of, encoded


@pytest.fixture
def driver(driver_type, server_url, clip):
    with driver_type(server_url, clip.jpegs[0], clip.box) as driver:
        yield driver


def fed_by(frames):
    while frame := frames.get(timeout=30):
        yield frame


@pytest.mark.parametrize("burst", [1, 3])
def test_no_result_waits_for_the_next_frame(driver, clip, burst):
    frames, results = queue.Queue(), []
    stream = driver.session.stream(fed_by(frames))
    for start in range(1, 7, burst):
        for jpeg in clip.jpegs[start : start + burst]:
            frames.put(jpeg)
        results += [driver.next(stream) for _ in range(burst)]
    frames.put(None)
    assert boxes_of(results + driver.rest(stream)) == clip.jpeg_boxes[:6]


def test_no_result_waits_for_the_next_frame_of_an_async_source(server_url, clip):
    async def main():
        answered = asyncio.Semaphore()

        async def camera():
            for jpeg in clip.jpegs[1:7]:
                await answered.acquire()
                yield jpeg

        async with (
            asyncio.timeout(30),
            AsyncClient(server_url) as client,
            client.open(clip.jpegs[0], clip.box) as session,
        ):
            return [answered.release() or result async for result in session.stream(camera())]

    assert boxes_of(asyncio.run(main())) == clip.jpeg_boxes[:6]


def test_a_frame_that_was_being_read_is_not_lost_by_a_new_stream(driver, clip):
    frames = queue.Queue()
    camera = fed_by(frames)
    frames.put(clip.jpegs[1])
    left = driver.session.stream(camera)
    results = [driver.next(left)]
    for jpeg in (*clip.jpegs[2:5], None):
        frames.put(jpeg)
    results += driver.rest(driver.session.stream(Frame(jpeg) for jpeg in camera))
    assert boxes_of(results) == clip.jpeg_boxes[:4]


def test_a_silent_source_does_not_stop_the_next(driver, clip, monkeypatch):
    monkeypatch.setattr("keepsight_service.client.session.LAST_READ_S", 0.05)
    frames = queue.Queue()
    frames.put(clip.jpegs[1])
    results = [driver.next(driver.session.stream(fed_by(frames)))]
    results += driver.rest(driver.session.stream(clip.jpegs[2:5]))
    frames.put(None)
    assert boxes_of(results) == clip.jpeg_boxes[:4]


def test_a_source_is_idle_after_a_break_and_closed_once_it_is_let_go(server_url, clip):
    closed = threading.Event()

    def camera():
        try:
            for jpeg in clip.jpegs[1:6]:
                yield jpeg
                time.sleep(0.05)
        finally:
            closed.set()

    with Client(server_url) as client, client.open(clip.jpegs[0], clip.box) as session:
        frames = camera()
        next(session.stream(frames))
        last = [session.update(jpeg) for jpeg in frames][-1]
        assert last.targets[0].box == clip.jpeg_boxes[4]
        closed.clear()
        next(session.stream(camera()))
        assert closed.wait(10)


def test_at_depth_1_a_source_stays_on_its_callers_thread(driver, clip):
    threads = set()
    frames = (threads.add(threading.current_thread()) or jpeg for jpeg in clip.jpegs[1:4])
    driver.rest(driver.session.stream(frames, depth=1))
    assert threads == {threading.current_thread()}


def test_a_sources_own_error_reaches_the_caller_and_loses_nothing(driver, clip):
    def camera():
        yield from clip.jpegs[1:4]
        raise OSError("unplugged")

    results, stream = [], driver.session.stream(camera())
    with pytest.raises(OSError, match="unplugged"):
        results.extend(iter(lambda: driver.next(stream), None))
    results += driver.rest(driver.session.stream([]))
    assert boxes_of(results) == clip.jpeg_boxes[:3]


def test_the_caller_may_reuse_its_set(driver, clip):
    def camera(changes):
        for index in (1, 2, 3):
            changes.clear()
            changes[f"car {index}"] = clip.box
            yield Frame(clip.jpegs[index], set=changes)

    results = driver.rest(driver.session.stream(camera({})))
    assert [len(result.targets) for result in results] == [2, 3, 4]


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_pixels": 320 * 240}, "too_many_pixels"),
        ({"max_message_bytes": 10**5}, "message_too_large"),
    ],
)
def test_a_frame_over_a_limit_is_a_bad_frame(driver_type, serve, clip, limit, code):
    url, large = serve(**limit), encoded(clip.frames[0].repeat(2, axis=0), ".bmp")
    with driver_type(url, clip.jpegs[0], clip.box) as driver:
        frames = iter([large, *clip.jpegs[1:4]])
        with pytest.raises(FrameError) as caught:
            driver.rest(driver.session.stream(frames))
        assert boxes_of(driver.rest(driver.session.stream(frames))) == clip.jpeg_boxes[:3]
    assert (caught.value.code, isinstance(caught.value, ServiceError)) == (code, True)
    with Client(url) as client, pytest.raises(FrameError):
        client.open(large, clip.box)
