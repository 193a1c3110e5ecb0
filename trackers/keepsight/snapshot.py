"""A tracker as bytes. Reading checks every shape and value, because kernels check no bounds."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from keepsight import container
from keepsight.errors import SnapshotError
from keepsight.model import StateArray
from keepsight.track import Track

MAGIC = b"KSTR"
MAX_SEED = 2**63 - 1


class Header(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    tracker: str
    preset: str
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)]
    params: dict[str, JsonValue]
    track: Track
    arrays: list[tuple[str, str, list[int]]]
    """The name, little-endian dtype and shape of each array in the body, in order."""


def layout(state: Mapping[str, StateArray]) -> list[tuple[str, str, list[int]]]:
    return [(name, a.values.dtype.str, list(a.values.shape)) for name, a in state.items()]


def write(header: Header, state: Mapping[str, StateArray]) -> bytes:
    return container.seal(MAGIC, header, b"".join(array.values.data for array in state.values()))


def read_header(data: bytes) -> tuple[Header, bytes]:
    return container.unseal(MAGIC, Header, data)


def read_state(header: Header, body: bytes, state: Mapping[str, StateArray]) -> None:
    """Fill a blank model's arrays from a snapshot's body."""
    size = sum(array.values.nbytes for array in state.values())
    if header.arrays != layout(state) or len(body) != size:
        raise SnapshotError("snapshot's arrays do not have the shapes that its parameters give")
    offset = 0
    for name, (values, low, high) in state.items():
        stored = np.frombuffer(body, values.dtype, values.size, offset)
        if not (low <= stored.min().item() and stored.max().item() <= high):
            raise SnapshotError(f"snapshot's {name} has values outside {low:g} to {high:g}")
        values[...] = stored.reshape(values.shape)
        offset += values.nbytes
