"""The time of an update: beside NanoTrack, across sizes, and on two threads."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from benchmarks.library.recovery import spliced_runs
from benchmarks.library.runs import PRESETS, in_colour, ours
from benchmarks.peers import Peer, nanotrack
from benchmarks.report import judge, show
from keepsight.evaluation.runner import run_one_pass
from keepsight.evaluation.scene import Scene
from keepsight.evaluation.sequences import find_sequences

GOALS = {"fssl-ct robust": 8, "sparse-pf robust": 3, "fssl-ct paper": 30, "sparse-pf paper": 3}
FRAMES = 150  # of each sequence, decoded beforehand


def _seconds(create, frames, truth):
    return run_one_pass(frames, {"": truth[: len(frames)]}, {"": create})[0].seconds


def updates(options):
    """Median update on one thread, and its ratio to NanoTrack's on the same frames."""
    trackers = {" ".join(each): ours(*each) for each in PRESETS}
    others = {"NanoTrack": lambda _: Peer(nanotrack(options.nanotrack))}
    if hasattr(cv2, "TrackerCSRT"):
        others["CSRT"] = lambda _: Peer(cv2.TrackerCSRT.create())
    times = {name: [] for name in others | trackers}
    for sequence in find_sequences(options.sequences):
        frames = list(in_colour(itertools.islice(sequence, FRAMES)))
        for truth, (name, create) in itertools.product(
            sequence.truths.values(), (others | trackers).items()
        ):
            times[name].append(_seconds(create, frames[: 20 if name == "CSRT" else None], truth))
    medians = {name: np.array([np.median(each) for each in runs]) for name, runs in times.items()}
    for name, each in medians.items():
        show(
            name,
            f"{1000 * np.median(each):.3f} ms",
            f"mean {1000 * np.concatenate(times[name]).mean():.3f} ms",
        )
    for name, goal in GOALS.items():
        judge(f"{name}, faster by", np.median(medians["NanoTrack"] / medians[name]), at_least=goal)
    for name, create in trackers.items():
        lost = [run.seconds for run in spliced_runs(options.sequences, {name: create}, seeds=1)]
        worst = np.percentile(np.concatenate(lost), 99) / np.median(medians["NanoTrack"])
        judge(f"{name}, p99 with a lost target / NanoTrack", worst, at_most=1)


def sizes(_):
    """The cost of a larger frame and of a larger target, as a ratio of median updates."""
    layouts = {"480p": ((854, 480), 60), "4K": ((3840, 2160), 60), "600 px": ((3840, 2160), 600)}
    clips = {}
    for label, (size, width) in layouts.items():
        scene = Scene(40, size if width > 60 else (854, 480), target_width=width, occluder=False)
        margins = ((0, size[1] - scene.size.height), (0, size[0] - scene.size.width), (0, 0))
        clips[label] = [np.pad(frame, margins, "edge") for frame in scene], np.array(scene.truth)
    for name in ("fssl-ct", "sparse-pf"):
        rounds = [
            {label: np.median(_seconds(ours(name), *clip)) for label, clip in clips.items()}
            for _ in range(7)
        ]
        frame = np.median([each["4K"] / each["480p"] for each in rounds])
        target = np.median([each["600 px"] / each["4K"] for each in rounds])
        judge(f"{name}, 4K frame / 480p", frame, at_most=1.2)
        judge(f"{name}, 600 px target / 60 px", target, at_most=2)


def threads(_):
    """Frames a second of two trackers on two threads, over those of one."""
    scene = Scene(240, occluder=False)
    frames = list(scene)

    def follow(tracker):
        tracker.init(frames[0], scene.truth[0])
        for frame in frames * 5:  # the scene repeats after 240 frames
            tracker.update(frame)

    def rate(create, count):
        trackers = [create(0) for _ in range(count)]
        began = time.perf_counter()
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(follow, trackers))
        return count / (time.perf_counter() - began)

    for each in PRESETS:
        gain = np.median([rate(ours(*each), 2) / rate(ours(*each), 1) for _ in range(7)])
        judge(" ".join(each), gain, at_least=1.8)
