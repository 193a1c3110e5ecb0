"""Fixtures for the tests that talk to a server. A folder's conftest.py imports them."""

import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from keepsight_service.resources import machine
from keepsight_service.sessions import Session
from keepsight_service.transport import connections
from tests.support.raw import RawClient


@pytest.fixture
def connect_to():
    """`connect_to(url)` gives an HTTP client, for this test."""
    with ExitStack() as clients:
        yield lambda url: clients.enter_context(
            httpx.Client(base_url=url, timeout=20, verify=False)
        )


@pytest.fixture
def http(connect_to, server_url):
    return connect_to(server_url)


@pytest.fixture
def raw():
    """`raw(url)` gives a client that sends any bytes, for this test."""
    with ExitStack() as sockets:

        def connect(url):
            client = RawClient(url)
            sockets.enter_context(client.socket)
            return client

        yield connect


@pytest.fixture
def serve_within(serve, monkeypatch):
    """`serve_within(mib)` starts a server with that cap, of which the program itself takes none."""
    monkeypatch.setattr(machine, "memory_in_use", lambda: 0)
    return lambda mib, **settings: serve(max_memory_bytes=mib * 2**20, **settings)


@pytest.fixture
def fast_clock(monkeypatch):
    """The deadlines of connections pass fifty times as fast."""
    monkeypatch.setattr(connections, "SWEEP_SECONDS", 0.02)


@pytest.fixture
def held_steps(monkeypatch):
    """`with held_steps(which) as entered:` keeps workers in the frames of the sessions picked."""
    step = Session.step

    @contextmanager
    def hold(which=lambda _: True):
        entered, released = threading.Semaphore(0), threading.Event()

        def held_step(session, *arguments, **options):
            if which(session):
                entered.release()
                released.wait(60)
            return step(session, *arguments, **options)

        monkeypatch.setattr(Session, "step", held_step)
        try:
            yield entered
        finally:
            released.set()

    return hold


@pytest.fixture
def replica(redis_server, serve, connect_to):
    """`replica()` starts one that makes no periodic checkpoint, and gives an HTTP client for it."""
    defaults = {"redis": redis_server.url, "checkpoint_seconds": 60}
    return lambda **settings: connect_to(serve(**defaults | settings))
