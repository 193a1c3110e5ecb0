"""What a session's calls do, without I/O, for the sync and asyncio clients alike.

Each call is a generator of steps. A step is a `Wait`, which the client carries out in its own way.
All state is kept outside the generators, so a call may be dropped at any step and lose nothing.
"""

import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from keepsight_service.client.conversation import DEFAULT_DEPTH, Conversation, Options
from keepsight_service.client.detector import Detector
from keepsight_service.client.frames import Frame
from keepsight_service.client.reading import END, FrameReader, Read
from keepsight_service.client.server import Server
from keepsight_service.protocol import SessionInfo

logger = logging.getLogger(__name__)

WAIT_S = 0.25
"""The longest single wait. On Windows, Ctrl-C takes effect only when a wait ends."""
POLL_S = 0.002
"""How often to check, while either the next frame or a reply may come first."""
LAST_READ_S = 2.0
"""The wait for a read that was under way when its stream ended."""


class Wait(NamedTuple):
    """Wait so long for a `read`. Or, with none, send what is due and wait so long for a reply."""

    seconds: float
    read: Any = None


class BaseSession:
    def __init__(self, info: SessionInfo, server: Server, options: Options) -> None:
        self.info = info
        """The session as it was opened, with the first frame's targets."""
        self.id = info.id
        self._server = server
        self._conversation = Conversation(info, server, options)
        # On loopback, copying an array costs more than the round trip that it would hide.
        self._array_depth = 1 if server.is_local else DEFAULT_DEPTH
        # A read and its reader. They are the session's, so they outlive a stream that ends early.
        self._reading: tuple[Read, FrameReader] | None = None
        self._stalled_reads: set[Read] = set()  # held, as asyncio would let a task be collected

    @property
    def seq(self) -> int:
        """The last frame answered."""
        return self._conversation.seq

    @property
    def bytes_sent(self) -> int:
        """The size of all frame messages after the first, resent ones included."""
        return self._conversation.bytes_sent

    def detect_with(self, detector: Detector | None) -> None:
        """Run a detector on a thread, on as many frames as it can; None stops it.

        Its detections go with a later frame, and what it raises comes from that frame's call.
        """
        self._conversation.detector.detect = detector

    def _until(self, done: Callable[[], bool]) -> Iterator[Wait]:
        while not done():
            yield Wait(WAIT_S)

    def _submit(self, frame: Frame) -> Iterator[Wait]:
        yield from self._until(self._conversation.can_queue)
        self._conversation.submit(frame, copy=False)

    def _update(self, frame: Frame) -> Iterator[Wait]:
        if frame.seq != self.seq:  # a correction must come before any later frame
            self._queue_late_frame()
        yield from self._submit(frame)
        yield from self._until(self._conversation.has_all_outcomes)

    def _stream(self, reader: FrameReader) -> Iterator[Wait]:
        """Read and send frames until a result has come, or none is left to come."""
        conversation = self._conversation
        if self._reading and self._reading[1].frames is not reader.frames:
            yield from self._end_stream(self._reading[1])
            self._drop_read()
        while conversation.has_room() and not reader.ended:
            # Whether a result could come during this read, and must not wait for it.
            ahead = conversation.pending > 0 or (reader.depth or self._array_depth) > 1
            read = self._reading[0] if self._reading else reader.read(ahead)
            self._reading = read, reader
            if not read.done():
                yield Wait(POLL_S if conversation.pending else WAIT_S, read)
            while not (read.done() or conversation.can_take()):
                yield Wait(POLL_S)
            if read.done():
                self._queue_frame(read, reader)
                if conversation.has_room():  # send it before the next read
                    yield Wait(0)
        yield from self._until(conversation.can_take)

    def _end_stream(self, reader: FrameReader) -> Iterator[Wait]:
        """Let its read finish, as the caller may be about to close the iterator, or to read it."""
        if self._reading and self._reading[1] is reader:
            if not (read := self._reading[0]).done():
                yield Wait(LAST_READ_S, read)
            self._queue_late_frame()

    def _queue_frame(self, read: Read, reader: FrameReader) -> None:
        """Queue the frame of a finished read, or raise what its iterator raised."""
        self._reading = None
        if (frame := read.result()) is END:
            reader.ended = True
            return
        is_array = isinstance(frame.image if isinstance(frame, Frame) else frame, np.ndarray)
        depth = reader.depth or (self._array_depth if is_array else DEFAULT_DEPTH)
        self._conversation.submit(frame, depth > 1 or self._conversation.pending > 0, depth)

    def _queue_late_frame(self) -> None:
        """Queue a frame that was read after its stream ended. An error is left for a new stream."""
        if self._reading:
            read, reader = self._reading
            if read.done() and not (read.cancelled() or read.exception()):
                self._queue_frame(read, reader)
                self._conversation.copy_arrays()

    def _drop_read(self) -> None:
        if self._reading:
            logger.warning("a new stream has begun without the frame that the last was reading")
            (read, _), self._reading = self._reading, None
            self._stalled_reads.add(read)
            read.add_done_callback(self._stalled_reads.discard)
