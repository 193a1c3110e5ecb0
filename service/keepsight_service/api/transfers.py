"""Bodies on their way in and out: within the memory budget, and never on the disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from keepsight_service.api import forms
from keepsight_service.api.service import Service
from keepsight_service.protocol import Code, Envelope, Header, ServiceError, unpack
from keepsight_service.resources import Resources
from keepsight_service.transport.interface import MessageBuffer, peer_of

_UPLOAD_SECONDS = 120
_CHUNK_BYTES = 64 * 1024

FileField = Literal["frame", "snapshot"]


class Upload(NamedTuple):
    data: memoryview
    form_header: Header | None = None

    def envelope(self) -> Envelope:
        envelope = unpack(self.data)
        if not self.form_header:
            return envelope
        if len(envelope.payload) < len(self.data):
            raise ServiceError(
                Code.INVALID_REQUEST,
                "the frame is an envelope, which has its own header; put the form's fields in that",
            )
        return envelope._replace(header=self.form_header)


@asynccontextmanager
async def upload(request: Request, service: Service, field: FileField) -> AsyncIterator[Upload]:
    """The body, or the multipart `field` in it. It counts as queued until the block ends."""
    deadline = asyncio.timeout(_UPLOAD_SECONDS)

    def interrupt() -> None:
        if not deadline.expired():
            deadline.reschedule(0)

    buffer = MessageBuffer(service.resources, service.settings.max_message_bytes, interrupt)
    try:
        try:
            async with deadline:
                if forms.is_form(request.headers):
                    body = await _read_form(request, buffer, field, service.resources)
                else:
                    body = await _read_plain(request, buffer)
        except TimeoutError:
            raise buffer.refusal or ServiceError(
                Code.REQUEST_TIMEOUT, f"the body did not arrive within {_UPLOAD_SECONDS} s"
            ) from None
        yield body
    finally:
        buffer.release()


async def _read_plain(request: Request, buffer: MessageBuffer) -> Upload:
    async for chunk in _chunks(request, buffer):
        buffer.write(chunk)
    return Upload(buffer.data)


async def _read_form(
    request: Request, buffer: MessageBuffer, field: FileField, resources: Resources
) -> Upload:
    """The form's parser keeps the bytes, so the buffer serves only to claim their memory."""
    form = await forms.parse_form(request.headers, _chunks(request, buffer))
    try:
        file = forms.file_in(form, field, Header.model_fields if field == "frame" else ())
        header = await forms.header_in(form)
        with resources.admit("buffers", file.size or 0):  # for the copy
            return Upload(memoryview(await file.read()), header)
    finally:
        await form.close()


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
            buffer.claim.advance(len(chunk))
            yield chunk
    except ClientDisconnect:
        raise ServiceError(Code.INVALID_REQUEST, "the body was cut short") from None
    buffer.claim.finish()


class Download(Response):
    """A large body, which counts until it is sent. A client that stalls may be cut off."""

    media_type = "application/octet-stream"

    def __init__(self, content: bytes, resources: Resources) -> None:
        super().__init__(content)
        self._resources = resources

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body, peer = self.body, peer_of(scope)
        with self._resources.admit("buffers", len(body), lambda _: peer.abort()) as claim:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            for start in range(0, len(body), _CHUNK_BYTES):
                chunk = body[start : start + _CHUNK_BYTES]
                more = start + len(chunk) < len(body)
                await send({"type": "http.response.body", "body": chunk, "more_body": more})
                claim.advance(len(chunk))
