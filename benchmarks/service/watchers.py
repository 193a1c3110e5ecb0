"""What watchers cost the stream that they watch."""

import asyncio
import itertools
import time
from contextlib import closing

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.harness import box_text, check, show, timed
from benchmarks.service.nuisances import InBackground
from benchmarks.service.servers import exchange, open_socket
from keepsight_service.protocol import parse_message
from tests.support.programs import wait_until
from tests.support.raw import RawClient
from tests.support.servers import RedisProcess, ServerProcess, metric

WATCHERS = 100
FPS = 30


def watchers(options):
    """A 30 fps stream's latency: alone, and with 100 watchers of which one never reads."""
    clip, count, rounds = options.clip(), options.pick(4, 1) * FPS, options.pick(5, 2)
    frames = (clip.frames[clip.index(seq)] for seq in itertools.count(1))
    with (
        RedisProcess() as redis,
        ServerProcess(redis=redis.url) as owner,
        ServerProcess(redis=redis.url) as other,
        open_socket(owner, f"/v1/stream?box={box_text(clip.boxes[0])}") as stream,
    ):
        path = f"/v1/sessions/{parse_message(exchange(stream, clip.frames[0])).id}/watch"
        # In this order, the owner has stopped publishing by the time that the stream is alone.
        servers = {"on another replica": other, "on its replica": owner}
        latencies, received = {name: [] for name in ("alone", *servers)}, dict.fromkeys(servers, 0)

        def send_frames(name):
            for _ in range(count):
                time.sleep(-time.monotonic() % (1 / FPS))
                latencies[name].append(timed(exchange, stream, next(frames))[0])

        for _ in range(rounds):
            send_frames("alone")
            for name, server in servers.items():
                with (
                    InBackground(server.url, None, _read_results, path) as readers,
                    closing(RawClient(server.url).open_stream(path).socket),
                ):
                    _wait_for_watchers(server, WATCHERS)
                    send_frames(name)
                    time.sleep(0.1)  # for the last result to reach them
                received[name] += readers.outcomes["results"]
                _wait_for_watchers(server, 0)
    p95 = {name: np.percentile(each, 95) for name, each in latencies.items()}
    for name, each in latencies.items():
        show(f"p95 {name}", f"{p95[name]:.2f} ms", f"median {np.median(each):.2f} ms")
    for name, results in received.items():
        check(f"watchers {name} / alone", p95[name] / p95["alone"], "×", at_most=1.2)
        show("  results that the readers got", f"{results / (rounds * count * (WATCHERS - 1)):.1%}")


def _wait_for_watchers(server, count):
    wait_until(lambda: metric(server.url, "keepsight_watchers") == count)
    time.sleep(0.1)  # for each to be sent the session's last result


async def _read_results(clients, path):
    async def read():
        url = clients.url.replace("http", "ws") + path
        async with connect(url, compression=None, proxy=None) as socket:
            await socket.recv()  # the result from before it came
            async for _ in socket:
                clients.outcomes["results"] += 1

    await asyncio.gather(*(read() for _ in range(WATCHERS - 1)))
