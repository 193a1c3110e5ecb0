import asyncio
import time
from contextlib import ExitStack

import pytest

from keepsight_service.client import AsyncClient, Client, ServiceError, watching
from tests.support.programs import free_port, wait_until
from tests.support.servers import metric


@pytest.fixture(params=["sync", "async"])
def watch(request):
    """`watch(url, id)` gives a blocking iterator over either client's results."""

    def watch_async(url, session_id):
        results = AsyncClient(url).watch(session_id)

        async def take():
            return await anext(results, None)

        with asyncio.Runner() as runner:
            yield from iter(lambda: runner.run(take()), None)

    def start(url, session_id):
        sync = request.param == "sync"
        results = Client(url).watch(session_id) if sync else watch_async(url, session_id)
        watches.callback(results.close)
        return results

    with ExitStack() as watches:
        yield start


@pytest.fixture
def session(server_url, clip):
    with Client(server_url) as client, client.open(clip.frames[0], clip.box) as session:
        yield session


def test_it_yields_each_result_until_the_session_ends(watch, server_url, session, clip):
    results = watch(server_url, session.id)
    assert next(results).targets == session.info.targets
    for frame in clip.frames[1:6]:
        assert session.update(frame) == next(results)
    last = session.update(clip.frames[6])
    session.close()
    assert list(results) == [last]


def test_a_caller_that_is_behind_gets_the_newest(server_url, session, clip, monkeypatch):
    kept, keep = [], watching._Backlog.put
    monkeypatch.setattr(watching._Backlog, "put", lambda *given: kept.append(keep(*given)))
    results = Client(server_url).watch(session.id)
    assert next(results).seq == 0
    for seq, frame in enumerate(clip.frames[1:], 1):
        session.update(frame)
        wait_until(lambda seq=seq: len(kept) > seq)
    time.sleep(watching.BEHIND_S)
    assert next(results).seq == session.seq
    results.close()


def test_it_connects_again_and_repeats_nothing(watch, link, session, clip):
    results = watch(link.url, session.id)
    assert next(results).seq == 0
    link.cut()
    assert session.update(clip.frames[1]) == next(results)
    link.cut()
    session.close()
    assert list(results) == []
    assert link.streams_opened >= 3


def test_an_unknown_session_a_wrong_key_and_no_server_raise(watch, server_url, serve):
    codes = {
        server_url: "session_not_found",
        serve(api_key="key"): "unauthorized",
        f"http://127.0.0.1:{free_port()}": "unreachable",
    }
    for url, code in codes.items():
        with pytest.raises(ServiceError) as raised:
            next(watch(url, "none"))
        assert raised.value.code == code


def test_a_break_closes_the_connection(server_url, session):
    def wait_for_no_watchers():
        wait_until(lambda: metric(server_url, "keepsight_watchers") == 0)

    async def break_out():
        async for _ in AsyncClient(server_url).watch(session.id):
            break
        await asyncio.to_thread(wait_for_no_watchers)

    asyncio.run(break_out())
    for _ in Client(server_url).watch(session.id):
        assert metric(server_url, "keepsight_watchers") == 1
        break
    wait_for_no_watchers()


def test_an_async_watch_goes_on_after_a_timeout(server_url, session, clip):
    async def run():
        results = AsyncClient(server_url).watch(session.id)
        assert (await anext(results)).seq == 0
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(results), 0.01)
        assert session.update(clip.frames[1]) == await anext(results)
        await results.aclose()
        assert await anext(results, None) is None

    asyncio.run(run())
