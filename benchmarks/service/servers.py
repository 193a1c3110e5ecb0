"""Starting servers, and sending them frames."""

import asyncio
import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
from websockets.sync.client import connect

from benchmarks.harness import show
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight_service.load.clip import Clip, encode
from keepsight_service.load.plan import Plan
from keepsight_service.load.rehearsal import rehearse
from keepsight_service.load.replay import replay
from tests.support.programs import free_port
from tests.support.servers import Process

HD = 1920, 1080
STREAM_DEPTH = 4  # the clients' default for a server on another host


def keepsight_command(python=None):
    """The command line of this checkout, or of the release that another interpreter has."""
    # -I keeps this checkout off the other's path.
    return [*([python, "-I"] if python else [sys.executable]), "-m", "keepsight_service"]


class Server(Process):
    """Any command that takes `--port` and answers `/readyz`. `variables` join its environment."""

    def __init__(self, *command, **variables):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([*command, "--port", str(self.port)], os.environ | variables)

    def is_ready(self):
        # Making an httpx client for each try would take CPU time from a server that is starting.
        with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", self.port)) as http:
            http.request("GET", "/readyz")
            return http.getresponse().status == 200
        return False


def nanotrack_server(peers):
    command = sys.executable, "-m", "benchmarks.peers.server", peers / "nanotrack"
    return Server(*command, PYTHONPATH=os.pathsep.join(sys.path))


def peak_mib(server):
    """The most memory that its process has had resident."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def resident_mib(server):
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


@contextmanager
def on_one_core(*servers):
    """Run the servers on the last core, and this process on the others."""
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, cores[-1:])  # which the servers inherit
        started = [stack.enter_context(server) for server in servers]
        os.sched_setaffinity(0, cores[:-1] or cores)
        yield started


def seconds_to_ready(python=None, **variables):
    began = time.perf_counter()
    with Server(*keepsight_command(python), "serve", **variables):
        return time.perf_counter() - began


def seconds_to_first_ready(python=None):
    """With no compiled kernels, as after installing."""
    with tempfile.TemporaryDirectory() as empty:
        return seconds_to_ready(python, NUMBA_CACHE_DIR=empty)


def frames_a_second(server, clip, *, sessions=4, duration=1, **plan):
    """Of cameras that each send a frame as soon as their last is answered."""
    plan = Plan(server=server.url, sessions=sessions, fps=0, duration=duration, **plan)
    report = asyncio.run(replay(clip, plan))
    assert not report.errors, report.first_error
    if report.generator.bottleneck:
        show("one round understates the server", note="the load generator fell behind")
    return report.throughput_fps


def hd_clip(target_width):
    scene = SyntheticClip(30, HD, target_width=target_width, occluder=False)
    return Clip([encode(frame) for frame in scene], scene.truth[:1])


def as_windows(server, clip):
    """The clip, cut into the windows that the server asks for."""
    return asyncio.run(rehearse(clip, Plan(server=server.url, fps=0, windows=True)))


def open_socket(server, path):
    return connect(server.url.replace("http", "ws") + path, compression=None, proxy=None)


def exchange(socket, message):
    socket.send(message)
    return socket.recv(decode=False)
