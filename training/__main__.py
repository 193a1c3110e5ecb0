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
from training.backdrops import generate_backdrop
from training.calibration import Cases, first_guess, fit_classifiers, gather_cases
from training.examples import Examples
from training.figures import generate_figure
from training.fitting import fit_network
from training.footage import Footage, read_footage, training_videos

MOST_GENERATED = 600  # figures, and as many backdrops, in place of footage


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="annotated videos")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="the weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=54_000, help="of the network's training")
    parser.add_argument("--rounds", type=int, default=4, help="of fitting the confidence")
    parser.add_argument("--bfloat16", action="store_true", help="faster, where the CPU has it")
    network = parser.add_mutually_exclusive_group()
    network.add_argument("--network", type=Path, metavar="FILE", help="keep these weights' network")
    network.add_argument(
        "--generated",
        action="store_true",
        help="train the network on generated pictures alone; the videos only fit the confidence",
    )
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
        footage = (
            _generate_footage(rng, options.steps)
            if options.generated
            else read_footage(videos, rng)
        )
        examples = Examples(footage, rng)
        network = fit_network(examples, options.steps, bfloat16=options.bfloat16).export()
        del examples, footage

    rng, cases = np.random.default_rng(options.seed), Cases([], [])
    _use(network | first_guess(), options.output)
    for round_ in range(options.rounds):
        if round_ == 1:
            cases = Cases([], [])  # the first guess fails in ways that no later round does
        gather_cases(videos, rng, cases)
        _use(network | fit_classifiers(cases), options.output)


def _generate_footage(rng: np.random.Generator, steps: int) -> Footage:
    count = min(steps, MOST_GENERATED)
    return Footage(
        cutouts=[generate_figure(rng) for _ in range(count)],
        textures=[generate_backdrop(rng) for _ in range(count)],
    )


def _use(weights: dict[str, Any], path: Path) -> None:
    """Save the weights, and have the library read them from now on."""
    with path.open("wb") as file:
        np.savez_compressed(file, **weights)
    os.environ["KEEPSIGHT_WEIGHTS"] = str(path)
    read_weights.cache_clear()


main()
