"""The time of an update, beside the peers'."""

import itertools

import numpy as np

from benchmarks.harness import show
from benchmarks.library.runs import PRESETS, in_colour, ours
from benchmarks.library.status import spliced_runs
from benchmarks.peers.opencv_trackers import available_peers
from keepsight.evaluation.runner import run_one_pass

FRAMES = 150  # of each video, decoded beforehand
PEER_FRAMES = 20  # a peer costs the same on every frame


def updates(options):
    """The time of an update on one thread, for our trackers and the peers on the same frames."""
    trackers = {" ".join(each): ours(*each) for each in PRESETS}
    everyone = available_peers(options.peers) | trackers
    sequences = options.sample(options.sequences)
    ms = {name: [] for name in everyone}
    for sequence in options.sample(options.videos) + sequences:
        frames = list(in_colour(itertools.islice(sequence, FRAMES)))
        for truth, (name, create) in itertools.product(sequence.truths.values(), everyone.items()):
            given = frames if name in trackers else frames[:PEER_FRAMES]
            (run,) = run_one_pass(given, {sequence.name: truth[: len(given)]}, {name: create})
            ms[name].append(1000 * run.seconds)
    means = {name: np.mean([each.mean() for each in runs]) for name, runs in ms.items()}
    for name, runs in ms.items():
        median = np.median([np.median(each) for each in runs])
        note = f"median {median:.3f} ms; {means[name] / means['fssl-ct robust']:.1f}× the default's"
        show(f"{name}, mean", f"{means[name]:.3f} ms", note)
    spliced = list(spliced_runs(sequences, trackers, seeds=1))
    for name in trackers:
        seconds = np.concatenate([run.seconds for run in spliced if run.tracker == name])
        show(f"{name}, p99 as targets are lost", f"{1000 * np.percentile(seconds, 99):.3f} ms")
