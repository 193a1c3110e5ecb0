"""Clients that ask too much of a server on loopback, each for as long as it is left to run."""

import asyncio
import json
import os
import resource
import struct
import zlib
from collections import Counter
from contextlib import asynccontextmanager, suppress
from functools import cache
from itertools import product
from multiprocessing import get_context
from urllib.parse import urlencode, urlsplit

from keepsight_service.sessions import Session, TrackerConfig, snapshot_session
from tests.support.clips import Clip
from tests.support.raw import frame_header, head, upgrade
from tests.support.wire import envelope

MIB = 2**20
ZEROS = bytes(256 * 1024)
COSTLY = {"tracker": "sparse-pf", "params": json.dumps({"particles": 2400, "search_reach": 2.5})}


@cache
def small_clip():
    return Clip(16, (160, 120), target_width=24)


@cache
def deep_png(side):
    """A black 16-bit colour picture, made without ever holding its pixels."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    packer, row = zlib.compressobj(1), bytes(1 + 6 * side)
    rows = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 16, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


@cache
def bloated_snapshot():
    """A snapshot whose JSON takes far more memory once it is parsed."""
    clip = small_clip()
    session = Session.open(clip.frames[0], [clip.box], TrackerConfig())
    session.results[-1].dropped = [1] * 12_000_000
    return snapshot_session(session)


class Nuisances:
    """`outcomes` counts what the server answered, by nuisance and code."""

    def __init__(self, url, key=None):
        self.outcomes = Counter()
        self.url = url
        self._key = {"authorization": f"Bearer {key}"} if key else {}
        self._clip = small_clip()
        self._sessions = []

    async def endless_headers(self):
        async with self._connection("endless headers") as (_, writer):
            writer.write(head("GET", "/healthz")[:-2])
            for _ in range(2**15):  # 4 GiB
                writer.write((b"X-Filler: " + b"a" * 1012 + b"\r\n") * 128)
                await writer.drain()

    async def refused_stream(self):
        async with self._connection("refused stream") as (reader, writer):
            writer.write(upgrade("/v1/stream", origin="https://elsewhere.example"))
            await reader.readuntil(b"\r\n\r\n")
            writer.write(frame_header(120 * MIB))
            await _send_zeros(writer, 119 * MIB)
            await reader.read()

    async def silent_connections(self, count):
        async def stay_silent(opening):
            async with self._connection("silent connection") as (reader, _):
                opening.set()
                await reader.read()
            opening.set()

        async with asyncio.TaskGroup() as group:
            for start in range(0, count, 250):
                wave = [asyncio.Event() for _ in range(min(250, count - start))]
                for opening in wave:
                    group.create_task(stay_silent(opening))
                for opening in wave:
                    await opening.wait()

    async def many_targets(self, sessions):
        for _ in range(sessions):
            await self.open("64 targets", 64)

    async def stalled_stream(self):
        size = 3840 * 2160 * 4
        start = envelope(format="rgba32", width=3840, height=2160)
        async with self._stream("stalled 4K stream", "/v1/stream?box=9,9,50,50") as (
            reader,
            writer,
        ):
            writer.write(frame_header(len(start) + size) + start)
            answer = self._count_messages("stalled 4K stream", reader)
            await asyncio.gather(answer, _send_zeros(writer, size - 1), writer.wait_closed())

    async def stalled_upload(self, path):
        async with self._connection("stalled upload") as (reader, writer):
            writer.write(head("POST", f"{path}/frames", content_length=64 * MIB, **self._key))
            answer = self._response("stalled upload", reader)
            await asyncio.gather(answer, _send_zeros(writer, 64 * MIB - 1))

    async def costly_session(self):
        if path := await self.open("64 costly targets", 64, **COSTLY):
            await self._post_for_ever("64 costly targets", path, self._clip.jpegs[1])

    async def deep_png_session(self, side):
        name = f"{side}² 16-bit PNG"
        if path := await self.open(name, 1):
            await self._post_for_ever(name, path, deep_png(side))

    async def bloated_restore(self):
        await self.request("bloated snapshot", "POST", "/v1/sessions/restore", bloated_snapshot())

    async def frames_ahead(self, count=1500, targets=64):
        if path := await self.open("frames ahead", targets):
            async with self._stream("frames ahead", f"{path}/stream") as (reader, writer):
                writer.write((frame_header(len(jpeg := self._clip.jpegs[1])) + jpeg) * count)
                await self._count_messages("frames ahead", reader, count)

    async def slow_link(self, seconds):
        """Frames sent ahead, that arrive at 60 kB a second."""
        start = envelope(format="gray8", width=300, height=200)
        message = frame_header(len(start) + 60_000) + start + ZEROS[:60_000]
        async with self._stream("slow link", "/v1/stream?box=9,9,50,50") as (reader, writer):
            for _, offset in product(range(seconds), range(0, len(message), 6100)):
                writer.write(message[offset : offset + 6100])
                await writer.drain()
                await asyncio.sleep(0.1)
            await self._count_messages("slow link", reader, seconds)

    async def unread_snapshot(self, path):
        async with self._connection("unread snapshot") as (_, writer):
            writer.write(head("GET", f"{path}/snapshot", **self._key))
            await asyncio.Future()

    async def open(self, name, targets, **query):
        """The path of a new session, or None."""
        query = urlencode(query | {"box": [self._clip.query["box"]] * targets}, doseq=True)
        reply = await self.request(name, "POST", f"/v1/sessions?{query}", self._clip.jpegs[0])
        if "id" not in reply:
            return None
        self._sessions.append(f"/v1/sessions/{reply['id']}")
        return self._sessions[-1]

    async def close_sessions(self):
        while self._sessions:
            await self.request("closing", "DELETE", self._sessions.pop())

    async def request(self, name, method, path, body=b""):
        async with self._connection(name) as (reader, writer):
            writer.writelines([head(method, path, content_length=len(body), **self._key), body])
            return await self._response(name, reader)
        return {}

    async def _post_for_ever(self, name, path, image):
        while True:
            if "code" in await self.request(name, "POST", f"{path}/frames", image):
                await asyncio.sleep(0.2)

    async def _response(self, name, reader):
        lines = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(lines.partition(b"content-length:")[2].partition(b"\r\n")[0] or 0)
        reply = json.loads(await reader.readexactly(length) or "{}")
        self.outcomes[name, reply.get("code", "served")] += 1
        return reply

    async def _count_messages(self, name, reader, count=1):
        while count:
            first, length = await reader.readexactly(2)
            if length >= 126:
                length = int.from_bytes(await reader.readexactly(2 if length == 126 else 8))
            payload = await reader.readexactly(length)
            if first == 0x81:
                self.outcomes[name, json.loads(payload).get("code", "served")] += 1
                count -= 1

    @asynccontextmanager
    async def _stream(self, name, path):
        async with self._connection(name) as (reader, writer):
            writer.write(upgrade(path, **self._key))
            with suppress(ConnectionError, EOFError):  # the caller's next read raises it again
                await reader.readuntil(b"\r\n\r\n")
            yield reader, writer

    @asynccontextmanager
    async def _connection(self, name):
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(self.url).port)
        try:
            yield reader, writer
            if reader.at_eof():
                raise EOFError
        except (ConnectionError, EOFError):
            self.outcomes[name, "cut off"] += 1
        finally:
            writer.transport.abort()


async def everything(clients, scale):
    """Each nuisance at once, `scale` times over."""

    def each(count, nuisance, *arguments):
        return [nuisance(*arguments) for _ in range(count * scale)]

    async def floods():
        await asyncio.sleep(1)  # so that the heavy sessions are open
        await asyncio.gather(
            *each(1, clients.many_targets, 188),
            *each(1, clients.endless_headers),
            *each(18, clients.refused_stream),
            *each(64, clients.stalled_stream),
            *each(2, clients.stalled_upload, path),
            *each(2, clients.stalled_upload, "/v1/sessions/0"),
            *each(1, clients.bloated_restore),
            *each(4, clients.unread_snapshot, path),
            clients.silent_connections(2000 * scale),
        )

    while not (path := await clients.open("64 targets", 64)):  # noqa: ASYNC110 (another process)
        await asyncio.sleep(0.2)  # the server is still full
    await asyncio.gather(
        *each(2, clients.deep_png_session, 8192),
        *each(2, clients.deep_png_session, 2800),  # which the smaller cap has room for
        *each(1, clients.frames_ahead),
        *each(2, clients.costly_session),
        floods(),
    )


def prepare():
    """Make the large inputs, and allow the descriptors, before any clock starts."""
    deep_png(8192), deep_png(2800), bloated_snapshot()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


async def _send_zeros(writer, count):
    for start in range(0, count, len(ZEROS)):
        writer.write(ZEROS[: count - start])
        await writer.drain()
        await asyncio.sleep(0)


class InBackground:
    """Runs `await scenario(nuisances, *arguments)` for the length of a block, in another process.

    There it cannot hold up the code that is being timed. `outcomes` is set as the block ends.
    """

    def __init__(self, url, key, scenario, *arguments):
        self._pipe, far_end = get_context("fork").Pipe()
        job = far_end, Nuisances(url, key), scenario, arguments
        self._process = get_context("fork").Process(target=_run_until_told, args=job, daemon=True)

    def __enter__(self):
        self._process.start()
        return self

    def __exit__(self, *_):
        self._pipe.send("stop")
        self.outcomes = self._pipe.recv()
        self._process.kill()
        self._process.join()
        if isinstance(self.outcomes, Exception):
            raise self.outcomes


def _run_until_told(pipe, nuisances, scenario, arguments):
    async def run():
        task = asyncio.create_task(scenario(nuisances, *arguments))
        await asyncio.to_thread(pipe.recv)
        pipe.send((task.done() and task.exception()) or nuisances.outcomes)
        await asyncio.Future()

    os.nice(10)
    asyncio.run(run())
