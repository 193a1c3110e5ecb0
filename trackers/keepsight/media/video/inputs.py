"""Opening a file, a pipe or a URL with FFmpeg, after a look at its first bytes."""

import errno
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from keepsight.errors import KeepsightError
from keepsight.media.base import SourceDownError
from keepsight.media.images import jpeg
from keepsight.media.video import mjpeg

Location = Path | str
"""A path, a URL, or `STDIN`."""
STDIN = "-"
SILENCE_SECONDS = 10

_CHUNK_BYTES = 1 << 16
_LEAST_HEAD_BYTES = 2048  # FFmpeg waits for as many before it guesses a format
_PLAYLIST = re.compile(rb"(\xef\xbb\xbf)?\s*(#|<|v=0)")  # HLS, DASH or SDP
_LIVE_OPTIONS = {"fpsprobesize": "0"}  # or the first frames wait while FFmpeg measures their rate
_RTSP_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # UDP does not pass a NAT, and loses packets under load
    "analyzeduration": "1",  # the camera describes its streams, so no frames need wait for that
}


class ByteStream:
    """Bytes that come once and in order, as a file object for FFmpeg.

    PyAV would print an error that is raised while FFmpeg reads. So an error only ends the stream,
    and `check` raises it afterwards.

    Attributes:
        size: The number of bytes that there should be, or 0 if that is not stated.
        received: The number that have come.
    """

    def __init__(self, chunks: Iterator[bytes], size: int) -> None:
        self.size, self.received = size, 0
        self._chunks, self._unread = chunks, memoryview(b"")
        self._error: BaseException | None = None

    def read(self, size: int, /) -> bytes:
        if not self._unread:
            try:
                self._unread = memoryview(next(self._chunks, b""))
                self.received += len(self._unread)
            except BaseException as error:
                self._error = error
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def check(self) -> None:
        if self._error:
            raise self._error


class Input(NamedTuple):
    file: InputContainer
    head: bytes
    """The first bytes. Empty for protocols such as RTSP, which carry no file."""
    stream: ByteStream | None
    """What FFmpeg reads, unless it opened the location itself."""


def is_url(location: Location) -> bool:
    return isinstance(location, str) and location != STDIN


def private_log(location: Location) -> AbstractContextManager[object]:
    """Drops what FFmpeg logs on this thread about a URL, as it quotes the URL whole."""
    return av.logging.Capture() if is_url(location) else nullcontext()


def open_input(location: Location, name: str, stack: ExitStack) -> Input:
    """All that is opened closes with `stack`. `name` is for messages."""
    with ExitStack() as reading:
        if not (opened := _open_bytes(location, reading)):
            return Input(_open_directly(location, stack), b"", None)
        chunks, size = opened
        head = _read_head(chunks)
        if not head:
            raise SourceDownError(f"{name} is empty")
        # FFmpeg can seek only in what it opens itself, and a playlist's links need its URL.
        as_mjpeg = mjpeg.is_mjpeg(head) and not (size and head.startswith(jpeg.START))
        if not as_mjpeg and (size or (is_url(location) and _PLAYLIST.match(head))):
            reading.close()
            return Input(_open_directly(location, stack), head, None)
        stack.push(reading.pop_all())
    if _is_mp4_indexed_at_end(head):
        raise KeepsightError(
            f"{name} is an MP4 with its index at the end, which cannot be read as a stream; "
            "give it as a file, or remux it with `-movflags +faststart` or as MKV"
        )
    chunks = itertools.chain([head], chunks)
    stream = ByteStream(mjpeg.as_multipart(chunks) if as_mjpeg else chunks, size)
    options = _LIVE_OPTIONS if is_url(location) else None
    try:
        file = av.open(stream, "r", "mpjpeg" if as_mjpeg else None, container_options=options)
    except av.FFmpegError:
        stream.check()
        raise
    return Input(stack.enter_context(file), head, stream)


def _open_bytes(location: Location, stack: ExitStack) -> tuple[Iterator[bytes], int] | None:
    """The bytes as they come, and their number or 0. `None` for what only FFmpeg can read."""
    if location == STDIN:
        pipe = stack.enter_context(open(sys.stdin.fileno(), "rb", 0, closefd=False))  # noqa: SIM115
        return iter(partial(pipe.read, _CHUNK_BYTES), b""), 0
    if isinstance(location, Path):
        if location.is_char_device():
            return None
        file = stack.enter_context(location.open("rb", 0))
        size = location.stat().st_size if location.is_file() else 0
        return iter(partial(file.read, _CHUNK_BYTES), b""), size
    if not location.startswith(("http://", "https://")):
        return None
    # The "data" format hands over the response's body as it is.
    options = {"raw_packet_size": str(_CHUNK_BYTES), "probesize": "32"}
    body = av.open(location, "r", "data", container_options=options, timeout=SILENCE_SECONDS)
    size = max(stack.enter_context(body).size or 0, 0)
    return _read_body(body, size), size


def _read_body(body: InputContainer, size: int) -> Iterator[bytes]:
    try:
        yield from (bytes(packet) for packet in body.demux() if packet.size)
    except av.FFmpegError as error:
        # A body of no stated size ends when the server hangs up, which FFmpeg calls an I/O error.
        if size or error.errno != errno.EIO:
            raise


def _open_directly(location: Location, stack: ExitStack) -> InputContainer:
    if isinstance(location, Path):
        return stack.enter_context(av.open(location))
    options = _RTSP_OPTIONS if location.startswith("rtsp") else _LIVE_OPTIONS
    return stack.enter_context(
        av.open(location, container_options=options, timeout=SILENCE_SECONDS)
    )


def _read_head(chunks: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < _LEAST_HEAD_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    return head


def _is_mp4_indexed_at_end(head: bytes) -> bool:
    """Whether the frames (`mdat`) follow the opening boxes, with no index (`moov`) between."""
    position = 0
    while (kind := head[position + 4 : position + 8]) in (b"ftyp", b"free", b"wide", b"uuid"):
        position += max(int.from_bytes(head[position : position + 4]), 8)
    return kind == b"mdat"
