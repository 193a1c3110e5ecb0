"""Another tracker's result files, as runs that can be scored beside ours."""

import re
from functools import cache, partial
from pathlib import Path

import numpy as np

from keepsight.errors import KeepsightError
from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.runner import Run, first_annotated
from keepsight.evaluation.sequences import Sequence
from keepsight.formats.trajectories import Trajectory, read_trajectories
from keepsight.media.images.folders import list_files
from keepsight.result import Status

_SUFFIXES = {".txt", ".csv"}


def read_results(tracker: str, path: Path, sequences: list[Sequence]) -> list[Run]:
    """A run for each target, from a folder of files or, for one sequence, from a file."""
    if not path.exists():
        raise KeepsightError(f"{path} does not exist; give a folder of result files")
    if not path.is_dir() and len(sequences) > 1:
        raise KeepsightError(f"{path} is one file; give a folder with a file for each sequence")
    runs = []
    for sequence in sequences:
        read = cache(partial(read_trajectories, frames=sequence.first + len(sequence)))
        for target in sequence.truths:
            file = _find_file(path, sequence, target) if path.is_dir() else path
            runs.append(_run(tracker, sequence, target, file, read(file)))
    return runs


def _find_file(folder: Path, sequence: Sequence, target: str) -> Path:
    """The target's own file, or else its sequence's, named as by us, OTB or GOT-10k."""
    places = [folder / Path(sequence.name).parent, folder / sequence.name, folder]
    for name in (target, sequence.name):
        words = map(re.escape, re.split(r"[-._]", Path(name).name))
        pattern = re.compile("[-._]".join(words) + "(_001)?", re.IGNORECASE)
        for place in filter(Path.is_dir, places):
            files = [file for file in list_files(place, _SUFFIXES) if pattern.fullmatch(file.stem)]
            if files:
                return min(files)
    raise KeepsightError(f"{folder} has no results for {target}; they belong in {target}.txt")


def _run(tracker: str, sequence: Sequence, target: str, file: Path, found: list[Trajectory]) -> Run:
    """A file may hold several ids. The run is that of the one that starts on `target`."""
    truth = sequence.truths[target]
    start = first_annotated(truth)
    length = len(truth) - start
    # A file may start at the target's first box, at the truth's first row or at the first frame.
    lengths = (length, len(truth), sequence.first + len(truth))
    candidates = [each for each in found if len(each.boxes) in lengths]
    if not candidates:
        rows = len(found[0].boxes) if found else 0
        raise KeepsightError(
            f"{file} has {rows} rows, but {target} has {len(truth)} frames; "
            "give one row for each frame, the first included"
        )
    fits = [np.nan_to_num(overlaps(each.boxes[-length], truth[start])) for each in candidates]
    chosen = candidates[int(np.argmax(fits))]
    boxes, tracking = chosen.boxes[-length:].copy(), chosen.tracking[-length:].copy()
    if len(candidates) > 1 and not max(fits):
        boxes[:], tracking[:] = np.nan, False  # of several targets, none is this one
    # The first row repeats the true box. If it is a pixel right and down, the file is one-based.
    if np.allclose(boxes[0, :2] - 1, truth[start, :2], atol=0.499, rtol=0):
        boxes[:, :2] -= 1
    boxes[0], tracking[0] = truth[start], True
    return Run(
        tracker=tracker,
        target=target,
        seed=0,
        truth=truth[start:],
        boxes=boxes,
        confidence=tracking.astype(np.float64),
        status=[Status.TRACKING if each else Status.LOST for each in tracking],
        seconds=np.empty(0),
    )
