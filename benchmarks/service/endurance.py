"""What must stay flat: the age of results under overload, and memory."""

import asyncio
import itertools
import statistics
from dataclasses import replace

import psutil

from benchmarks.report import against, show
from benchmarks.service.harness import exchange, looping, on_one_core, open_socket
from keepsight import catalog
from keepsight_service.client import Client
from keepsight_service.load.plan import Plan
from keepsight_service.load.replay import replay
from keepsight_service.protocol import parse_message
from tests.support.servers import ServerProcess, metric

# Small frames leave more of a run to the work that might leak, and less to decoding.
SMALL = (160, 120)


def overload(options):
    """mode=latest, fed 640×480 JPEGs at five times the rate that one server core tracks."""
    clip = options.clip()
    with on_one_core(ServerProcess()) as (server,):
        plan = Plan(server=server.url, fps=0, duration=2)
        capacity = asyncio.run(replay(clip, plan)).throughput_fps
        plan = replace(plan, fps=5 * capacity, mode="latest", duration=options.pick(60, 9))
        report = asyncio.run(replay(clip, plan))
    ages = [second.latency_ms.p50 if second.results else float("inf") for second in report.timeline]
    third = len(ages) // 3
    early, late = statistics.median(ages[:third]), statistics.median(ages[-third:])
    show("capacity", f"{capacity:.0f} fps")
    behind = "; the load generator fell behind" if report.generator.bottleneck else ""
    show(
        f"tracked, fed {plan.fps:.0f} fps for {plan.duration} s",
        f"{report.throughput_fps:.0f} fps",
        f"{report.dropped:,} dropped, {report.unanswered} unanswered, "
        f"{sum(report.errors.values())} errors{behind}",
    )
    show("median age, first third", f"{early:.2f} ms")
    show(
        "median age, last third",
        f"{late:.2f} ms",
        f"p99 of the whole run {report.latency_ms.p99:.2f} ms",
    )
    show("last / first", f"{late / early:.2f}×", against(late / early, at_most=1.2))


def resident_mb(server):
    return psutil.Process(server.process.pid).memory_info().rss / 1e6


def idle_memory(options):
    """Memory of an idle one-target session that has tracked some frames."""
    clip, count = options.clip(), options.pick(1000, 300)
    box = ",".join(map(str, clip.boxes[0]))

    def leave_session(server, tracker):
        with open_socket(server, f"/v1/stream?box={box}&tracker={tracker}") as socket:
            replies = [exchange(socket, frame) for frame in clip.frames[:4]]
        assert parse_message(replies[-1]).type == "result", replies[-1]

    for tracker in catalog.METHODS:
        with ServerProcess() as server:
            leave_session(server, tracker)
            before = resident_mb(server)
            for _ in range(count):
                leave_session(server, tracker)
            assert metric(server.url, "keepsight_sessions") == count + 1
            each = (resident_mb(server) - before) / count
        show(
            f"{tracker}, at {count:,} sessions",
            f"{each:.3f} MB",
            against(each, at_most=1, unit=" MB"),
        )


def frame_memory(options):
    """Memory over a long stream."""
    clip, count = options.clip(SMALL), options.pick(100_000, 10_000)
    with (
        ServerProcess() as server,
        Client(server.url) as client,
        client.open(clip.frames[0], clip.boxes) as session,
    ):
        _show_growth(server, session.stream(looping(clip)), count, "frames")


def session_memory(options):
    """Memory over many sessions, each opened, streamed a frame and closed."""
    clip, count = options.clip(SMALL), options.pick(10_000, 1000)
    with ServerProcess() as server, Client(server.url) as client:

        def sessions():
            while True:
                with client.open(clip.frames[0], clip.boxes) as session:
                    result = session.update(clip.frames[1])
                yield result

        _show_growth(server, sessions(), count, "sessions")


def _show_growth(server, work, count, unit):
    readings = [
        resident_mb(server)
        for done, _ in enumerate(itertools.islice(work, count), 1)
        if done % (count // 10) == 0
    ]
    show(f"after {count // 10:,} {unit}", f"{readings[0]:.1f} MB")
    show(
        f"after {count:,} {unit}",
        f"{readings[-1]:.1f} MB",
        f"highest reading {max(readings):.1f} MB",
    )
    growth = readings[-1] / readings[0]
    show("last / first", f"{growth:.3f}×", against(growth, at_most=1.02))
