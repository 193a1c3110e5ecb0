"""`keepsight eval`."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import keepsight
from keepsight import KeepsightError
from keepsight.evaluation.metrics import mean_score
from keepsight.evaluation.mot import MotSequence, is_mot_folder
from keepsight.evaluation.results import read_results
from keepsight.evaluation.runner import Run, run_one_pass
from keepsight.evaluation.sequences import Sequence, find_folders, load_sequence, truth_files
from keepsight.evaluation.status import good_frames_kept, wrongly_tracking
from keepsight.frames import Frame
from keepsight_service.cli import identities, terminal
from keepsight_service.cli.evaluate_tables import print_tables
from keepsight_service.resources.machine import available_cores
from keepsight_service.sessions import TrackerConfig


class _AbandonedError(Exception):
    """Ends the pass over a sequence that will not be reported."""


def evaluate(
    folder: Path,
    config: TrackerConfig,
    seeds: range,
    *,
    results: dict[str, Path],
    jobs: int | None,
    plots: Path | None,
    as_json: bool,
) -> None:
    """`results` has other trackers' result files, by the name to give each tracker."""
    # All input is checked before the trackers are compiled and run, which takes a while.
    sequences, crowds = _load(folder, config.create_multi(1).settings.start_score)
    for crowd in crowds:
        for warning in crowd.warnings:
            terminal.complain(warning)
    if plots and not sequences:
        raise KeepsightError("--plots draws single targets' curves, and these folders have none")
    # If there are both single targets and crowds, others' results are for the single targets.
    others = {
        name: read_results(name, path, sequences) for name, path in results.items() if sequences
    }
    crowd_others = {
        name: {each.name: [each.score(each.read_results(path))] for each in crowds}
        for name, path in results.items()
        if not sequences
    }
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    with terminal.loading_trackers():
        keepsight.warm_up()
    with terminal.finishing_on_interrupt() as stop:
        jobs = jobs or available_cores()
        runs = _run_all(sequences, config, seeds, jobs, stop) if sequences else []
        scores = identities.run_all(crowds, config, seeds, jobs, stop) if crowds else {}
        if not (runs or scores):
            return
        done = {run.target for run in runs}
        others = {name: [run for run in own if run.target in done] for name, own in others.items()}
        wanted = sum(len(each.truths) for each in sequences) + len(crowds)
        report: dict[str, Any] = {
            "tracker": config.tracker,
            "preset": config.preset,
            "params": config.params,
            "seeds": list(seeds),
            "complete": len(done) + len(scores) == wanted,
        }
        if runs:
            report |= _summary(runs)
            report["others"] = {name: _summary(own) for name, own in others.items()}
        if scores:
            report["identities"] = identities.summary(scores)
            report["identities"]["others"] = {
                name: identities.summary({each: own[each] for each in scores})
                for name, own in crowd_others.items()
            }
        if as_json:
            print(json.dumps(report, indent=2))
        else:
            print_tables(report)
        if plots and runs:
            from keepsight.evaluation.plots import save_plots  # matplotlib is slow to import

            curves = {f"{config.tracker} ({config.preset})": runs} | others
            means = {name: mean_score(run.score for run in own) for name, own in curves.items()}
            save_plots(means, plots)


def _load(root: Path, start_score: float) -> tuple[list[Sequence], list[MotSequence]]:
    """A folder with detections is scored as a crowd, and by any `groundtruth` file as well."""
    sequences, crowds = [], []
    for name, folder in find_folders(root).items():
        if crowd := is_mot_folder(folder):
            crowds.append(MotSequence.load(folder, name, start_score))
        if not crowd or truth_files(folder)[0].name.lower() != "gt.txt":
            sequences.append(load_sequence(folder, name))
    return sequences, crowds


def _run_all(
    sequences: list[Sequence], config: TrackerConfig, seeds: range, jobs: int, stop: threading.Event
) -> list[Run]:
    """The runs of the sequences that were finished before `stop` was set."""
    name = f"{config.tracker} {config.preset}"
    trackers = {name: lambda seed: replace(config, seed=seed).create()}

    def frames(sequence: Sequence, advance: Callable[[], None]) -> Iterator[Frame]:
        for frame in sequence:
            if stop.is_set():
                raise _AbandonedError
            yield frame
            advance()

    def run(sequence: Sequence, advance: Callable[[], None]) -> list[Run]:
        try:
            return run_one_pass(frames(sequence, advance), sequence.truths, trackers, seeds)
        except _AbandonedError:
            return []

    with (
        terminal.progress(name, sum(map(len, sequences))) as advance,
        ThreadPoolExecutor(jobs) as pool,
    ):
        futures = [pool.submit(run, sequence, advance) for sequence in sequences]
        if any(future.exception() for future in as_completed(futures)):
            stop.set()
        return [each for future in futures for each in future.result()]


def _summary(runs: list[Run]) -> dict[str, Any]:
    by_target = defaultdict(list)
    for run in runs:
        by_target[run.target].append(run)
    targets = {name: _figures(own) for name, own in by_target.items()}
    return {"mean": _figures(runs), "targets": targets}


def _figures(runs: list[Run]) -> dict[str, Any]:
    seconds = np.concatenate([run.seconds for run in runs])
    return {
        "frames": sum(len(run.boxes) for run in runs if run.seed == runs[0].seed),
        **mean_score(run.score for run in runs).summary(),
        "wrongly_tracking": wrongly_tracking(runs),
        "good_frames_kept": good_frames_kept(runs),
        "update_ms": round(1000 * float(np.median(seconds)), 4) if len(seconds) else None,
    }
