"""A MultiTracker as bytes: a header, each track's snapshot, its past pictures, and colours."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from keepsight.association.appearance import Histogram, unknown
from keepsight.association.camera import STILL
from keepsight.association.exclusion import resolve_overlaps
from keepsight.association.history import PastFrame, picture_size
from keepsight.association.management import check_count
from keepsight.association.scene import UNUSED_KEPT, Scene
from keepsight.association.scores import ScoreHistory
from keepsight.association.settings import MAX_LATENESS
from keepsight.association.track import (
    MAX_ID_LENGTH,
    VOTES,
    Label,
    StoredPose,
    Track,
    TrackInfo,
    counted,
)
from keepsight.errors import SnapshotError
from keepsight.geometry import Size
from keepsight.pose import Pose
from keepsight.snapshots import container
from keepsight.tracker import restore

MAGIC = b"KSMT"

_COLOURS_BYTES = unknown().nbytes
_HEADER_BYTES = 65536
_TRACK_HEADER_BYTES = 32768  # with its pose in each past frame, and the most nested tracks

_Seq = Annotated[int, Field(ge=-1, lt=2**63)]
_Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
_Side = Annotated[int, Field(ge=1, lt=2**31)]
_Pan = Annotated[float, Field(ge=-(2**30), le=2**30)]
_Stored = tuple[TrackInfo, NonNegativeInt]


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
    members: dict[_Id, _Stored]
    """The tracks, each with the length of its tracker's snapshot."""
    candidates: list[_Stored] = []
    history: Annotated[
        list[tuple[_Seq, tuple[_Side, _Side], dict[str, StoredPose], bool]],
        Field(max_length=MAX_LATENESS + 1),
    ]
    """Each past frame's seq, size and poses, and whether it has a picture."""
    removed: list[_Id]
    next_id: Annotated[int, Field(ge=0, lt=2**62)]
    uses_detector: bool
    newest_run: _Seq
    last_run: tuple[_Seq, _Seq]
    scores: ScoreHistory = Field(default_factory=ScoreHistory)
    unused: Annotated[list[tuple[StoredPose, Label]], Field(max_length=UNUSED_KEPT)] = []
    had_late_run: bool = True
    pan: tuple[_Pan, _Pan] = STILL


_COPIED = (
    *("removed", "next_id", "uses_detector", "newest_run", "last_run"),
    *("scores", "unused", "had_late_run", "pan"),
)


def write(config: StoredConfig, scene: Scene) -> bytes:
    stored = {track: track.tracker.snapshot() for track in scene.followed}
    history: list[Any] = [(*past[:3], past.picture is not None) for past in scene.history]
    header = _Header.model_construct(
        recipe=config,
        members={name: (each.info, len(stored[each])) for name, each in scene.tracks.items()},
        candidates=[(each.info, len(stored[each])) for each in scene.candidates],
        history=history,
        **{name: getattr(scene, name) for name in _COPIED},
    )
    pictures = [each.picture.data for each in scene.history if each.picture is not None]
    colours = [each.colours.data for each in stored]
    return container.seal(MAGIC, header, b"".join([*stored.values(), *pictures, *colours]))


def read(data: bytes, max_targets: int | None) -> tuple[StoredConfig, Scene]:
    most = _HEADER_BYTES + max_targets * _TRACK_HEADER_BYTES if max_targets else 2**32
    header, body = container.unseal(MAGIC, _Header, data, most)
    limit, config = max_targets or header.recipe.max_targets, header.recipe
    members = [*header.members.items(), *(("", each) for each in header.candidates)]
    check_count(len(members), limit)
    has_colours = container.version(data) >= 3
    shapes = [
        picture_size(Size(*size))[::-1] if kept else None for _, size, _, kept in header.history
    ]
    lengths = [length + has_colours * _COLOURS_BYTES for _, (_, length) in members]
    if sum(lengths) + sum(math.prod(shape) for shape in shapes if shape) != len(body):
        raise SnapshotError("snapshot has a body of another length than its header gives")
    if any(earlier[0] >= later[0] for earlier, later in pairwise(header.history)):
        raise SnapshotError("snapshot has frames that are not in order of seq")

    scene, stream = Scene(**{name: getattr(header, name) for name in _COPIED}), io.BytesIO(body)
    if header.history:
        scene.seq, scene.size = header.history[-1][0], Size(*header.history[-1][1])
    for name, (info, length) in members:
        track = Track(name, restore(stream.read(length)), info)
        if name:
            scene.tracks[name] = track
        else:
            scene.candidates.append(track)
    for (seq, size, poses, _), shape in zip(header.history, shapes, strict=True):
        picture = shape and np.frombuffer(stream.read(math.prod(shape)), np.uint8).reshape(shape)
        in_sight = {name: Pose(*pose) for name, pose in poses.items()}
        scene.history.append(PastFrame(seq, Size(*size), in_sight, picture))
    for track in scene.followed:
        if has_colours:
            track.colours = _checked_colours(stream.read(_COLOURS_BYTES))
        else:
            _from_2(track)
    check_tracks(scene, config.tracker, config.preset)
    return config, scene


def _checked_colours(data: bytes) -> Histogram:
    colours = np.frombuffer(data, np.float32)
    if not 0 <= colours.min() <= colours.max() <= 1:
        raise SnapshotError("snapshot has colours outside 0 to 1")
    return colours


def _from_2(track: Track) -> None:
    """Its label has had every detection's vote. Its colours are learned from the next."""
    info = track.info
    info.newcomer = info.detected and track.is_new
    if info.label is not None:
        info.votes = {info.label: counted(0, VOTES * info.confirmations)}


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
    for track in scene.followed:
        tracker = track.tracker
        if (tracker.name, tracker.preset, tracker.frame_size) != (name, preset, scene.size):
            raise SnapshotError(f"snapshot has a target, {track.id!r}, from another session")
