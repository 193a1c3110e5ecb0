"""Trains the box estimator, then fits the confidence to the trackers' runs with it."""

import argparse
import logging
import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from keepsight import KeepsightError
from keepsight.boxes.design import LAYERS
from keepsight.boxes.weights import read_weights
from training.calibration import Cases, first_guess, fit_classifiers, gather_cases
from training.examples import Examples
from training.fitting import fit_network
from training.footage import read_footage, training_videos


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="annotated videos")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="the weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=54_000, help="of the network's training")
    parser.add_argument("--rounds", type=int, default=4, help="of fitting the confidence")
    parser.add_argument("--bfloat16", action="store_true", help="faster, where the CPU has it")
    parser.add_argument("--network", type=Path, metavar="FILE", help="keep these weights' network")
    options = parser.parse_args()
    if min(options.steps, options.rounds) < 1:
        parser.error("--steps and --rounds must be at least 1")
    if not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write in {options.output.parent}")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        train(options)
    except (KeepsightError, OSError) as error:
        parser.exit(1, f"{error}\n")


def train(options: argparse.Namespace) -> None:
    videos = list(training_videos(options.folders))
    logging.info("training on %s", ", ".join(video.sequence.name for video in videos))
    if options.network:
        with np.load(options.network) as stored:
            network = {name: stored[name] for name in LAYERS}
    else:
        torch.manual_seed(options.seed)
        rng = np.random.default_rng(options.seed)
        examples = Examples(read_footage(videos, rng), rng)
        network = fit_network(examples, options.steps, bfloat16=options.bfloat16).export()
        del examples

    rng, cases = np.random.default_rng(options.seed), Cases([], [])
    _use(network | first_guess(), options.output)
    for round_ in range(options.rounds):
        if round_ == 1:
            cases = Cases([], [])  # the first guess fails in ways that no later round does
        gather_cases(videos, rng, cases)
        _use(network | fit_classifiers(cases), options.output)


def _use(weights: dict[str, Any], path: Path) -> None:
    """Save the weights, and have the library read them from now on."""
    with path.open("wb") as file:
        np.savez_compressed(file, **weights)
    os.environ["KEEPSIGHT_WEIGHTS"] = str(path)
    read_weights.cache_clear()


main()
