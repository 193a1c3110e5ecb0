"""Good streams mixed with bad input and dropped connections, under a memory cap.

Each minute has a storm: every kind of excess at once, and every other time a full Redis. It fails
unless every good frame gets the library's box, as its watcher does, every bad one gets a refusal,
no closed session comes back, and the server's memory stays under the cap and flat.
"""

import asyncio
import itertools
import json
import random
import re
from collections import Counter
from contextlib import suppress

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from benchmarks.harness import check, show
from benchmarks.service import nuisances
from benchmarks.service.servers import peak_mib, resident_mib
from keepsight.errors import FrameError
from keepsight_service.client import AsyncClient
from keepsight_service.protocol import Code, Header, ServiceError, pack
from tests.support.clips import Clip, boxes_of, decoded, library_boxes
from tests.support.servers import RedisProcess, ServerProcess, metric

CAMERAS, FPS = 8, 10
CAP_MIB = 1024
IDLE_SECONDS = 20  # so that abandoned sessions expire as fast as they come, early in the run
STORM_SECONDS = 10
MOST_GROWTH_MIB = 8
TRACKERS = ("fssl-ct", "sparse-pf")


def soak(options):
    """Ten minutes of good streams among bad input, cut connections and storms of excess."""
    nuisances.prepare()
    cap, redis = CAP_MIB * nuisances.MIB, RedisProcess()
    settings = {"idle_seconds": IDLE_SECONDS, "workers": 2, "max_memory_bytes": cap}
    # The kernel enforces the cap too, as `ulimit -d` would, so that going over it is an error.
    prelude = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))"
    with redis, ServerProcess(prelude=prelude, redis=redis.url, **settings) as server:
        traffic = Traffic(server, redis)
        memory = asyncio.run(traffic.run(seconds=options.pick(600, 60)))
        internal_errors = metric(server.url, "keepsight_errors_total", code="internal_error")
        peak, log = peak_mib(server), server.output().splitlines()
    for name, count in sorted(traffic.counts.items()):
        show(name, f"{count:,}")
    for failure, count in traffic.failures.items():
        print(f"  FAILED {count} times: {failure}")
    check("failures", traffic.failures.total(), at_most=0)
    check("internal errors in the server", internal_errors, at_most=0)
    if internal_errors:
        print(*(line for line in log if "Traceback" in line), sep="\n")
    check("most memory resident", round(peak), " MiB", at_most=CAP_MIB)
    if not options.quick:  # one minute is too short to show a leak
        fifth = len(memory) // 5  # the first is the warm-up
        early, late = min(memory[fifth : 2 * fifth]), min(memory[-fifth:])
        label = f"growth between storms, from {early:.0f} MiB"
        check(label, late - early, " MiB", at_most=MOST_GROWTH_MIB)


class Traffic:
    """Each kind of client is a method, which `run` repeats side by side."""

    def __init__(self, server, redis):
        self.server = server
        self.redis = redis
        self.storming = False
        self.counts = Counter()
        self.failures = Counter()
        self.random = random.Random(0)
        self.clip = clip = Clip(120, (640, 480))
        self.expected = {
            (name, kind): library_boxes(frames, clip.box, name)
            for name in TRACKERS
            for kind, frames in [("frames", clip.frames), ("jpegs", map(decoded, clip.jpegs))]
        }

    def bad_image(self):
        jpeg = self.random.choice(self.clip.jpegs)
        return self.random.choice([b"", jpeg[: len(jpeg) // 2], self.random.randbytes(50_000)])

    def bad_message(self):
        wrong_length = pack(Header(format="bgr24", width=640, height=480), bytes(300_000))
        no_box = pack(Header(set={"0": (5, 5, 0, 0)}), self.clip.jpegs[1])
        return self.random.choice([self.bad_image(), wrong_length, no_box, b"KSF1\xff\xff\xff\xff"])

    async def camera(self, client, http, tracker, kind):
        """One session, from start to end, with a bad frame now and then between the good."""
        first, *rest = getattr(self.clip, kind)
        async with client.open(first, self.clip.box, tracker=tracker) as session:
            watching = asyncio.create_task(self.watcher(client, session.id, tracker, kind))
            for frame, expected in zip(rest, self.expected[tracker, kind], strict=True):
                await asyncio.sleep(self.random.uniform(0.5, 1.5) / FPS)
                if self.random.random() < 0.05:
                    with suppress(FrameError):
                        await session.update(self.bad_image())
                        raise AssertionError("a bad frame was tracked")
                    self.counts["bad inputs refused"] += 1
                assert boxes_of([await session.update(frame)]) == [expected], "a different box"
                self.counts["good frames"] += 1
        response = await http.get(f"/v1/sessions/{session.id}")
        assert response.status_code == 404, "a closed session came back"
        await watching

    async def watcher(self, client, session_id, tracker, kind):
        seq = -1
        async for result in client.watch(session_id):
            assert result.seq > seq, "a watcher got a result twice"
            seq = result.seq
            if seq:
                assert boxes_of([result]) == [self.expected[tracker, kind][seq - 1]], "a wrong box"
            self.counts["results watched"] += 1

    async def bad_request(self, http):
        route = self.random.choice(
            ["/v1/sessions", "/v1/sessions/restore", "/v1/sessions/0/frames"]
        )
        response = await http.post(route, params=self.clip.query, content=self.bad_message())
        put_off = self.storming and response.status_code == 503
        assert response.is_client_error or put_off, f"{response.json().get('code')} from {route}"
        self.counts["bad inputs refused"] += 1
        await asyncio.sleep(0.2)

    async def careless_stream(self):
        """Sends rubbish, then frames whose results it never reads, and leaves without a word."""
        mode = self.random.choice(["every", "latest"])
        url = (
            f"ws://127.0.0.1:{self.server.port}/v1/stream?box={self.clip.query['box']}&mode={mode}"
        )
        socket = await connect(url, proxy=None)
        for message, reply in [
            (self.clip.jpegs[0], "session"),
            ("text", "error"),
            (self.bad_message(), "error"),
        ]:
            with suppress(ConnectionClosed):  # the reason is still there to be read
                await socket.send(message)
            raise_if_full(answer := json.loads(await socket.recv()))
            assert answer["type"] == reply, f"no {reply} message"
        for jpeg in self.clip.jpegs[1:8]:
            await socket.send(jpeg)
        socket.transport.abort()
        self.counts.update({"bad inputs refused": 2, "sessions abandoned": 1})
        await asyncio.sleep(1)

    async def half_an_upload(self):
        _, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        head = "POST /v1/sessions?box=9,9,50,50 HTTP/1.1\r\nHost: localhost\r\n"
        writer.write(f"{head}Content-Length: 2000000\r\n\r\n".encode() + bytes(1_000_000))
        await asyncio.sleep(1)
        writer.transport.abort()
        self.counts["uploads cut short"] += 1

    async def storm(self):
        clients = nuisances.Nuisances(self.server.url)
        await asyncio.sleep(20)
        self.storming = True
        if self.counts["storms"] % 2 == 0:
            self.redis.fill()
        with suppress(TimeoutError):
            async with asyncio.timeout(STORM_SECONDS):
                await nuisances.everything(clients, 1)
        await clients.close_sessions()
        self.redis.make_room()
        await asyncio.sleep(5)  # for the work that it left on the server
        self.storming = False
        self.counts["storms"] += 1
        self.counts["excesses refused or cut off"] += sum(
            count for (_, code), count in clients.outcomes.items() if code != "served"
        )
        await asyncio.sleep(35 - STORM_SECONDS)

    async def patient_streams(self):
        """Busy streams that never answer a ping, which the server must not take for dead."""
        clients = nuisances.Nuisances(self.server.url)
        await asyncio.gather(clients.frames_ahead(), clients.slow_link(50))
        await clients.close_sessions()
        if clients.outcomes["frames ahead", "served"] != 1 + 1500:
            self.failures["frames sent ahead were not all tracked"] += 1
        if sum(clients.outcomes["slow link", code] for code in ("served", "overloaded")) != 50:
            self.failures["frames on a slow link were not all answered"] += 1

    async def relay(self, client_reader, client_writer):
        """A network between the cameras and the server, which cuts each stream within seconds."""
        request = await client_reader.readline()
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        server_writer.write(request)
        lifetime = self.random.uniform(0.5, 10) if re.search(b"/stream|/watch", request) else None
        ways = [(client_reader, server_writer), (server_reader, client_writer)]
        copies = [asyncio.create_task(copy(*way)) for way in ways]
        ended, _ = await asyncio.wait(copies, timeout=lifetime, return_when=asyncio.FIRST_COMPLETED)
        self.counts["streams cut"] += not ended
        for _, writer in ways:
            writer.transport.abort()

    async def repeat(self, stop, action, *arguments):
        while not stop.is_set():
            try:
                async with asyncio.timeout(60 + 2 * len(self.clip.frames) / FPS):
                    await action(*arguments)
            except Exception as error:
                if self.storming and getattr(error, "code", None) == Code.SERVER_FULL:
                    self.counts["sessions refused in a storm"] += 1
                else:
                    self.failures[f"{action.__name__}: {error!r}"] += 1
                await asyncio.sleep(1)

    async def run(self, seconds):
        """Returns the server's resident memory at each second, in MiB."""
        stop, memory = asyncio.Event(), []
        async with (
            await asyncio.start_server(self.relay, "127.0.0.1") as relay,
            AsyncClient(f"http://127.0.0.1:{relay.sockets[0].getsockname()[1]}") as client,
            httpx.AsyncClient(base_url=self.server.url, trust_env=False) as http,
            asyncio.TaskGroup() as group,
        ):
            kinds = itertools.islice(itertools.cycle(self.expected), CAMERAS)
            for job in [
                *((self.camera, client, http, *kind) for kind in kinds),
                (self.bad_request, http),
                (self.careless_stream,),
                (self.half_an_upload,),
                (self.storm,),
            ]:
                group.create_task(self.repeat(stop, *job))
            group.create_task(self.patient_streams())
            for second in range(1, seconds + 1):
                await asyncio.sleep(1)
                memory.append(resident_mib(self.server))
                if second % 60 == 0:
                    show(f"minute {second // 60}", f"{memory[-1]:.1f} MiB")
            stop.set()
        await asyncio.sleep(0.1)  # for the relays to see that the client has closed
        return memory


def raise_if_full(answer):
    if answer.get("code") == Code.SERVER_FULL:
        raise ServiceError(answer["code"], answer["detail"])


async def copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
