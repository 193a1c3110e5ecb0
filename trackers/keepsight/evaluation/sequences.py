"""Annotated sequences: folders that hold frames and the ground truth of their targets."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keepsight.errors import KeepsightError
from keepsight.formats.columns import Boxes
from keepsight.formats.trajectories import read_truth
from keepsight.frames import Frame
from keepsight.media.base import Source
from keepsight.media.images.folders import natural_order
from keepsight.media.sources import open_source

# OTB's download holds more frames than it annotates in these, by folder name and row count.
# The value is the number of frames before the first row.
_OTB_UNANNOTATED = {
    ("david", 471): 299,
    ("diving", 215): 0,
    ("football1", 74): 0,
    ("freeman3", 460): 0,
    ("freeman4", 283): 0,
}
# And OTB evaluates these from a later frame, though the earlier ones are annotated.
_OTB_SKIPPED = {("tiger1", 354): 5}


@dataclass(frozen=True)
class Sequence:
    """Iterating yields the evaluated frames, one for each row of truth.

    Attributes:
        truths: Each target's boxes, by its name: the sequence's, or `Jogging-1` among several.
        first: The number of the source's frames that come before the evaluated ones.
    """

    name: str
    source: Source
    truths: dict[str, Boxes]
    first: int = 0

    def __len__(self) -> int:
        return len(next(iter(self.truths.values())))

    def __iter__(self) -> Iterator[Frame]:
        count = 0
        for frame in itertools.islice(self.source, self.first, self.first + len(self)):
            count += 1
            yield frame
        if count < len(self):
            raise KeepsightError(
                f"{self.source.name} is damaged: only {count} of its {len(self)} frames decode"
            )


def find_sequences(root: Path) -> list[Sequence]:
    """The sequence in a folder, or else every sequence below it, in natural order."""
    return [load_sequence(folder, name) for name, folder in find_folders(root).items()]


def find_folders(root: Path) -> dict[str, Path]:
    """The folders of the sequences that `find_sequences` loads, by the sequence's name."""
    if not root.is_dir():
        raise KeepsightError(f"{root} is not a folder; give a sequence's folder, or one above it")
    if truth_files(root):
        return {root.resolve().name: root}
    folders = sorted(_sequence_folders(root), key=natural_order)
    if not folders:
        raise KeepsightError(
            f"no groundtruth_rect.txt, groundtruth.txt or gt.txt in or below {root}"
        )
    return {folder.relative_to(root).as_posix(): folder for folder in folders}


def kept_out(sequences: list[Sequence]) -> set[str]:
    """Every third target by name. Training and tuning leave these for testing."""
    return set(sorted(name for sequence in sequences for name in sequence.truths)[2::3])


def load_sequence(folder: Path, name: str | None = None) -> Sequence:
    return annotate(open_source(folder), truth_files(folder), name or folder.resolve().name)


def truth_files(folder: Path) -> list[Path]:
    """The files called `groundtruth`, or if there are none, MOTChallenge's `gt.txt`."""
    files = sorted(filter(is_truth_file, folder.iterdir()), key=natural_order)
    named = [path for path in files if path.name.lower() != "gt.txt"]
    return named or files or [path for path in [folder / "gt" / "gt.txt"] if path.is_file()]


def is_truth_file(path: Path) -> bool:
    pattern = r"groundtruth(_rect)?([._-]\d+)?\.(txt|csv)|gt\.txt"
    return bool(re.fullmatch(pattern, path.name.lower()))


def annotate(source: Source, files: list[Path], name: str) -> Sequence:
    """Pair a recorded source with ground-truth files, checking that their lengths agree."""
    frames = source.count()
    # OTB's Human4 comes with an empty file for its first target.
    read = [(path, targets) for path in files if (targets := read_truth(path, frames))]
    if not read:
        raise KeepsightError(f"the ground truth of {name} is empty: {', '.join(map(str, files))}")
    truths, first = {}, 0
    for target, path, boxes in _name_targets(name, read):
        known_as = (Path(name).name.lower(), len(boxes))
        first = _OTB_UNANNOTATED.get(known_as, -1) if frames != len(boxes) else 0
        if first < 0 or first + len(boxes) > (frames or 0):
            raise KeepsightError(
                f"{path} has {len(boxes)} rows, but {source.name} has {frames} frames; "
                "give one row for each frame, with NaN or zeros where the target is absent"
            )
        if np.isnan(boxes).all():
            raise KeepsightError(f"{path} marks the target as absent from every frame")
        skipped = _OTB_SKIPPED.get(known_as, 0)
        first += skipped
        truths[target] = boxes[skipped:]
    return Sequence(name, source, truths, first)


def _name_targets(
    name: str, files: list[tuple[Path, dict[str, Boxes]]]
) -> Iterator[tuple[str, Path, Boxes]]:
    """A lone target has the sequence's name. Others add their file's number, their id or both."""
    for number, (path, targets) in enumerate(files, 1):
        stem = f"{name}-{number}" if len(files) > 1 else name
        # MOTChallenge lists objects that never count, such as reflections.
        seen = {key: boxes for key, boxes in targets.items() if not np.isnan(boxes).all()}
        for key, boxes in (seen or targets).items():
            yield f"{stem}-{key}" if len(seen) > 1 else stem, path, boxes


def _sequence_folders(root: Path) -> Iterator[Path]:
    for folder in root.iterdir():
        if not folder.is_dir() or folder.name.startswith("."):
            continue
        if truth_files(folder):
            yield folder
        elif not (folder.is_symlink() and root.resolve().is_relative_to(folder.resolve())):
            yield from _sequence_folders(folder)
