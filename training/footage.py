"""Reads folders of annotated video into tracks, cut-out objects and textures."""

import math
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from keepsight.errors import KeepsightError
from keepsight.evaluation.sequences import Sequence, find_sequences, kept_out, truth_files
from keepsight.formats.columns import Boxes
from keepsight.formats.trajectories import read_truth
from keepsight.pose import Pose
from training.shots import Image, Shot, Track, pose_of

LARGEST = 52  # pixels across a stored target; the tracker reads 32
MARGIN = 2.75  # boxes from a shot's centre to its edge
VACANT_MARGIN = 1.7  # the same for a part of the frame that lacks the target
BURST, BURSTS = 25, 10  # a long video is kept as this many runs of this many frames
LINGER = 8  # frames for which the place of a vanished target is kept, as a hard negative
CUTOUT = 72  # pixels along the longer side of a cut-out object
TEXTURES, TEXTURE_HEIGHT = 6, 360  # whole frames kept from each video


class Video(NamedTuple):
    folder: Path
    sequence: Sequence
    truths: list[Boxes]
    """Of its targets, or of everyone in it if it has a `gt.txt`."""


@dataclass
class Footage:
    videos: list[list[Track]] = field(default_factory=list)
    cutouts: list[list[Image]] = field(default_factory=list)
    """Each masked object in each of its frames, as BGRA."""
    textures: list[Image] = field(default_factory=list)


def training_videos(roots: Iterable[Path]) -> Iterator[Video]:
    """All but the videos of every third target by name in each folder, which are for testing."""
    for root in roots:
        sequences = find_sequences(root)
        unseen = kept_out(sequences)
        for sequence in sequences:
            folder = root if truth_files(root) else root / sequence.name
            if not unseen & sequence.truths.keys():
                crowd, own = folder / "gt.txt", list(sequence.truths.values())
                yield Video(
                    folder,
                    sequence,
                    [*read_truth(crowd, len(sequence)).values()] if crowd.exists() else own,
                )


def in_colour(frame: Image) -> Image:
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)) if frame.ndim == 2 else frame


def read_footage(videos: Iterable[Video], rng: Generator) -> Footage:
    footage = Footage()
    for folder, sequence, truths in videos:
        poses = [
            {name: pose_of(*box) for name, box in enumerate(boxes) if not np.isnan(box).any()}
            for boxes in zip(*truths, strict=True)
        ]
        masks = _masks(folder / "masks.zip")
        tracks: dict[int, Track] = defaultdict(list)
        cutouts = []
        last_seen: dict[int, tuple[int, Pose]] = {}
        for index, frame in enumerate(map(in_colour, sequence)):
            mask = next(masks, None)
            if index % math.ceil(len(sequence) / TEXTURES) == 0:
                footage.textures.append(_shrunk(frame, TEXTURE_HEIGHT / len(frame)))
            if index % max(len(sequence) // BURSTS, BURST) >= BURST:
                continue
            last_seen |= {name: (index, pose) for name, pose in poses[index].items()}
            for name, (seen, pose) in last_seen.items():
                others = [other for key, other in poses[index].items() if key != name]
                if seen == index:
                    shot = _shot(frame, mask, pose, _visible(pose, others), others)
                    vacant = _vacant(frame, pose, *rng.random(2))
                    tracks[name].append(shot._replace(vacant=vacant))
                elif index - seen <= LINGER:
                    tracks[name].append(_shot(frame, mask, pose, 0.0, others))
            if mask is not None and cv2.countNonZero(mask) > 900:
                x, y, width, height = cv2.boundingRect(mask)
                cutout = np.dstack([frame, mask])[y : y + height, x : x + width]
                cutouts.append(_shrunk(cutout, CUTOUT / max(width, height)))
        usable = [each for each in tracks.values() if sum(s.visible > 0.8 for s in each) >= 5]
        footage.videos += [usable] if usable else []
        footage.cutouts += [cutouts] if cutouts else []
    if not footage.videos:
        raise KeepsightError("no video has a target in clear view for five frames or more")
    return footage


def _masks(path: Path) -> Iterator[Image]:
    if path.exists():
        with zipfile.ZipFile(path) as archive:
            for name in sorted(archive.namelist()):
                levels = cv2.imdecode(np.frombuffer(archive.read(name), "u1"), cv2.IMREAD_GRAYSCALE)
                yield (np.asarray(levels) > 0).astype(np.uint8) * np.uint8(255)


def _visible(pose: Pose, others: list[Pose]) -> float:
    """Whoever's feet are lower in the picture stands in front."""
    hidden = 0.0
    for other in others:
        if other.y + other.height / 2 > pose.y + pose.height / 2:
            across = min((pose.width + other.width) / 2 - abs(pose.x - other.x), other.width)
            down = min((pose.height + other.height) / 2 - abs(pose.y - other.y), other.height)
            share = min(max(across, 0) / pose.width, 1) * min(max(down, 0) / pose.height, 1)
            hidden = max(hidden, share)
    return 1 - hidden


def _vacant(frame: Image, target: Pose, across: float, down: float) -> Shot | None:
    """A box of the target's size, at shares of the frame, unless that is near the target."""
    box = target._replace(x=float(across * frame.shape[1]), y=float(down * frame.shape[0]))
    if box.overlap(target.enlarged(1.4, 1.4)):
        return None
    return _shot(frame, None, box, 0.0, [], VACANT_MARGIN)


def _shot(
    frame: Image,
    mask: Image | None,
    pose: Pose,
    visible: float,
    others: list[Pose],
    margin: float = MARGIN,
) -> Shot:
    left = min(max(int(pose.x - margin * pose.width), 0), frame.shape[1] - 8)
    top = min(max(int(pose.y - margin * pose.height), 0), frame.shape[0] - 8)
    right = max(int(pose.x + margin * pose.width), left + 8)
    part = np.s_[top : max(int(pose.y + margin * pose.height), top + 8), left:right]
    scale = min(LARGEST / math.sqrt(pose.width * pose.height), 1.0)
    mask = None if mask is None else _shrunk(mask[part], scale)
    near = [each for each in others if abs(each.x - pose.x) < (MARGIN - 1) * pose.width]
    return Shot(_shrunk(frame[part], scale), (left, top), scale, pose, visible, mask, near)


def _shrunk(image: Image, scale: float) -> Image:
    scale = min(scale, 1.0)
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
