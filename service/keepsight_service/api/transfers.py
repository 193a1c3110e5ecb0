"""Bodies on their way in and out: within the memory budget, and never on the disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.resources.memory import Budget, Transfer
from keepsight_service.server.service import Service
from keepsight_service.transport.buffers import MessageBuffer

_UPLOAD_SECONDS = 120
_CHUNK_BYTES = 64 * 1024


@asynccontextmanager
async def upload(request: Request, service: Service, field: str) -> AsyncIterator[memoryview]:
    """The body, or the multipart `field` in it. It counts as queued until the block ends."""
    deadline = asyncio.timeout(_UPLOAD_SECONDS)

    def interrupt() -> None:
        if not deadline.expired():
            deadline.reschedule(0)

    buffer = MessageBuffer(service.budget, service.settings.max_message_bytes, interrupt)
    try:
        try:
            async with deadline:
                data = await _read(request, buffer, field)
        except TimeoutError:
            raise buffer.refusal or ServiceError(
                Code.REQUEST_TIMEOUT, f"the body did not arrive within {_UPLOAD_SECONDS} s"
            ) from None
        buffer.transfer.finish()
        yield data
    finally:
        buffer.release()


async def _read(request: Request, buffer: MessageBuffer, field: str) -> memoryview:
    content_type = request.headers.get("content-type", "").lower()
    if content_type.startswith("multipart/form-data") and "boundary" in content_type:
        return memoryview(await _read_field(request, buffer, field))
    async for chunk in _chunks(request, buffer):
        buffer.write(chunk)
    return buffer.data


async def _chunks(request: Request, buffer: MessageBuffer) -> AsyncGenerator[bytes, None]:
    """Each chunk of the body, once there is room for it."""
    length = request.headers.get("content-length")
    buffer.expect(int(length or 0), last=True)
    try:
        async for chunk in request.stream():
            if buffer.refusal:
                raise TimeoutError
            if length is None:
                buffer.expect(len(chunk), last=False)
            yield chunk
    except ClientDisconnect:
        raise ServiceError(Code.INVALID_REQUEST, "the body was cut short") from None


async def _read_field(request: Request, buffer: MessageBuffer, field: str) -> bytes:
    async def chunks() -> AsyncGenerator[bytes, None]:
        async for chunk in _chunks(request, buffer):
            buffer.transfer.advance(len(chunk))
            yield chunk

    parser = MultiPartParser(request.headers, chunks(), max_files=8, max_fields=8)
    parser.spool_max_size = 0  # no size makes it go to the disk
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise ServiceError(Code.INVALID_REQUEST, f"invalid multipart body: {error}") from None
    try:
        if isinstance(part := form.get(field), UploadFile):
            buffer.transfer.finish()
            with buffer.transfer.share.budget.buffers.claim(part.size or 0):  # for the copy
                return await part.read()
        raise ServiceError(
            Code.INVALID_REQUEST,
            f"the multipart body has no file named {field!r}; send one, as in "
            f"`curl -F {field}=@FILE`",
        )
    finally:
        await form.close()


class Download(Response):
    """A large body, which counts until it is sent. A client that stalls may be cut off."""

    media_type = "application/octet-stream"

    def __init__(self, content: bytes, budget: Budget) -> None:
        super().__init__(content)
        self._budget = budget

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body, connection = self.body, scope["state"]["connection"]
        with Transfer(self._budget.buffers, connection.abort) as transfer:
            transfer.resize(len(body))
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            for start in range(0, len(body), _CHUNK_BYTES):
                chunk = body[start : start + _CHUNK_BYTES]
                more = start + len(chunk) < len(body)
                await send({"type": "http.response.body", "body": chunk, "more_body": more})
                transfer.advance(len(chunk))
