"""The checksummed wrapper of every snapshot: a JSON header, then a binary body."""

import struct
import zlib
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from keepsight.errors import SnapshotError, explain

VERSION = 3
_PREFIX = struct.Struct("<4sIII")  # magic, version, CRC-32 of all that follows, header length

Header = TypeVar("Header", bound=BaseModel)


def seal(magic: bytes, header: BaseModel, body: bytes) -> bytes:
    text = header.model_dump_json().encode()
    checksum = zlib.crc32(body, zlib.crc32(text))
    return b"".join((_PREFIX.pack(magic, VERSION, checksum, len(text)), text, body))


def version(data: bytes) -> int:
    """The format version of a snapshot that `unseal` has accepted."""
    return int(_PREFIX.unpack_from(bytes(data))[1])


def unseal(
    magic: bytes, header_type: type[Header], data: bytes | memoryview, max_header_bytes: int = 65536
) -> tuple[Header, bytes]:
    """The validated header and the body, or a SnapshotError."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise SnapshotError(f"snapshot must be bytes, not {type(data).__name__}")
    data = bytes(data)
    if len(data) < _PREFIX.size or not data.startswith(magic):
        raise SnapshotError(f"not a snapshot of this kind: those start with {magic.decode()}")
    _, stored, checksum, length = _PREFIX.unpack_from(data)
    if not 1 <= stored <= VERSION:
        raise SnapshotError(
            f"snapshot has format version {stored} and this release reads 1 to {VERSION}"
        )
    if max_header_bytes < length <= len(data):  # parsing takes many times its size in memory
        raise SnapshotError(
            f"snapshot has a header of {length:,} bytes; the limit is {max_header_bytes:,}"
        )
    if zlib.crc32(memoryview(data)[_PREFIX.size :]) != checksum:
        raise SnapshotError("snapshot is damaged or cut short: its checksum does not match")
    body_start = _PREFIX.size + length
    try:
        return header_type.model_validate_json(data[_PREFIX.size : body_start]), data[body_start:]
    except ValidationError as error:
        raise SnapshotError(f"snapshot has an invalid header: {explain(error)}") from None
