"""A message as it arrives, in memory that was claimed for it first."""

from collections.abc import Callable

import numpy as np

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.protocol.errors import check_message_size
from keepsight_service.resources import Resources

_START_BYTES = 64 * 1024  # all of a header, unless it has hundreds of detections
_EMPTY = memoryview(b"")


class MessageBuffer:
    """The bytes of one message, each `expect`ed and then written.

    Once it is refused, it keeps only its start, where an envelope has the `seq` for the error.
    """

    def __init__(self, resources: Resources, limit: int, on_stalled: Callable[[], None]) -> None:
        """`on_stalled` is called once it has been refused for arriving too slowly."""
        self.refusal: ServiceError | None = None
        self._expected = 0
        self._limit = limit
        self._ceiling = resources.ceiling("messages")
        self._memory = _EMPTY
        self._length = 0

        def refuse_as_stalled(error: ServiceError) -> None:
            self.refuse(error)
            on_stalled()

        self.claim = resources.admit("messages", on_stalled=refuse_as_stalled)

    @property
    def data(self) -> memoryview:
        return self._memory[: self._length]

    @property
    def has_start(self) -> bool:
        return self._length >= _START_BYTES

    def expect(self, count: int, *, last: bool) -> None:
        """Make room for more bytes, or raise a ServiceError and change nothing."""
        size, ceiling = self._expected + count, self._ceiling
        if not self.refusal and size > self.claim.size:
            check_message_size(size, self._limit)
            if size > ceiling:
                raise ServiceError(
                    Code.MESSAGE_TOO_LARGE,
                    f"this server has the memory for messages of up to {ceiling:,} bytes; "
                    "compress the frame, or give the server more memory",
                )
            # Doubling bounds the copying for a message that comes in many pieces.
            self.claim.resize(size if last else min(2 * size, self._limit, ceiling))
        self._expected = size

    def write(self, chunk: bytes) -> None:
        capacity = _START_BYTES if self.refusal else self.claim.size
        if len(chunk) == capacity and not self._length:  # the whole message needs no copy
            self._memory, self._length = memoryview(chunk), capacity
            return
        end = min(self._length + len(chunk), capacity)
        if end > len(self._memory):
            self._move_to(capacity)
        if end > self._length:
            self._memory[self._length : end] = memoryview(chunk)[: end - self._length]
            self._length = end

    def refuse(self, error: ServiceError) -> None:
        self.refusal = self.refusal or error.with_traceback(None)
        self._length = min(self._length, _START_BYTES)
        self._move_to(self._length)
        self.claim.release()

    def release(self) -> None:
        self._memory, self._length = _EMPTY, 0
        self.claim.release()

    def _move_to(self, capacity: int) -> None:
        memory = np.empty(capacity, np.uint8).data  # unlike a bytearray, it is not filled first
        memory[: self._length] = self.data
        self._memory = memory
