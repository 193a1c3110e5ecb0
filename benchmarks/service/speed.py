"""Keepsight's streams against the baseline server's, each server on one core."""

import asyncio
import itertools
import time
from contextlib import ExitStack
from functools import partial

import cv2

from benchmarks.report import against, judge, show
from benchmarks.service.harness import (
    BaselineProcess,
    Rounds,
    exchange,
    looping,
    median_over,
    on_one_core,
    open_socket,
    source_as_of,
    timed,
)
from keepsight import catalog
from keepsight.evaluation.scene import Scene
from keepsight_service.client import Client
from keepsight_service.load.clip import Clip
from keepsight_service.load.plan import Plan
from keepsight_service.load.replay import replay
from keepsight_service.protocol import parse_message
from tests.support.servers import ServerProcess


def round_trip(options):
    """WebSocket round trip, less decoding and tracking, for a 640×480 JPEG."""
    clip = options.clip()
    box = ",".join(map(str, clip.boxes[0]))
    with (
        source_as_of(options.before) as prelude,
        on_one_core(ServerProcess(), ServerProcess(prelude=prelude), BaselineProcess()) as (
            ours,
            earlier,
            baseline,
        ),
        open_socket(ours, f"/v1/stream?box={box}") as stream,
        open_socket(earlier, f"/v1/stream?box={box}") as earlier_stream,
        open_socket(baseline, "/echo") as short,
        open_socket(baseline, "/echo?whole=true") as whole,
    ):
        for socket in (stream, earlier_stream):
            exchange(socket, clip.frames[0])

        def overhead(socket, frames):
            ms, reply = timed(exchange, socket, next(frames))
            timing = parse_message(reply).timing
            return ms - timing.decode_ms - timing.track_ms

        def echo(socket, frames):
            return timed(exchange, socket, next(frames))[0]

        measures = {
            "Keepsight": partial(overhead, stream, looping(clip)),
            options.before: partial(overhead, earlier_stream, looping(clip)),
            "echo of the frame": partial(echo, whole, looping(clip)),
            "echo of its length only": partial(echo, short, looping(clip)),
        }
        rounds = Rounds(
            options.pick(15, 7),
            {name: partial(median_over, 0.2, each) for name, each in measures.items()},
        )
    for name in measures:
        show(name, f"{rounds.median(name):.3f} ms")
    for name in list(measures)[1:]:
        ratio = rounds.ratio("Keepsight", name)
        goal = "" if name == options.before else against(ratio, at_most=1.5)
        show(f"Keepsight / {name}", f"{ratio:.2f}×", goal)


def throughput(options):
    """Frames a second per server core: four 640×480 JPEG streams, flat out."""
    clip, reports = options.clip(), {}
    peers = ["nanotrack", "csrt"] if hasattr(cv2, "TrackerCSRT") else ["nanotrack"]

    def rate(server, tracker):
        plan = Plan(
            server=server.url, tracker=tracker, sessions=4, fps=0, duration=options.pick(1.5, 1)
        )
        reports[tracker] = report = asyncio.run(replay(clip, plan))
        if report.errors or report.generator.bottleneck:
            show(tracker, "unreliable", report.first_error or "the load generator fell behind")
        return report.throughput_fps

    with on_one_core(ServerProcess(), BaselineProcess(options.nanotrack)) as (ours, baseline):
        servers = dict.fromkeys(catalog.METHODS, ours) | dict.fromkeys(peers, baseline)
        rounds = Rounds(
            options.pick(5, 2),
            {name: partial(rate, server, name) for name, server in servers.items()},
        )
    for name, report in reports.items():
        decode, track = (report.server_ms[stage].p50 for stage in ("decode", "track"))
        split = f"median decode {decode:.2f} ms, track {track:.2f} ms" if name not in peers else ""
        show(name, f"{rounds.median(name):.0f} fps", split)
    for name, peer in itertools.product(catalog.METHODS, peers):
        ratio = rounds.ratio(name, peer)
        goal = against(ratio, at_least=3.5) if (name, peer) == ("fssl-ct", "nanotrack") else ""
        show(f"{name} / {peer}", f"{ratio:.2f}×", goal)
    if "csrt" not in peers:
        show("csrt", "not run", "it needs opencv-contrib-python-headless")


def regression(options):
    """Frames a second per server core, against the server of the commit that --before names."""
    clip = options.clip()

    def rate(server, preset):
        plan = Plan(server=server.url, preset=preset, sessions=4, fps=0, duration=1)
        return asyncio.run(replay(clip, plan)).throughput_fps

    with (
        source_as_of(options.before) as earlier,
        on_one_core(ServerProcess(prelude=earlier), ServerProcess()) as (before, now),
    ):
        # The paper's tracker stays as it is, so its row shows the service alone.
        for preset in ("robust", "paper"):
            measures = {"before": partial(rate, before, preset), "now": partial(rate, now, preset)}
            rounds = Rounds(options.pick(9, 2), measures)
            show(f"{preset}, {options.before}", f"{rounds.median('before'):.0f} fps")
            show(f"{preset}, now", f"{rounds.median('now'):.0f} fps")
            judge(f"{preset}, now / before", rounds.ratio("now", "before"), at_least=0.97)


def arrays(options):
    """1080p arrays through the client, against encoding each as JPEG for the NanoTrack baseline."""
    with on_one_core(ServerProcess(), BaselineProcess(options.nanotrack)) as servers:
        for width in (64, 192):
            scene = Scene(60, (1920, 1080), target_width=width, occluder=False)
            _compare_arrays(options, Clip(list(scene), scene.truth[:1]), *servers)
        if options.sequence:
            frames, truth = options.frames((1920, 1080), 60)
            _compare_arrays(options, Clip(frames, truth[:1]), *servers)


def _compare_arrays(options, clip, ours, baseline):
    first, box = clip.frames[0], clip.boxes[0]
    with ExitStack() as stack:

        def open_session(server, encoding, **config):
            client = stack.enter_context(Client(server.url, encoding=encoding))
            return stack.enter_context(client.open(first, box, **config))

        peer = open_session(baseline, "jpeg", tracker="nanotrack")
        socket = stack.enter_context(open_socket(baseline, f"/v1/sessions/{peer.id}/stream"))

        def to_baseline(frame):
            jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].data
            exchange(socket, jpeg)
            return len(jpeg)

        def to_ours(session, frame):
            before = session.bytes_sent
            session.update(frame)
            return session.bytes_sent - before

        senders = {"baseline": to_baseline} | {
            encoding: partial(to_ours, open_session(ours, encoding))
            for encoding in ("auto", "raw", "jpeg")
        }
        sizes = {name: [] for name in senders}

        def rate(name, frames):
            began, before = time.perf_counter(), len(sizes[name])
            while (seconds := time.perf_counter() - began) < options.pick(0.5, 0.25):
                sizes[name].append(senders[name](next(frames)))
            return (len(sizes[name]) - before) / seconds

        rounds = Rounds(
            options.pick(5, 3), {name: partial(rate, name, looping(clip)) for name in senders}
        )
    kilobytes = {name: sum(sent) / len(sent) / 1000 for name, sent in sizes.items()}
    print(f"  a {box.width:.0f}×{box.height:.0f} target")
    show(
        "  baseline",
        f"{rounds.median('baseline'):.0f} fps",
        f"{kilobytes['baseline']:.0f} kB a frame",
    )
    for name in list(senders)[1:]:
        faster, share = rounds.ratio(name, "baseline"), kilobytes[name] / kilobytes["baseline"]
        show(
            f"  encoding={name}",
            f"{rounds.median(name):.0f} fps",
            f"{faster:.1f}× ({against(faster, at_least=10)}), "
            f"bytes {share:.2f}× ({against(share, at_most=0.2)})",
        )
