"""Requests to a server, given as its HTTP client."""

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.programs import free_port, wait_until
from tests.support.servers import metric
from tests.support.wire import stream


def url_of(http):
    return str(http.base_url)


def post(http, path, content):
    return http.post(f"{path}/frames", content=content)


def tracked(http, path, content):
    return post(http, path, content).raise_for_status().json()


def watch(http, path):
    return stream(url_of(http), f"{path}/watch")


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(20)
    return closed.value.rcvd.code


def wait_for_redis(up, *replicas):
    for http in replicas:
        wait_until(lambda http=http: metric(url_of(http), "keepsight_redis_up") == up)


def assert_gone(path, clip, *replicas):
    for http in replicas:
        assert post(http, path, clip.jpegs[1]).json()["code"] == "session_not_found"


def restart_without(network, redis_server, other):
    """Restart Redis empty. `other` reconnects, and the replica behind `network` cannot yet."""
    network.lead_to(free_port(), cut=True)
    redis_server.kill()
    wait_for_redis(0, other)
    redis_server.start()
    wait_for_redis(1, other)
