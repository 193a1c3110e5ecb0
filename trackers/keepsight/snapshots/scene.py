"""A MultiTracker as bytes: a header, each track's snapshot, and the pictures of its history."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from keepsight.association.exclusion import resolve_overlaps
from keepsight.association.history import PastFrame, picture_size
from keepsight.association.management import check_count
from keepsight.association.scene import Scene
from keepsight.association.settings import MAX_LATENESS
from keepsight.association.track import MAX_ID_LENGTH, Track, TrackInfo
from keepsight.errors import SnapshotError
from keepsight.geometry import Size
from keepsight.pose import Pose
from keepsight.snapshots import container
from keepsight.tracker import restore

MAGIC = b"KSMT"

_HEADER_BYTES = 16384
_TRACK_HEADER_BYTES = 32768  # with its pose in each past frame, and the most nested tracks

_Seq = Annotated[int, Field(ge=-1, lt=2**63)]
_Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
_Side = Annotated[int, Field(ge=1, lt=2**31)]
_Place = Annotated[float, Field(ge=-(2**32), le=2**32)]
_Length = Annotated[float, Field(ge=0.5, le=2**31)]


@dataclass(frozen=True)
class StoredConfig:
    """The arguments that the MultiTracker was made with."""

    tracker: str
    preset: str
    seed: int
    max_targets: PositiveInt
    params: dict[str, Any]


class _Header(BaseModel):
    """The names of its fields are those of the stored format."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    recipe: StoredConfig
    members: dict[_Id, tuple[TrackInfo, NonNegativeInt]]
    """The tracks, each with the length of its tracker's snapshot."""
    history: Annotated[
        list[
            tuple[
                _Seq,
                tuple[_Side, _Side],
                dict[str, tuple[_Place, _Place, _Length, _Length, float]],
                bool,
            ]
        ],
        Field(max_length=MAX_LATENESS + 1),
    ]
    """Each past frame's seq, size and poses, and whether it has a picture."""
    removed: list[_Id]
    next_id: Annotated[int, Field(ge=0, lt=2**62)]
    uses_detector: bool
    newest_run: _Seq
    last_run: tuple[_Seq, _Seq]


_COPIED = "removed", "next_id", "uses_detector", "newest_run", "last_run"


def write(config: StoredConfig, scene: Scene) -> bytes:
    stored = {name: track.tracker.snapshot() for name, track in scene.tracks.items()}
    history: list[Any] = [(*past[:3], past.picture is not None) for past in scene.history]
    header = _Header.model_construct(
        recipe=config,
        members={name: (scene.tracks[name].info, len(data)) for name, data in stored.items()},
        history=history,
        **{name: getattr(scene, name) for name in _COPIED},
    )
    pictures = [each.picture.data for each in scene.history if each.picture is not None]
    return container.seal(MAGIC, header, b"".join([*stored.values(), *pictures]))


def read(data: bytes, max_targets: int | None) -> tuple[StoredConfig, Scene]:
    most = _HEADER_BYTES + max_targets * _TRACK_HEADER_BYTES if max_targets else 2**32
    header, body = container.unseal(MAGIC, _Header, data, most)
    limit, config = max_targets or header.recipe.max_targets, header.recipe
    check_count(len(header.members), limit)
    shapes = [
        picture_size(Size(*size))[::-1] if kept else None for _, size, _, kept in header.history
    ]
    lengths = [length for _, length in header.members.values()]
    if sum(lengths) + sum(math.prod(shape) for shape in shapes if shape) != len(body):
        raise SnapshotError("snapshot has a body of another length than its header gives")
    if any(earlier[0] >= later[0] for earlier, later in pairwise(header.history)):
        raise SnapshotError("snapshot has frames that are not in order of seq")

    scene, stream = Scene(**{name: getattr(header, name) for name in _COPIED}), io.BytesIO(body)
    if header.history:
        scene.seq, scene.size = header.history[-1][0], Size(*header.history[-1][1])
    for name, (info, length) in header.members.items():
        scene.tracks[name] = Track(name, restore(stream.read(length)), info)
    for (seq, size, poses, _), shape in zip(header.history, shapes, strict=True):
        picture = shape and np.frombuffer(stream.read(math.prod(shape)), np.uint8).reshape(shape)
        in_sight = {name: Pose(*pose) for name, pose in poses.items()}
        scene.history.append(PastFrame(seq, Size(*size), in_sight, picture))
    check_tracks(scene, config.tracker, config.preset)
    return config, scene


def of_trackers(snapshots: Mapping[str, bytes], seq: int, size: Size, max_targets: int) -> Scene:
    """The scene of targets that were stored one by one, as version 1 of a session has them."""
    check_count(len(snapshots), max_targets)
    scene = Scene(seq, size)
    for name, data in snapshots.items():
        scene.add(Track(name, restore(data), TrackInfo()))
    resolve_overlaps(list(scene.tracks.values()), scene.tracks)
    scene.history.append(PastFrame(seq, size, {}, None))
    return scene


def check_tracks(scene: Scene, name: str, preset: str) -> None:
    """Refuse a scene whose trackers are not all of this kind, and on frames of its size."""
    for track in scene.tracks.values():
        tracker = track.tracker
        if (tracker.name, tracker.preset, tracker.frame_size) != (name, preset, scene.size):
            raise SnapshotError(f"snapshot has a target, {track.id!r}, from another session")
