"""What must hold while clients ask too much."""

import asyncio
import itertools
import statistics
import time
from contextlib import closing

from benchmarks.harness import check, show, timed
from benchmarks.service import nuisances
from benchmarks.service.nuisances import MIB, InBackground, small_clip
from benchmarks.service.servers import on_one_core, peak_mib
from keepsight_service.load.plan import Plan
from keepsight_service.load.replay import replay
from tests.support.raw import RawClient, head
from tests.support.servers import ServerProcess

KEY = "benchmark"
WORKERS = 2
CAMERAS = 4
PROBE_TIMEOUT_MS = 1000  # Kubernetes' default


def memory_cap(options):
    """Every kind of excess at once, and ten times as much, on one core under 2 GiB and 512 MiB."""
    nuisances.prepare()
    for cap, scale in itertools.product((2048, 512), (1, 10)):
        server = ServerProcess(api_key=KEY, max_memory_bytes=cap * MIB)
        with on_one_core(server):
            with InBackground(server.url, KEY, nuisances.everything, scale) as background:
                probes, refusals = _probe(server.url, options.pick(15, 6))
            peak, logged = peak_mib(server), server.output().count('"level": "error"')
        show(f"{scale}× under {cap} MiB")
        check("  most memory resident", round(peak), " MiB", at_most=cap)
        for name, ms in (("/healthz", probes), ("refusal", refusals)):
            label = f"  slowest {name} of {len(ms)} (median {statistics.median(ms):.0f} ms)"
            check(label, max(ms), " ms", at_most=PROBE_TIMEOUT_MS)
        check("  errors in the server's log", logged, at_most=0)
        _print_outcomes(background.outcomes)


def _probe(url, seconds):
    """Milliseconds for health checks, and for requests that were refused. Each connects anew."""
    clip, key = small_clip(), {"authorization": f"Bearer {KEY}"}
    boxes = "&".join([f"box={clip.query['box']}"] * 64)
    refusable = itertools.cycle(
        [
            head("GET", "/v1/trackers"),
            head("POST", "/v1/sessions?box=1,1,9,9", content_length=65 * MIB, **key),
            # Refused only while the server is full. Otherwise the answer is 100 Continue.
            head("POST", f"/v1/sessions?{boxes}", content_length=MIB, expect="100-continue", **key),
        ]
    )

    def status_of(request):
        with closing(RawClient(url).send(request).socket) as connection:
            return int(connection.recv(12)[9:])

    probes, refusals, deadline = [], [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        ms, status = timed(status_of, head("GET", "/healthz"))
        probes.append(ms if status == 200 else float("inf"))
        ms, status = timed(status_of, next(refusable))
        refusals += [ms] * (status >= 400)
        time.sleep(0.02)
    return probes, refusals


def _print_outcomes(outcomes):
    for name, group in itertools.groupby(sorted(outcomes.items()), lambda item: item[0][0]):
        print(f"      {name}: {', '.join(f'{count} {code}' for (_, code), count in group)}")


async def stalled_uploads(clients):
    async def stall(path):
        while True:
            await clients.stalled_upload(path)
            await asyncio.sleep(1)

    await asyncio.gather(*map(stall, [await clients.open("to stall", 1)] * 8))


async def costly_sessions(clients):
    await asyncio.gather(*(clients.costly_session() for _ in range(2 * WORKERS)))


async def deep_png_sessions(clients):
    await asyncio.gather(*(clients.deep_png_session(8192) for _ in range(2 * WORKERS)))


def fair_turns(options):
    """Four 640×480 cameras at 30 fps on two workers, beside stalled uploads or heavy sessions."""
    clip = options.clip()
    nuisances.prepare()
    for label, scenario in [
        ("eight uploads stalled just short of 64 MiB", stalled_uploads),
        ("four sessions of 64 costly targets", costly_sessions),
        ("four sessions of 8192² 16-bit PNGs", deep_png_sessions),
    ]:
        limits = {"max_memory_bytes": 2048 * MIB, "max_queued_bytes": 256 * MIB}
        with (
            ServerProcess(workers=WORKERS, **limits) as server,
            InBackground(server.url, None, scenario) as background,
        ):
            time.sleep(1)
            plan = Plan(server=server.url, sessions=CAMERAS, duration=options.pick(10, 4))
            report = asyncio.run(replay(clip, plan))
        show(f"beside {label}")
        check("  errors", sum(report.errors.values()) + report.unanswered, at_most=0)
        check("  each camera", report.throughput_fps / CAMERAS, " fps", at_least=28)
        check("  p95", report.latency_ms.p95, " ms", at_most=50)
        _print_outcomes(background.outcomes)
