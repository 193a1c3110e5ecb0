"""A slow server is waited for, and a dead one is noticed."""

import asyncio
import threading
from contextlib import suppress

import pytest

from keepsight_service.client import AsyncClient, ServiceError, aio, server, sync
from keepsight_service.client.server import Server
from tests.support.clips import boxes_of


@pytest.fixture
def quick_pings(monkeypatch):
    arguments = Server.websocket_arguments
    monkeypatch.setattr(
        Server, "websocket_arguments", lambda *given: arguments(*given) | {"ping_interval": 0.3}
    )
    for module in (aio, server, sync):
        monkeypatch.setattr(module, "IDLE_PING_TIMEOUT_S", 0.3)


def test_a_pong_that_waits_behind_frames_does_not_end_a_stream(
    driver_type, link, clip, quick_pings
):
    with driver_type(link.url, clip.jpegs[0], clip.box) as driver:
        driver.update(clip.jpegs[1])
        link.flowing.clear()
        threading.Timer(1, link.flowing.set).start()
        results = driver.rest(driver.session.stream(clip.jpegs[2:6]))
    assert (boxes_of(results), link.streams_opened) == (clip.jpeg_boxes[1:5], 1)


def test_an_idle_connection_that_has_died_is_noticed_before_the_next_frame(link, clip, quick_pings):
    async def main():
        async with AsyncClient(link.url) as client, client.open(clip.jpegs[0], clip.box) as session:
            await session.update(clip.jpegs[1])
            link.flowing.clear()
            await asyncio.wait_for(session._connection.result().wait_closed(), 30)
            link.flowing.set()
            return await session.update(clip.jpegs[2])

    assert asyncio.run(main()).targets[0].box == clip.jpeg_boxes[1]


@pytest.mark.parametrize("size", [1000, 30 * 2**20], ids=["unanswered", "unread"])
def test_a_server_that_falls_silent_is_given_up(driver_type, link, clip, size):
    with driver_type(link.url, clip.jpegs[0], clip.box, timeout=1, reconnect_seconds=0) as driver:
        driver.update(clip.jpegs[1])
        link.flowing.clear()
        with pytest.raises(ServiceError) as caught:
            driver.update(bytes(size))
    assert caught.value.code == "unreachable"


def test_short_timeouts_do_not_hide_a_silent_server(link, clip):
    async def main():
        async with AsyncClient(link.url, timeout=1, reconnect_seconds=0) as client:
            session = await client.open(clip.jpegs[0], clip.box)
            link.flowing.clear()
            results = session.stream(clip.jpegs[1:])
            for _ in range(500):
                with suppress(TimeoutError):
                    await asyncio.wait_for(anext(results), 0.05)

    with pytest.raises(ServiceError, match="cannot reach"):
        asyncio.run(main())


def test_a_server_that_is_slow_to_accept_a_stream_is_waited_for(
    driver_type, link, clip, monkeypatch
):
    """A server that is compiling accepts the connection, and answers its request much later."""
    for module in (server, sync):
        monkeypatch.setattr(module, "CONNECT_S", 0.3)
    with driver_type(link.url, clip.jpegs[0], clip.box, timeout=77, reconnect_seconds=0) as driver:
        assert driver.session._server.websocket_arguments("id", "stream")["open_timeout"] == 77
        link.handshake_delay = 0.6
        assert driver.update(clip.jpegs[1]).seq == 1
