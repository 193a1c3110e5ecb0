"""A detector on every fifth frame: what that gains in speed, and what it costs on the wire."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.harness import check, show
from benchmarks.library.crowds import real_crowds
from benchmarks.service.servers import STREAM_DEPTH, Server, keepsight_command
from keepsight import Box, Detections, Status
from keepsight_service.client import Client, Frame

EVERY = 5
ROOT = Path(__file__).parents[2]
BOTSORT, RECORDED = (
    ROOT / f"benchmarks/peers/{name}.py" for name in ("botsort", "recorded_detector")
)
DETR = ROOT / "examples/people.py"
DETR_FRAMES = 200  # of each video, as it is slow


class Run(NamedTuple):
    frames: int
    seconds: float
    idf1: float


def detector(options):
    """`track --detector`, against the same detector on every frame with BoT-SORT."""
    # It needs the packages that examples/people.py names, and `pip install --no-deps trackers`.
    videos = real_crowds(options)[options.pick(0, -1) :]
    show("A stand-in of 50 ms, with Faster R-CNN's boxes")
    _compare(videos, RECORDED)
    show(f"DETR, on the first {DETR_FRAMES} frames")
    first = slice(DETR_FRAMES)
    _compare([replace(v, truth=v.truth[first], objects=v.objects[first]) for v in videos], DETR)


def _compare(videos, detector_file):
    ours, theirs = [], []
    for video in videos:
        path, last = video.source.files[0], str(len(video.truth) - 1)
        track = ["track", path, "--detector", f"{detector_file}:detect", "--end", last]
        ours.append(_run([*keepsight_command(), *track], video, EVERY))
        theirs.append(_run([sys.executable, BOTSORT, path, detector_file, last], video, 1))
        _show_pair(video.name, ours[-1:], theirs[-1:])
    _show_pair("all", ours, theirs)
    check("  frames a second over BoT-SORT's", _fps(ours) / _fps(theirs), "×", at_least=4)
    check("  IDF1 over BoT-SORT's", 100 * (_idf1(ours) - _idf1(theirs)), " points", at_least=0)


def _run(command, video, every):
    """Timed from its first result to its last, so that loading does not count."""
    runs = (_run_on(video, number) for number in range(0, len(video.truth), every))
    with tempfile.NamedTemporaryFile("w") as recorded:
        json.dump([(run.boxes, run.scores or []) for run in runs], recorded)
        recorded.flush()
        environment = os.environ | {"RECORDED_RUNS": recorded.name}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            times, lines = zip(
                *((time.perf_counter(), line) for line in process.stdout), strict=True
            )
    results = [
        {
            each["id"]: Box(**each["box"])
            for each in json.loads(line)["targets"]
            if each["status"] == Status.TRACKING
        }
        for line in lines
    ]
    return Run(len(results) - 1, times[-1] - times[0], video.score(results).idf1)


def _run_on(video, number):
    return video.detections.get(number, Detections())


def _show_pair(label, ours, theirs):
    note = f"IDF1 {_idf1(ours):.3f}; BoT-SORT {_fps(theirs):.1f} fps, IDF1 {_idf1(theirs):.3f}"
    show(f"  {label}", f"{_fps(ours):.1f} fps", note)


def _fps(runs):
    return sum(run.frames for run in runs) / sum(run.seconds for run in runs)


def _idf1(runs):
    return fmean(run.idf1 for run in runs)


def detector_bytes(options):
    """What the client sends to another host, with real detections on every fifth frame."""
    with Server(*keepsight_command(), "serve") as server:
        for video in real_crowds(options)[options.pick(0, -1) :]:
            size, idf1 = _stream(server, video, encoding="jpeg")
            _, exact = _stream(server, video, encoding="raw")
            show(video.name, f"{size:.1f} kB", f"IDF1 {idf1:.3f}; {exact:.3f} with raw pixels")


def _stream(server, video, encoding):
    """The mean kilobytes of the frames after the first, resent ones included, and the IDF1."""
    frames = (
        Frame(image, detections=None if number % EVERY else _run_on(video, number))
        for number, image in enumerate(video.source)
    )
    first = next(frames)
    with (
        Client(server.url, encoding=encoding) as client,
        client.open(first.image, detections=first.detections) as session,
    ):
        results = [session.info, *session.stream(frames, depth=STREAM_DEPTH)]
    boxes = [
        {each.id: each.box for each in result.targets if each.status is Status.TRACKING}
        for result in results
    ]
    return session.bytes_sent / (len(results) - 1) / 1000, video.score(boxes).idf1
