"""Runs trackers over a folder of sequences."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import cv2

import keepsight
from keepsight.evaluation.metrics import mean_score
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.sequences import find_sequences

FSSL_CT_PAPER = ("Jogging-1", "Girl", "Shaking", "KiteSurf", "Tiger1", "Sylvester", "FaceOcc2")
SPARSE_PF_PAPER = ("FaceOcc1", "Car4", "Jogging-1", "David", "David3", "Jumping")
SEEDS = 3
PRESETS = [(name, preset) for preset in ("robust", "paper") for name in ("fssl-ct", "sparse-pf")]


def ours(name, preset="robust", **params):
    """A function that makes the tracker from a seed."""
    return lambda seed: keepsight.create(name, preset=preset, seed=seed, **params)


def in_colour(frames):
    """OpenCV's trackers take no grey frames."""
    return (cv2.cvtColor(each, cv2.COLOR_GRAY2BGR) if each.ndim == 2 else each for each in frames)


def robust_trackers():
    return {name: ours(name) for name in ("fssl-ct", "sparse-pf")}


def each_sequence(follow, sequences):
    """All that `follow` yields for each. Sequences run side by side, so the times mean little."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [each for batch in pool.map(lambda s: list(follow(s)), sequences) for each in batch]


def run_all(folder, trackers, seeds, targets=None, every=1):
    """Each tracker's runs, by its name, on `targets` or else all, given every nth frame."""

    def follow(sequence):
        wanted = [name for name in sequence.truths if not targets or name in targets]
        truths = {name: sequence.truths[name][::every] for name in wanted}
        frames = in_colour(itertools.islice(sequence, 0, None, every))
        return run_one_pass(frames, truths, trackers, range(seeds)) if truths else []

    runs = each_sequence(follow, find_sequences(folder))
    return {name: [each for each in runs if each.tracker == name] for name in trackers}


def mean_of(runs, targets=None):
    return mean_score(run.score for run in runs if not targets or run.target in targets)
