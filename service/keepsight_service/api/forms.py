"""Multipart bodies: one file, and beside a frame the fields of its header."""

import json
import reprlib
from collections.abc import AsyncGenerator, Collection

from pydantic import ValidationError
from pydantic_core import from_json
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from keepsight_service.protocol import Code, Header, ServiceError
from keepsight_service.protocol.envelope import MAX_HEADER_BYTES, header_error

TEXT_FIELDS = ("tag", "after_tag", "source", "format")
"""The header's fields that a form gives as plain text. The others are JSON."""

_MAX_PARTS = 32


def is_form(headers: Headers) -> bool:
    content_type = headers.get("content-type", "").lower()
    return content_type.startswith("multipart/form-data") and "boundary" in content_type


async def parse_form(headers: Headers, chunks: AsyncGenerator[bytes, None]) -> FormData:
    parser = MultiPartParser(headers, chunks, max_files=_MAX_PARTS, max_fields=_MAX_PARTS)
    parser.spool_max_size = 0  # so that no file goes to the disk, whatever its size
    try:
        return await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise _invalid(f"is invalid: {error}") from None


def file_in(form: FormData, name: str, other_fields: Collection[str]) -> UploadFile:
    """Raises unless the form has that file, and nothing else but `other_fields`, once each."""
    if not isinstance(file := form.get(name), UploadFile):
        raise _invalid(f"has no file named {name!r}; send one, as in `curl -F {name}=@FILE`")
    for field in form:
        if field != name and field not in other_fields:
            known = ", ".join([name, *other_fields])
            raise _invalid(f"has the unknown field {reprlib.repr(field)}; it may have {known}")
        if len(form.getlist(field)) > 1:
            raise _invalid(f"has the field {field!r} more than once")
    return file


async def header_in(form: FormData) -> Header | None:
    """None if the form gives no field of it. An empty one is not given, as on a web page."""
    texts = {name: await _bytes_of(form[name]) for name in Header.model_fields if name in form}
    if sum(map(len, texts.values())) > MAX_HEADER_BYTES:
        raise _invalid(f"has over {MAX_HEADER_BYTES:,} bytes in the fields beside its frame")
    values = {name: _value_of(name, text) for name, text in texts.items() if text}
    try:
        return Header.model_validate_json(json.dumps(values)) if values else None
    except ValidationError as error:
        raise header_error(error) from None


async def _bytes_of(part: str | UploadFile) -> bytes:
    return part.encode() if isinstance(part, str) else await part.read(MAX_HEADER_BYTES + 1)


def _value_of(name: str, text: bytes) -> object:
    try:
        return text.decode() if name in TEXT_FIELDS else from_json(text)
    except ValueError as error:
        raise _invalid(f"has a field {name!r} that cannot be read: {error}") from None


def _invalid(problem: str) -> ServiceError:
    return ServiceError(Code.INVALID_REQUEST, f"the multipart body {problem}")
