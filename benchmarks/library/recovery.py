"""Splices another video into each sequence, then brings the target back somewhere else."""

import itertools

import cv2
import numpy as np

from benchmarks.library.runs import in_colour, ours
from benchmarks.report import judge
from keepsight import Status
from keepsight.evaluation.metrics import overlaps
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.sequences import find_sequences

BEFORE, FOREIGN, AFTER = 40, 30, 15


def spliced(folder, seed):
    """For each target: its name, frames and truth. The seed picks the foreign video."""
    sequences = find_sequences(folder)
    for index, sequence in enumerate(sequences):
        own = list(in_colour(itertools.islice(sequence, BEFORE + AFTER)))
        height, width = own[0].shape[:2]
        other = sequences[(index + 1 + 7 * seed % (len(sequences) - 1)) % len(sequences)]
        foreign = [
            cv2.resize(each, (width, height))
            for each in in_colour(itertools.islice(other, FOREIGN))
        ]
        for target, truth in sequence.truths.items():
            resumed = truth[BEFORE : BEFORE + AFTER].copy()
            shift = (
                width // 3
                if np.nanmean(resumed[:, 0] + resumed[:, 2] / 2) < width / 2
                else -(width // 3)
            )
            resumed[:, 0] += shift
            frames = (
                own[:BEFORE] + foreign + [np.roll(each, shift, axis=1) for each in own[BEFORE:]]
            )
            yield (
                target,
                frames,
                np.vstack([truth[:BEFORE], np.full((FOREIGN, 4), np.nan), resumed]),
            )


def spliced_runs(folder, trackers, seeds):
    for seed in range(seeds):
        for target, frames, truth in spliced(folder, seed):
            yield from run_one_pass(frames, {target: truth}, trackers, [seed])


def recovery(options):
    """30 foreign frames, then the target a third of the frame away; 3 seeds."""
    trackers = {name: ours(name) for name in ("fssl-ct", "sparse-pf")}
    runs = list(spliced_runs(options.sequences, trackers, seeds=3))
    for name in trackers:
        honest, back = [], []
        for run in (each for each in runs if each.tracker == name):
            tracking = np.array(run.status) == Status.TRACKING
            honest.append(1 - tracking[BEFORE : BEFORE + FOREIGN].mean())
            back.append((tracking & (overlaps(run.boxes, run.truth) > 0.5))[-AFTER:].any())
        judge(
            f"{name}, foreign frames not `tracking`", 100 * np.mean(honest), at_least=90, unit="%"
        )
        judge(
            f"{name}, targets back within {AFTER} frames",
            100 * np.mean(back),
            at_least=80,
            unit="%",
        )
