"""A tracker as bytes. Reading checks every shape and value, because kernels check no bounds."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from keepsight.errors import SnapshotError
from keepsight.geometry import Size
from keepsight.model import StateArrays
from keepsight.pose import Pose
from keepsight.result import Status
from keepsight.snapshots import container
from keepsight.snapshots.migrations import Contents, migrate
from keepsight.target import OVERHANG, Count, Speed, TargetState, placed

MAGIC = b"KSTR"
MAX_SEED = 2**63 - 1

_ROUNDING = 1e-6  # how far a kernel's rounding may take a pose past a limit
_Shape = Annotated[list[Annotated[int, Field(gt=0)]], Field(min_length=1, max_length=4)]
_ArrayHeader = tuple[str, Literal["<f4", "<f8", "<u8", "|i1", "|u1"], _Shape]


@dataclass(slots=True)
class StoredState:
    """A `TargetState` as it is stored."""

    frame: Size
    pose: Pose
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    status: Status = Status.TRACKING
    velocity: tuple[Speed, Speed] = (0.0, 0.0)
    hits: Count = 0
    misses: Count = 0

    def __post_init__(self) -> None:
        (width, height), pose = self.frame, self.pose
        sized = 1 <= pose.width <= width < 2**31 and 1 <= pose.height <= height < 2**31
        turned = abs(pose.angle) <= math.pi + _ROUNDING
        if not (sized and turned and placed(pose, self.frame, OVERHANG + _ROUNDING) == pose):
            raise ValueError("the pose does not fit the frame")

    @classmethod
    def of(cls, target: TargetState) -> Self:
        frame, pose, confidence, _, _, velocity, hits, misses = target
        return cls(frame, pose, confidence, target.status, velocity, hits, misses)

    def state(self) -> TargetState:
        tracking, lost = self.status is Status.TRACKING, self.status is Status.LOST
        history = self.velocity, self.hits, self.misses
        return TargetState(self.frame, self.pose, self.confidence, tracking, lost, *history)


class Header(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    tracker: str
    preset: str
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)]
    params: dict[str, JsonValue]
    track: StoredState
    arrays: Annotated[list[_ArrayHeader], Field(max_length=64)]
    """The name, little-endian dtype and shape of each array in the body, in order."""


def describe(arrays: StateArrays) -> list[Any]:
    return [(name, a.values.dtype.str, list(a.values.shape)) for name, a in arrays.items()]


def write(header: Header, arrays: StateArrays) -> bytes:
    return container.seal(MAGIC, header, b"".join(array.values.data for array in arrays.values()))


def read(data: bytes) -> tuple[Header, Contents]:
    """The header as stored, and the parameters and arrays in their current form."""
    header, body = container.unseal(MAGIC, Header, data)
    return header, migrate(Contents(header.params, _split(header, body)), container.version(data))


def fill(arrays: StateArrays, contents: Contents) -> None:
    """Copy a snapshot's arrays into a blank model's."""
    if contents.arrays.keys() != arrays.keys():
        raise SnapshotError("snapshot's arrays do not have the names that its parameters give")
    for name, (values, low, high) in arrays.items():
        if (stored := contents.arrays[name]) is None:
            continue
        if (stored.dtype, stored.shape) != (values.dtype, values.shape):
            raise SnapshotError("snapshot's arrays do not have the shapes that its parameters give")
        if not (low <= stored.min().item() and stored.max().item() <= high):
            raise SnapshotError(f"snapshot's {name} has values outside {low:g} to {high:g}")
        values[...] = stored


def _split(header: Header, body: bytes) -> dict[str, NDArray[Any] | None]:
    sizes = [math.prod(shape) * np.dtype(dtype).itemsize for _, dtype, shape in header.arrays]
    if sum(sizes) != len(body):
        raise SnapshotError("snapshot's body does not have the length that its arrays' shapes give")
    arrays: dict[str, NDArray[Any] | None] = {}
    offset = 0
    for (name, dtype, shape), size in zip(header.arrays, sizes, strict=True):
        arrays[name] = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape)
        offset += size
    return arrays
