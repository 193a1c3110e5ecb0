"""What the service benchmarks share: their input, their servers, and how they compare."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from websockets.sync.client import connect

from keepsight import Box
from keepsight.evaluation.scene import Scene
from keepsight.evaluation.sequences import load_sequence
from keepsight_service.load.clip import Clip, encode
from tests.support.programs import free_port
from tests.support.servers import Process, ServerProcess

KEEPSIGHT = [sys.executable, "-m", "keepsight_service"]
ROOT = Path(__file__).parents[2]
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Options:
    nanotrack: Path | None
    sequence: Path | None
    quick: bool
    before: str = "HEAD"

    def pick(self, full, quick):
        return quick if self.quick else full

    def frames(self, size=(640, 480), count=200):
        """BGR frames of the sequence, or of the generated scene, and their boxes, at a size."""
        if self.sequence is None:
            scene = Scene(count, size, occluder=False)
            return list(scene), scene.truth
        sequence = load_sequence(self.sequence)
        frames = list(itertools.islice(sequence, count))
        scale = np.tile(np.divide(size, frames[0].shape[1::-1]), 2)
        truth = next(iter(sequence.truths.values()))[: len(frames)] * scale
        return [cv2.resize(frame, size) for frame in frames], [Box(*row) for row in truth.tolist()]

    def clip(self, size=(640, 480)):
        frames, truth = self.frames(size)
        return Clip([encode(frame) for frame in frames], truth[:1], np.array(truth)[:, None])


class BaselineProcess(ServerProcess):
    def __init__(self, nanotrack=None):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        weights = ["--nanotrack", nanotrack.resolve()] if nanotrack else []
        module = [sys.executable, "-m", "benchmarks.service.baseline"]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        Process.__init__(self, [*module, "--port", str(port), *weights], environment)


@contextmanager
def source_as_of(commit):
    """The prelude for a server that runs the source of an earlier commit."""
    with tempfile.TemporaryDirectory() as folder:
        git = ["git", "-C", ROOT, "archive", commit, "trackers", "service"]
        archive = subprocess.run(git, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        paths = [f"{folder}/trackers", f"{folder}/service"]
        yield f"import sys; sys.path[:0] = {paths!r}"


@contextmanager
def on_one_core(*servers):
    """Run the servers on the last core, one at work at a time, and this process on the others."""
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, CORES)
        os.sched_setaffinity(0, CORES[-1:])  # which the servers inherit
        started = [stack.enter_context(server) for server in servers]
        os.sched_setaffinity(0, CORES[:-1] or CORES)
        yield started


def open_socket(server, path):
    return connect(server.url.replace("http", "ws") + path, compression=None, proxy=None)


def session_request(http, method, path, body=None):
    http.request(method, f"/v1/sessions{path}", body)
    response = http.getresponse()
    reply = response.read()
    assert response.status < 300, reply
    return reply


def exchange(socket, message):
    socket.send(message)
    return socket.recv(decode=False)


def looping(clip):
    """The frames after the first, forwards and backwards for ever."""
    return (clip.frames[clip.index(seq)] for seq in itertools.count(1))


def timed(action, *arguments, **options):
    """Milliseconds taken, and what was returned."""
    began = time.perf_counter()
    value = action(*arguments, **options)
    return 1000 * (time.perf_counter() - began), value


def median_over(seconds, measure):
    """The median of as many calls of `measure` as fit in the time."""
    deadline, values = time.perf_counter() + seconds, [measure()]
    while time.perf_counter() < deadline:
        values.append(measure())
    return statistics.median(values)


class Rounds:
    """Measures each entry in turn, several times over, so that drift in speed touches all alike."""

    def __init__(self, count, measures):
        self._rounds = [{name: each() for name, each in measures.items()} for _ in range(count)]

    def median(self, name):
        return statistics.median(each[name] for each in self._rounds)

    def ratio(self, name, reference):
        return statistics.median(each[name] / each[reference] for each in self._rounds)
