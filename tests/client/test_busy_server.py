"""A 503 is retried, on the same connection if there is one, and then raised by its own code."""

import itertools
import threading
from contextlib import ExitStack, closing

import pytest

from keepsight_service.client import Client, ServiceError
from tests.client.drivers import INTERRUPTED
from tests.client.link import Link
from tests.support.clips import boxes_of
from tests.support.programs import wait_until
from tests.support.servers import metric


@pytest.mark.parametrize("code", ["server_full", "overloaded", "store_unavailable"])
def test_an_update_is_sent_again(driver_type, link, clip, refuse, code):
    refuse([True, True, False] * 3, code)
    with driver_type(link.url, clip.frames[0], clip.box) as driver:
        results = [driver.update(frame) for frame in clip.frames[1:4]]
    assert (boxes_of(results), link.streams_opened) == (clip.boxes[:3], 1)


@pytest.mark.parametrize("depth", [1, 4, 16])
def test_a_stream_keeps_its_order_and_loses_no_frame(driver_type, link, clip, refuse, depth):
    refuse(itertools.cycle([True, False, False, True, True, False, False, False]))
    with driver_type(link.url, clip.frames[0], clip.box) as driver:
        results = driver.rest(driver.session.stream(clip.frames[1:], depth=depth))
    assert (boxes_of(results), link.streams_opened) == (clip.boxes, 1)


@pytest.mark.parametrize("depth", [1, 4])
def test_a_lasting_refusal_is_raised_in_its_turn(driver_type, link, clip, refuse, depth):
    refuse(itertools.chain([False] * 2, itertools.repeat(True)), "server_full")
    frames, results = iter([*clip.jpegs[1:3], clip.jpegs[0], *clip.jpegs[3:]]), []
    with driver_type(link.url, clip.jpegs[0], clip.box, reconnect_seconds=0.2) as driver:
        stream = driver.session.stream(frames, depth=depth)
        with pytest.raises(ServiceError) as caught:
            results.extend(iter(lambda: driver.next(stream), None))
        assert (caught.value.code, len(results)) == ("server_full", 2)
        refuse([])
        results += driver.rest(driver.session.stream(frames, depth=depth))
    assert (boxes_of(results), link.streams_opened) == (clip.jpeg_boxes, 1)


def test_an_interrupted_retry_loses_nothing(driver_type, server_url, clip, refuse):
    refuse(itertools.repeat(True))
    with driver_type(server_url, clip.frames[0], clip.box) as driver:
        reused = clip.frames[1].copy()
        assert driver.update(reused, patience=3) is INTERRUPTED
        reused[:] = 0
        refuse([])
        assert boxes_of(driver.rest(driver.session.stream(clip.frames[2:5]))) == clip.boxes[:4]


def test_opening_waits_for_room(driver_type, serve, clip):
    url = serve(max_sessions=1)

    def make_room():
        wait_until(lambda: metric(url, "keepsight_errors_total", code="server_full") > 1)
        first.close()

    with Client(url) as client, client.open(clip.jpegs[0], clip.box) as first:
        with pytest.raises(ServiceError) as caught:
            driver_type(url, clip.jpegs[0], clip.box, reconnect_seconds=0)
        assert caught.value.code == "server_full"
        threading.Thread(target=make_room).start()
        with driver_type(url, clip.jpegs[0], clip.box) as driver:
            assert driver.update(clip.jpegs[1]).seq == 1


def test_a_stream_or_a_watch_that_finds_no_room_says_so(serve, clip):
    url = serve(max_connections=2)
    with Link(url) as link, ExitStack() as stack:
        client = stack.enter_context(Client(link.url, reconnect_seconds=0.2))
        session = client.open(clip.jpegs[0], clip.box)
        watches = [stack.enter_context(closing(client.watch(session.id))) for _ in range(3)]
        with pytest.raises(ServiceError) as watching:
            list(map(next, watches))
        assert link.streams_opened > len(watches)
        with pytest.raises(ServiceError) as updating:
            session.update(clip.jpegs[1])
    assert (watching.value.code, updating.value.code) == ("server_full", "server_full")


def test_a_proxys_own_503_is_retried_as_a_lost_connection_is(driver_type, link, clip):
    link.streams_to_refuse = 3
    with driver_type(link.url, clip.frames[0], clip.box, reconnect_seconds=1) as driver:
        results = [driver.update(clip.frames[1])]
        assert (boxes_of(results), link.streams_opened) == (clip.boxes[:1], 4)
        link.streams_to_refuse = 1000
        link.cut()
        with pytest.raises(ServiceError, match="HTTP 503") as caught:
            driver.update(clip.frames[2])
    assert caught.value.code == "unreachable"
