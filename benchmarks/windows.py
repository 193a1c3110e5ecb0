"""HD cameras whose arrays go to a server as small JPEG windows. Linux only.

python -m benchmarks.windows [NAME ...] --nanotrack WEIGHTS_DIR --videos DIR [--quick]
"""

import argparse
import asyncio
import itertools
import statistics
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import keepsight
from benchmarks.library.runs import in_colour
from benchmarks.report import against, judge, parse_choice, run_each, show
from benchmarks.service.harness import (
    BaselineProcess,
    Rounds,
    exchange,
    looping,
    on_one_core,
    open_socket,
)
from keepsight.evaluation.metrics import overlaps, score
from keepsight.evaluation.scene import Scene
from keepsight.evaluation.sequences import find_sequences
from keepsight.evaluation.trials import splice
from keepsight_service.client import Client
from keepsight_service.load.clip import Clip, encode
from keepsight_service.load.plan import Plan
from keepsight_service.load.rehearsal import rehearse
from keepsight_service.load.replay import replay
from tests.support.servers import ServerProcess

HD, UHD = (1920, 1080), (3840, 2160)
WIDTHS = 30, 100, 250, 600
DEPTH = 4  # a stream's default, to another host
VIDEO_FRAMES = 150
BEFORE, AWAY, AFTER = 20, 40, 60  # frames
KILOBYTES = {"at_most": 12, "unit": " kB"}
AUC_LOST = {"at_most": 0.01, "unit": ""}


def follow(client, frames, truth):
    """The AUC of whole frames in the library, that of a stream of windows, and its kB a frame."""
    frames, tracker = iter(frames), keepsight.create()
    first = next(frames)
    whole = [tracker.init(first, truth[0]).box]

    def tracked_whole():
        for frame in frames:
            whole.append(tracker.update(frame).box)
            yield frame

    with client.open(first, truth[0]) as session:
        results = list(session.stream(tracked_whole(), depth=DEPTH))
    boxes = [whole[0], *(result.targets[0].box for result in results)]
    kilobytes = session.bytes_sent / len(results) / 1000
    return score(whole, truth).auc, score(boxes, truth).auc, kilobytes


def sizes(options):
    """Bytes and AUC in a generated scene, for each size of frame and of target."""
    with ServerProcess() as server, Client(server.url, encoding="jpeg") as client:
        for size, width in itertools.product((HD, UHD), WIDTHS):
            scene = Scene(30 if options.quick else 60, size, target_width=width, occluder=False)
            whole, shrunk, kilobytes = follow(client, scene, scene.truth)
            show(
                f"{size[1]}p, a target of {width} px",
                f"{kilobytes:.1f} kB",
                f"{against(kilobytes, **KILOBYTES)}; AUC {shrunk:.3f}, whole {whole:.3f}, "
                f"loss {against(whole - shrunk, **AUC_LOST)}",
            )


def videos(options):
    """Bytes and AUC in the first 150 frames of annotated videos, scaled to 1,080 rows."""
    rows = []
    with ServerProcess() as server, Client(server.url, encoding="jpeg") as client:
        for sequence in find_sequences(options.videos)[:: 4 if options.quick else 1]:
            truth = next(iter(sequence.truths.values()))[:VIDEO_FRAMES]
            scaled, scale = _at_1080p(sequence, VIDEO_FRAMES)
            rows.append(follow(client, scaled, truth * scale))
    whole, shrunk, kilobytes = np.transpose(rows)
    losses, over = whole - shrunk, np.count_nonzero(kilobytes > KILOBYTES["at_most"])
    show(f"AUC in {len(rows)} videos", f"{shrunk.mean():.3f}", f"whole {whole.mean():.3f}")
    error = statistics.stdev(losses) / len(losses) ** 0.5
    show("AUC lost", f"{losses.mean():.3f} ± {error:.3f}", against(losses.mean(), **AUC_LOST))
    judge("a frame, in the mean", kilobytes.mean(), **KILOBYTES)
    show("in the costliest video", f"{kilobytes.max():.1f} kB", f"{over} over the goal")


def lost(options):
    """Bytes while a target is away for 40 frames, and its return a third of the frame off."""
    sequences, rows = find_sequences(options.videos), []
    with ServerProcess() as server, Client(server.url, encoding="jpeg") as client:
        for index in range(0, len(sequences), 4 if options.quick else 1):
            own, scale = _at_1080p(sequences[index], BEFORE + AFTER)
            foreign = list(in_colour(itertools.islice(sequences[index - 7], AWAY)))
            truth = next(iter(sequences[index].truths.values())) * scale
            frames, truth = splice(list(in_colour(own)), truth, foreign, BEFORE)
            rows.append([_search(client, frames, truth, depth) for depth in (None, 1, DEPTH)])
    back, kilobytes = np.transpose(rows)
    show(f"whole frames: back, in {len(rows)} videos", f"{back[0].mean():.3f}")
    for row, depth in enumerate((1, DEPTH), 1):
        error = statistics.stdev(back[row] - back[0]) / len(rows) ** 0.5
        show(f"depth {depth}: back", f"{back[row].mean():.3f} ± {error:.3f}")
        judge("  a frame while it is away, in the mean", kilobytes[row].mean(), **KILOBYTES)
        over = np.count_nonzero(kilobytes[row] > KILOBYTES["at_most"])
        show("  in the costliest video", f"{kilobytes[row].max():.1f} kB", f"{over} over the goal")


def _search(client, frames, truth, depth):
    """The share of frames on target after its return, and kB a frame before. No depth: whole."""
    sent = [0]
    if depth:
        with client.open(frames[0], truth[0]) as session:
            found = []
            for result in session.stream(frames[1:], depth=depth):
                found.append(result.targets[0])
                sent.append(session.bytes_sent)
    else:
        tracker = keepsight.create()
        tracker.init(frames[0], truth[0])
        found = [tracker.update(frame) for frame in frames[1:]]
    after, away = found[-AFTER:], sent[BEFORE:-AFTER] or sent * 2
    on_target = overlaps([each.box for each in after], truth[-AFTER:]) > 0.3
    back = np.mean(on_target & [each.status == "tracking" for each in after])
    return back, np.diff(away).mean() / 1000


def _at_1080p(sequence, count):
    """Its first frames, and by how much they were enlarged."""
    scale, frames = HD[1] / len(next(iter(sequence))), itertools.islice(sequence, count)
    return (cv2.resize(frame, None, fx=scale, fy=scale) for frame in frames), scale


def recording(width):
    scene = Scene(30, HD, target_width=width, occluder=False)
    return Clip(list(scene), scene.truth[:1])


def stream(options):
    """One 1080p stream of arrays, against encoding each as JPEG for the NanoTrack baseline."""

    def to_baseline(socket, frame):
        exchange(socket, cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].data)

    def rate(send, frames):
        began, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < 0.4:
            send(next(frames))
            count += 1
        return count / seconds

    with on_one_core(ServerProcess(), BaselineProcess(options.nanotrack)) as (server, baseline):
        for width in WIDTHS:
            clip = recording(width)
            with ExitStack() as stack:
                ours, peer = (
                    stack.enter_context(Client(each.url, encoding="jpeg")).open(
                        clip.frames[0], clip.boxes, tracker=tracker
                    )
                    for each, tracker in ((server, "fssl-ct"), (baseline, "nanotrack"))
                )
                stack.enter_context(ours)
                socket = stack.enter_context(
                    open_socket(baseline, f"/v1/sessions/{peer.id}/stream")
                )
                senders = {"ours": ours.update, "baseline": partial(to_baseline, socket)}
                measures = {
                    name: partial(rate, send, looping(clip)) for name, send in senders.items()
                }
                compare(width, Rounds(2 if options.quick else 5, measures), at_least=7)


def cameras(options):
    """1080p frames a second for each server core: windows, against whole JPEGs to the baseline."""

    def rate(clip, plan):
        report = asyncio.run(replay(clip, plan))
        if report.errors or report.generator.bottleneck:
            show(plan.tracker, "unreliable", report.first_error or "the load generator fell behind")
        return report.throughput_fps

    with on_one_core(ServerProcess(), BaselineProcess(options.nanotrack)) as (server, baseline):
        flat_out = partial(Plan, sessions=4, fps=0, duration=1)
        ours = flat_out(server=server.url, windows=True)
        peer = flat_out(server=baseline.url, tracker="nanotrack")
        for width in WIDTHS:
            arrays = recording(width)
            clip = Clip([encode(frame) for frame in arrays.frames], arrays.boxes)
            measures = {
                "ours": partial(rate, asyncio.run(rehearse(clip, ours)), ours),
                "baseline": partial(rate, clip, peer),
            }
            compare(width, Rounds(1 if options.quick else 3, measures), at_least=8)


def compare(width, rounds, **goal):
    ratio = rounds.ratio("ours", "baseline")
    rates = f"{rounds.median('ours'):.0f} fps against {rounds.median('baseline'):.0f}"
    show(f"a target of {width} px", f"{ratio:.1f}×", f"{against(ratio, **goal)}; {rates}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.windows")
    parser.add_argument("--nanotrack", type=Path, metavar="DIR", help="NanoTrack v2's ONNX files")
    parser.add_argument("--videos", type=Path, metavar="DIR", help="annotated videos")
    parser.add_argument("--quick", action="store_true", help="shorter runs")
    needs = {"nanotrack": {"stream", "cameras"}, "videos": {"videos", "lost"}}
    options, chosen = parse_choice(parser, [sizes, videos, lost, stream, cameras], needs)
    cv2.setNumThreads(1)
    run_each(chosen, options)
