"""Results as JSON Lines, CSV or OTB's text, written a frame at a time."""

import csv
import itertools
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from keepsight import KeepsightError
from keepsight.evaluation.sequences import is_truth_file
from keepsight_service.protocol import FrameResult, to_json

Writer = Callable[[FrameResult], None]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that would destroy an input or cannot be made."""
    wanted = [path for path in outputs if path]
    for path in wanted:
        if not path.parent.is_dir():
            raise KeepsightError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_dir():
            raise KeepsightError(f"cannot write {path}: it is a folder")
        if path.exists() and is_truth_file(path):
            raise KeepsightError(
                f"{path} is ground truth and would be overwritten; rename the output"
            )
    existing = [path for path in wanted if path.exists()]
    for output, source in itertools.product(existing, inputs):
        if output.samefile(source):
            raise KeepsightError(
                f"{output} is an input and would be overwritten; rename the output"
            )


def result_files(path: Path | None, targets: int) -> list[Path]:
    """The files that `-o path` writes. OTB's format has one for each target."""
    if path is None:
        return []
    if path.suffix.lower() not in _FORMATS:
        raise KeepsightError(
            f"cannot tell what to write to {path}; end its name in .jsonl, .csv or .txt, "
            "or use --render for video"
        )
    if path.suffix.lower() == ".txt" and targets > 1:
        return [path.with_suffix(f".{number}{path.suffix}") for number in range(1, targets + 1)]
    return [path]


def open_writer(paths: list[Path], stack: ExitStack) -> Writer:
    """A writer to the files of `result_files`, or to stdout if there are none."""
    if not paths:
        return _json_lines([sys.stdout])
    files: list[TextIO] = [
        stack.enter_context(path.open("w", buffering=1, encoding="utf-8", newline=""))
        for path in paths
    ]
    return _FORMATS[paths[0].suffix.lower()](files)


def _json_lines(files: list[TextIO]) -> Writer:
    return lambda result: print(to_json(result), file=files[0], flush=True)


def _csv(files: list[TextIO]) -> Writer:
    rows = csv.writer(files[0], lineterminator="\n")
    rows.writerow(["seq", "id", "x", "y", "width", "height", "angle", "confidence", "status"])

    def write(result: FrameResult) -> None:
        for target in result.targets:
            numbers = (f"{number:.3f}" for number in (*target.box, target.angle, target.confidence))
            rows.writerow([result.seq, target.id, *numbers, target.status])

    return write


def _otb(files: list[TextIO]) -> Writer:
    def write(result: FrameResult) -> None:
        for file, target in zip(files, result.targets, strict=True):
            x, y, width, height = target.box
            file.write(f"{x + 1:.3f},{y + 1:.3f},{width:.3f},{height:.3f}\n")  # OTB is one-based

    return write


_FORMATS = {".jsonl": _json_lines, ".csv": _csv, ".txt": _otb}
