"""Reading a request's body, within the server's limits and without touching the disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from keepsight_service.protocol import Code, ServiceError
from keepsight_service.protocol.errors import check_message_size
from keepsight_service.server.service import Service

_UPLOAD_SECONDS = 120


@asynccontextmanager
async def upload(request: Request, service: Service, field: str) -> AsyncIterator[bytes]:
    """The body, or the multipart `field` in it. It counts as queued until the block ends."""
    limit, held = service.settings.max_message_bytes, 0
    check_message_size(int(request.headers.get("content-length", 0)), limit)

    async def chunks() -> AsyncGenerator[bytes, None]:
        nonlocal held
        try:
            async for chunk in request.stream():
                check_message_size(held + len(chunk), limit)
                service.queued_bytes.take(len(chunk))
                held += len(chunk)
                yield chunk
        except ClientDisconnect:
            raise ServiceError(Code.INVALID_REQUEST, "the body was cut short") from None

    try:
        yield await _read(request, chunks(), field, limit)
    finally:
        service.queued_bytes.give_back(held)


async def _read(
    request: Request, chunks: AsyncGenerator[bytes, None], field: str, limit: int
) -> bytes:
    content_type = request.headers.get("content-type", "").lower()
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            if content_type.startswith("multipart/form-data") and "boundary" in content_type:
                return await _read_field(request, chunks, field, limit)
            return b"".join([chunk async for chunk in chunks])
    except TimeoutError:
        raise ServiceError(
            Code.REQUEST_TIMEOUT, f"the body did not arrive within {_UPLOAD_SECONDS} s"
        ) from None


async def _read_field(
    request: Request, chunks: AsyncGenerator[bytes, None], field: str, limit: int
) -> bytes:
    parser = MultiPartParser(request.headers, chunks, max_files=8, max_fields=8)
    parser.spool_max_size = limit
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise ServiceError(Code.INVALID_REQUEST, f"invalid multipart body: {error}") from None
    try:
        if isinstance(part := form.get(field), UploadFile):
            return await part.read()
        raise ServiceError(
            Code.INVALID_REQUEST,
            f"the multipart body has no file named {field!r}; send one, as in "
            f"`curl -F {field}=@FILE`",
        )
    finally:
        await form.close()
