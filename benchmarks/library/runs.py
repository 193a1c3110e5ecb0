"""Runs trackers over a folder of sequences."""

import os
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

import keepsight
from keepsight.evaluation.metrics import mean_score
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.sequences import find_sequences

FSSL_CT_PAPER = ("Jogging-1", "Girl", "Shaking", "KiteSurf", "Tiger1", "Sylvester", "FaceOcc2")
SPARSE_PF_PAPER = ("FaceOcc1", "Car4", "Jogging-1", "David", "David3", "Jumping")
PRESETS = [(name, preset) for preset in ("robust", "paper") for name in ("fssl-ct", "sparse-pf")]


def ours(name, preset="robust", **params):
    return lambda seed: keepsight.create(name, preset=preset, seed=seed, **params)


def in_colour(frames):
    """OpenCV's trackers take no grey frames."""
    return (cv2.cvtColor(each, cv2.COLOR_GRAY2BGR) if each.ndim == 2 else each for each in frames)


def run_all(folder, trackers, seeds, targets=None):
    """Each tracker's runs, by its name. Sequences run side by side, so the times mean little."""

    def run(sequence):
        truths = {
            name: boxes for name, boxes in sequence.truths.items() if not targets or name in targets
        }
        return run_one_pass(in_colour(sequence), truths, trackers, range(seeds)) if truths else []

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [each for batch in pool.map(run, find_sequences(folder)) for each in batch]
    return {name: [each for each in runs if each.tracker == name] for name in trackers}


def mean_of(runs, targets=None):
    return mean_score(run.score for run in runs if not targets or run.target in targets)


def roc_auc(scores, labels):
    """The chance that a true case outscores a false one; ties count half."""
    false = np.sort(scores[~labels])
    below = sum(np.searchsorted(false, scores[labels], side) for side in ("left", "right"))
    return below.mean() / 2 / len(false)
