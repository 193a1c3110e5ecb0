"""A sequence with ground truth and detections for many objects, scored as MOTChallenge does."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from keepsight import Detections, MultiTracker, Size, Status
from keepsight.association.assignment import assign
from keepsight.association.settings import Settings
from keepsight.evaluation.identities import (
    MATCH,
    BoxesById,
    IdentityScores,
    box_overlaps,
    score_identities,
)
from keepsight.formats.detections import detector_runs
from keepsight.formats.rows import read_rows
from keepsight.formats.tracks import TrueObject, read_tracks, read_true_objects
from keepsight.frames import Frame
from keepsight.media.base import Source
from keepsight.media.sources import open_source

# The classes of MOT16, MOT17 and MOT20. Older files have none, or -1.
_PEDESTRIAN = {"1", "-1", ""}
_DISTRACTORS = {"2", "7", "8", "12"}  # a rider, a static person, a likeness, a reflection
_VEHICLE = "6"  # without a motor, such as a pram; it is a distractor since MOT20
_DEFAULT_START_SCORE = Settings().start_score


@dataclass(frozen=True)
class MotSequence:
    """`truth` has an entry for each frame, and `detections` for each that the detector ran on.

    Attributes:
        warnings: What may be wrong with the files.
        objects: Each frame's truth together with the objects that are not scored.
        distractors: Classes such as reflections. A box on one is neither right nor wrong.
    """

    name: str
    source: Source
    truth: list[BoxesById]
    detections: dict[int, Detections]
    warnings: list[str]
    objects: list[list[TrueObject]]
    distractors: set[str]

    @classmethod
    def load(
        cls,
        folder: Path,
        name: str,
        start_score: float = _DEFAULT_START_SCORE,
        detections: Path | None = None,
    ) -> Self:
        """`detections` is a file to read in place of the folder's own."""
        source = open_source(folder)
        frames = source.count() or 0
        objects = read_true_objects(_file(folder, "gt"), frames)
        distractors = _distractors(folder.resolve().name, objects)
        truth: list[BoxesById] = [
            {
                each.id: each.box
                for each in frame
                if each.counted and (each.label in _PEDESTRIAN or not distractors)
            }
            for frame in objects
        ]
        warnings = [] if any(truth) else [f"{_file(folder, 'gt')} has no box to score against"]
        rows = read_rows(detections or _file(folder, "det"), mot=True)
        shape = next(iter(source)).shape
        runs = detector_runs(rows, source, Size(shape[1], shape[0]), start_score, warnings.append)
        if reason := runs.why_no_target(start_score, 0, frames - 1):
            warnings.append(f"{rows.path} starts no target: {reason}")
        by_seq = {seq: run for seq in range(frames) if (run := runs.at(seq)) is not None}
        return cls(name, source, truth, by_seq, warnings, objects, distractors)

    def read_results(self, path: Path) -> Sequence[BoxesById]:
        """From a file, or from the one with this sequence's name in a folder."""
        if path.is_dir():
            path = path / f"{Path(self.name).name}.txt"
            path = next(filter(Path.exists, [path, path.with_suffix(".csv")]), path)
        return read_tracks(path, len(self.truth))

    def score(self, results: Sequence[BoxesById]) -> IdentityScores:
        counted = []
        for objects, boxes in zip(self.objects, results, strict=True):
            if any(each.label in self.distractors for each in objects):
                ious = box_overlaps([each.box for each in objects], list(boxes.values()))
                pairs, ids = assign(ious * (ious >= MATCH)), list(boxes)
                excused = {ids[j] for i, j in pairs if objects[i].label in self.distractors}
                boxes = {name: box for name, box in boxes.items() if name not in excused}
            counted.append(boxes)
        return score_identities(self.truth, counted)


def is_mot_folder(folder: Path) -> bool:
    return _file(folder, "gt").is_file() and _file(folder, "det").is_file()


def follow(
    tracker: MultiTracker, frames: Iterable[Frame], detections: Mapping[int, Detections]
) -> Iterator[BoxesById]:
    """The boxes that are `tracking` in each frame, given the detections that come with some."""
    for seq, frame in enumerate(frames):
        targets = tracker.update(frame, detections=detections.get(seq))
        yield {each.id: each.box for each in targets if each.status is Status.TRACKING}


def _file(folder: Path, kind: str) -> Path:
    nested = folder / kind / f"{kind}.txt"
    return nested if nested.is_file() else folder / f"{kind}.txt"


def _distractors(folder_name: str, objects: list[list[TrueObject]]) -> set[str]:
    """The classes that TrackEval excuses in this benchmark, or none if they are a user's own.

    MOTChallenge scores only pedestrians, so a file that scores another class must be a user's.
    """
    benchmark = re.match(r"MOT(16|17|20)-", folder_name)
    counted = {each.label for frame in objects for each in frame if each.counted}
    if not benchmark and counted - _PEDESTRIAN:
        return set()
    return _DISTRACTORS if benchmark and benchmark[1] != "20" else _DISTRACTORS | {_VEHICLE}
