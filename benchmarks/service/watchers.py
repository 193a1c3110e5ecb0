"""What watchers cost the stream that they watch."""

import asyncio
import os
import time
from contextlib import closing, contextmanager
from multiprocessing import get_context

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.report import judge, show
from benchmarks.service.harness import exchange, looping, open_socket, timed
from keepsight_service.protocol import parse_message
from tests.support.raw import RawClient
from tests.support.servers import RedisProcess, ServerProcess

WATCHERS = 100
FPS = 30


def watchers(options):
    """A 640×480 stream at 30 fps, alone and with 100 watchers of which one never reads."""
    clip = options.clip()
    with (
        RedisProcess() as redis,
        ServerProcess(redis=redis.url) as owner,
        ServerProcess(redis=redis.url) as other,
        open_socket(owner, f"/v1/stream?box={','.join(map(str, clip.boxes[0]))}") as stream,
    ):
        path = f"/v1/sessions/{parse_message(exchange(stream, clip.frames[0])).id}/watch"
        frames, count, received = looping(clip), options.pick(4, 1) * FPS, {}
        # In this order, the owner has stopped publishing by the time that the stream is alone.
        servers = {"alone": None, "on another replica": other, "on its replica": owner}
        latencies = {name: [] for name in servers}

        def send_frames(name):
            for _ in range(count):
                time.sleep(-time.monotonic() % (1 / FPS))
                latencies[name].append(timed(exchange, stream, next(frames))[0])

        for _ in range(options.pick(5, 2)):
            send_frames("alone")
            for name in list(servers)[1:]:
                with _watched(servers[name], path, received.setdefault(name, [])):
                    send_frames(name)
    p95 = {name: np.percentile(each, 95) for name, each in latencies.items()}
    for name, each in latencies.items():
        show(f"p95 {name}", f"{p95[name]:.2f} ms", f"median {np.median(each):.2f} ms")
    for name, counts in received.items():
        judge(f"watchers {name} / alone", p95[name] / p95["alone"], at_most=1.2)
        show("  results that the readers got", f"{np.mean(counts) / count:.1%}")


@contextmanager
def _watched(server, path, received):
    """The readers are in another process. Each one's count of results is added to `received`."""
    pipe, far_end = get_context("fork").Pipe()
    url = server.url.replace("http", "ws") + path
    readers = get_context("fork").Process(target=lambda: asyncio.run(_read(url, far_end)))
    readers.start()
    far_end.close()
    try:
        with closing(RawClient(server.url).open_stream(path).socket):
            pipe.recv()
            yield
            time.sleep(0.1)
            pipe.send("stop")
            received += pipe.recv()
    finally:
        readers.kill()
        readers.join()
    time.sleep(0.1)  # for the server to see them go


async def _read(url, pipe):
    os.nice(10)  # they stand for other machines
    sockets = [await connect(url, compression=None, proxy=None) for _ in range(WATCHERS - 1)]
    counts = [0] * len(sockets)

    async def read(number):
        async for _ in sockets[number]:
            counts[number] += 1

    for socket in sockets:
        await socket.recv()
    async with asyncio.TaskGroup() as group:
        for number in range(len(sockets)):
            group.create_task(read(number))
        pipe.send("ready")
        await asyncio.to_thread(pipe.recv)
        pipe.send(counts)
