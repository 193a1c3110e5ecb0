"""Where a command's results go, and in which format."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from keepsight import KeepsightError
from keepsight.evaluation.sequences import is_truth_file
from keepsight.formats import writers
from keepsight_service.cli.pipes import has_unread
from keepsight_service.protocol import FrameResult, to_json
from keepsight_service.protocol.messages import MAX_DROPPED

ResultWriter = Callable[[FrameResult], None]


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


def choose_format(path: Path | None, asked: str | None, *, detecting: bool) -> str:
    """The format asked for, or else the one that the file's name suggests."""
    if asked == "otb" and detecting:
        raise KeepsightError("OTB's format needs its targets known beforehand; use --format mot")
    if asked or path is None:
        return asked or "jsonl"
    by_suffix = {".jsonl": "jsonl", ".csv": "csv", ".txt": "mot" if detecting else "otb"}
    if path.suffix.lower() not in by_suffix:
        raise KeepsightError(
            f"cannot tell what to write to {path}; end its name in .jsonl, .csv or .txt, "
            "or use --render for video"
        )
    return by_suffix[path.suffix.lower()]


def result_files(path: Path | None, form: str, targets: int) -> list[Path]:
    """The files that `-o path` writes. OTB's format has one for each target."""
    if form != "otb" or targets == 1:
        return [path] if path else []
    if path is None:
        raise KeepsightError("OTB's format has a file for each target; name them with -o")
    return [path.with_suffix(f".{number}{path.suffix}") for number in range(1, targets + 1)]


@contextmanager
def open_writer(
    paths: list[Path], stdout: TextIO, form: str, ids: list[str], start: int, *, skipping: bool
) -> Iterator[ResultWriter]:
    """A writer to the files of `result_files`, or to `stdout` if there are none.

    Each result's `dropped` is set to the frames left out since the last result, or since `start`.

    Args:
        skipping: Leave results out while a pipe's reader has yet to take the last one. A pipe
            holds hundreds, so a slow reader would otherwise get ever older results.
    """
    with ExitStack() as stack:
        files: list[TextIO] = [
            stack.enter_context(path.open("w", buffering=1, encoding="utf-8", newline=""))
            for path in paths
        ] or [stdout]
        emit = _format_writer(form, files, ids)
        due, held = start, None

        def write(result: FrameResult, *, always: bool = not skipping) -> None:
            nonlocal due, held
            held = None if always or not has_unread(files[0]) else result
            if not held:
                result.dropped, due = list(range(due, result.seq)[-MAX_DROPPED:]), result.seq + 1
                emit(result)
                files[0].flush()

        try:
            yield write
        finally:
            if held:
                write(held, always=True)


def _format_writer(form: str, files: list[TextIO], ids: list[str]) -> ResultWriter:
    if form == "jsonl":
        return lambda result: files[0].writelines([f"{to_json(result)}\n"])
    if form == "otb":
        write = writers.otb_writer(dict(zip(ids, files, strict=True)))
    else:
        write = writers.csv_writer(files[0]) if form == "csv" else writers.mot_writer(files[0])
    return lambda result: write(result.seq, result.timestamp, result.targets)
