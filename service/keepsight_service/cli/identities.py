"""The part of `keepsight eval` that scores many targets, fed by a sequence's own detections."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean
from typing import Any

from rich.table import Table

from keepsight import KeepsightError
from keepsight.evaluation.identities import IdentityScores
from keepsight.evaluation.mot import MotSequence, follow
from keepsight_service.cli import terminal
from keepsight_service.sessions import TrackerConfig

Scores = dict[str, list[IdentityScores]]
"""Each sequence's scores by its name, one for each seed."""

_MAX_TARGETS = 1000


def run_all(
    sequences: list[MotSequence],
    config: TrackerConfig,
    seeds: range,
    jobs: int,
    stop: threading.Event,
) -> Scores:
    """The scores of the sequences that were finished before `stop` was set."""

    def run(sequence: MotSequence, advance: Callable[[], None]) -> list[IdentityScores]:
        scores = []
        for seed in seeds:
            tracker, results = replace(config, seed=seed).create_multi(_MAX_TARGETS), []
            for boxes in follow(tracker, sequence.source, sequence.detections):
                if stop.is_set():
                    return []
                results.append(boxes)
                advance()
            if len(results) != len(sequence.truth):
                raise KeepsightError(f"{sequence.source.name} is damaged: not all frames decode")
            scores.append(sequence.score(results))
        return scores

    frames = len(seeds) * sum(len(each.truth) for each in sequences)
    with terminal.progress("With detections", frames) as advance, ThreadPoolExecutor(jobs) as pool:
        scores = list(pool.map(lambda sequence: run(sequence, advance), sequences))
    return {each.name: own for each, own in zip(sequences, scores, strict=True) if own}


def summary(scores: Scores) -> dict[str, Any]:
    def mean(runs: list[IdentityScores]) -> dict[str, float]:
        return dict(zip(IdentityScores._fields, map(fmean, zip(*runs, strict=True)), strict=True))

    return {
        "mean": mean([run for own in scores.values() for run in own]),
        "sequences": {name: mean(own) for name, own in scores.items()},
    }


def table(report: dict[str, Any], mean_label: str) -> Table:
    def cells(figures: dict[str, float]) -> list[str]:
        shares = (f"{figures[key]:.3f}" for key in ("idf1", "mota", "hota"))
        return [*shares, f"{figures['switches']:.0f}"]

    shown = terminal.table("Sequence", "IDF1", "MOTA", "HOTA", "Id switches")
    for name, figures in report["sequences"].items():
        shown.add_row(name, *cells(figures))
    shown.add_section()
    shown.add_row(mean_label, *cells(report["mean"]), style="bold")
    for name, other in report["others"].items():
        shown.add_row(f"Mean of {name}", *cells(other["mean"]))
    return shown
