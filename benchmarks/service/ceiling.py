"""What limits one server process, however many cores it has."""

import itertools
import os
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import judge, show
from benchmarks.service import gil_sampler
from benchmarks.service.gil_sampler import EVENT_LOOP, FREE, PLACES, TRACKER, WORKER
from benchmarks.service.harness import CORES, ROOT, looping, on_one_core, source_as_of
from keepsight_service.client import Client
from keepsight_service.load.clip import Clip
from tests.support.raw import RawClient, frame_header
from tests.support.servers import ServerProcess
from tests.support.wire import envelope

STREAMS = 4
ROUND_SECONDS = 2


def gil(options):
    """CPU time under the GIL for a frame, against the server that --before names."""
    clip, (arrays, truth) = options.clip(), options.frames((1920, 1080), 30)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        earlier = stack.enter_context(source_as_of(options.before))
        old, new = _SampledServer(folder / "old", earlier), _SampledServer(folder / "new", "")
        for server in stack.enter_context(on_one_core(old, new)):
            # As on a large machine, the event loop's thread does not share the worker's caches.
            os.sched_setaffinity(server.process.pid, CORES[:1])
        runs = {
            f"640×480 JPEGs, {options.before}": _Run(old, _jpeg_streams, clip),
            "640×480 JPEGs, now": _Run(new, _jpeg_streams, clip),
            "1080p arrays as JPEG, now": _Run(new, _array_stream, Clip(arrays, truth[:1])),
        }
        for run in [*runs.values()] * options.pick(20, 2):
            run.measure()
    for name, run in runs.items():
        ms = run.ms_a_frame()
        held = ms.sum() - ms[FREE]
        print(f"  {name}: {run.frames:,} frames, {run.samples.sum():,} samples")
        show("  CPU time a frame", f"{ms.sum():.3f} ms")
        show("  under the GIL", f"{held:.3f} ms", f"±{run.error():.0%}")
        show("    on the event loop", f"{ms[EVENT_LOOP]:.3f} ms")
        show("    on the worker, around the tracker", f"{ms[WORKER]:.3f} ms")
        show("    in the tracker's update", f"{ms[TRACKER]:.3f} ms")
        show("  ceiling", f"{1000 / held:,.0f} fps", f"{ms.sum() / held:.1f} cores")
    before, now, _ = (np.delete(run.ms_a_frame(), FREE).sum() for run in runs.values())
    judge("under the GIL, now / before", now / before, at_most=0.5)


@contextmanager
def _jpeg_streams(server, clip):
    """Gives a call that has one frame answered. A bare client leaves the loop its core."""

    def send(client, jpeg):
        message = envelope(jpeg, timestamp=time.time())
        client.send(frame_header(len(message)), message)

    def step():
        client, frames = next(turns)
        reply = client.message()
        assert reply["type"] != "error", reply
        send(client, next(frames))

    with ExitStack() as stack:
        streams = [(RawClient(server.url), looping(clip)) for _ in range(STREAMS)]
        for client, _ in streams:
            stack.enter_context(closing(client.socket))
            client.open_stream(f"/v1/stream?box={','.join(map(str, clip.boxes[0]))}")
            send(client, clip.frames[0])
        turns = itertools.cycle(streams)
        yield step


@contextmanager
def _array_stream(server, clip):
    frames = looping(clip)
    with (
        Client(server.url, encoding="jpeg") as client,
        client.open(clip.frames[0], clip.boxes[0]) as session,
    ):
        yield lambda: session.update(next(frames))


class _SampledServer(ServerProcess):
    def __init__(self, path, prelude):
        self._counts = gil_sampler.open_counts(path, "w+")[: len(PLACES)]
        prelude += (
            f"\nimport sys; sys.path.append({str(ROOT)!r})"
            f"\nfrom {gil_sampler.__name__} import install; install({str(path)!r})"
        )
        super().__init__(prelude=prelude, workers=1)

    def usage(self):
        """The samples in each place, and the CPU seconds, so far."""
        times = psutil.Process(self.process.pid).cpu_times()
        return np.array(self._counts), times.user + times.system


class _Run:
    def __init__(self, server, load, clip):
        self._server, self._load, self._clip = server, load, clip
        self.samples, self._seconds, self.frames = np.zeros(len(PLACES), int), 0, 0

    def measure(self):
        with self._load(self._server, self._clip) as step:
            for _ in range(2 * STREAMS):  # past the opening of the sessions
                step()
            (samples, seconds), deadline = self._server.usage(), time.monotonic() + ROUND_SECONDS
            while time.monotonic() < deadline:
                step()
                self.frames += 1
            samples_after, seconds_after = self._server.usage()
        self.samples += samples_after - samples
        self._seconds += seconds_after - seconds

    def ms_a_frame(self):
        return self.samples / self.samples.sum() * 1000 * self._seconds / self.frames

    def error(self):
        """The relative standard error of the share of samples that hold the GIL."""
        total, free = self.samples.sum(), self.samples[FREE]
        return (free / total / (total - free)) ** 0.5
