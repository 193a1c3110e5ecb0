"""The server starts on Pythons and kernels that lack what Linux and CPython usually have."""

import socket
import sys

import pytest

from keepsight_service.transport import listen, listener
from tests.support.servers import ServerProcess
from tests.support.wire import ask, box_in, open_session, stream

BARE_PYTHON = """
import os, platform, resource, socket, sys
for module, name in [
    (socket, "TCP_NOTSENT_LOWAT"), (socket, "TCP_USER_TIMEOUT"), (os, "sched_getaffinity")
]:
    vars(module).pop(name, None)
sys.modules["uvloop"] = None
platform.libc_ver = lambda: ("musl", "1.2")

def setrlimit(kind, limits, real=resource.setrlimit):
    if limits[0] > 2000:  # as on macOS, past a maximum that the hard limit does not show
        raise ValueError("not allowed to raise maximum limit")
    real(kind, limits)
resource.setrlimit = setrlimit
setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
"""


def test_a_python_without_the_optional_parts_serves(connect_to, raw, clip):
    with ServerProcess(prelude=BARE_PYTHON) as server:
        for _ in range(20):  # more than 128 descriptors would allow
            raw(server.url).open_stream("/v1/stream")
        path = open_session(connect_to(server.url), clip)
        with stream(server.url, f"{path}/stream") as frames:
            assert box_in(ask(frames, clip.jpegs[1])) == clip.jpeg_boxes[0]
        assert server.stop() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="the options are Linux's")
def test_connections_inherit_the_options_that_the_kernel_knows(monkeypatch):
    known = listener._LINUX_OPTIONS
    monkeypatch.setattr(listener, "_LINUX_OPTIONS", {9999: 1} | known)
    with listen("127.0.0.1", 0) as server, socket.create_connection(server.getsockname()):
        server.settimeout(20)
        with server.accept()[0] as accepted:
            for option, value in (known | {socket.TCP_NODELAY: 1}).items():
                assert accepted.getsockopt(socket.IPPROTO_TCP, option) == value
