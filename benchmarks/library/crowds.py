"""Many targets at once: whether each keeps its id, and what they cost together."""

import json
import subprocess
import time
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

import keepsight
from benchmarks.harness import show
from benchmarks.library.detector import NOISE, detect
from benchmarks.library.runs import SEEDS, robust_trackers
from keepsight import Box, Detections, MultiTracker, Status
from keepsight.association.assignment import assign
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight.evaluation.identities import MATCH, box_overlaps
from keepsight.evaluation.mot import MotSequence, follow, is_mot_folder
from keepsight.evaluation.sequences import find_folders
from keepsight.media.sources import open_source

BOX_TRACKERS = Path(__file__).parents[1] / "peers" / "box_trackers.py"
PERIOD = 10  # frames between the detections of a det.txt
LATENESS = 6  # frames

# In Bolt2's first frame; model-labelled.
RUNNERS = [
    (65, 90, 31, 55),
    (166, 87, 30, 58),
    (219, 88, 31, 55),
    (268, 83, 37, 60),
    (322, 88, 31, 52),
    (373, 85, 37, 56),
    (428, 88, 28, 52),
]


def crowds(options):
    """Identities on the MOTChallenge videos, with a detector and without, and a crowd's cost."""
    folders = find_folders(options.videos).items()
    videos = [MotSequence.load(folder, name) for name, folder in folders if is_mot_folder(folder)]
    videos = videos[options.pick(0, -1) :]
    sparse, rng = [video.detections for video in videos], np.random.default_rng(0)
    for label, given, period in [
        ("on every tenth frame", sparse, PERIOD),
        ("on every tenth frame, six frames late", list(map(_late, sparse)), None),
        ("on every frame", [_on_every_frame(video, rng) for video in videos], 1),
    ]:
        show(f"IDF1 with detections {label}")
        for name in robust_trackers():
            _show_identities(name, videos, given, options.pick(SEEDS, 1))
        if period and options.peers and (options.peers / "box-trackers").is_dir():
            _show_box_trackers(options.peers / "box-trackers/bin/python", videos, given, period)
    for name in robust_trackers():
        show(f"{name} with no detector: two ids on one object")
        _show_doubled(name, videos)
        _show_doubled_runners(name, open_source(options.sequences / "Bolt2"))
        for count in options.pick((20, 64), (20,)):
            _show_cost(name, count)


def _late(runs):
    return {seq + LATENESS: Detections(run.boxes, run.scores, seq=seq) for seq, run in runs.items()}


def _on_every_frame(video, rng):
    size = next(iter(video.source)).shape[1::-1]
    return {seq: detect(truth, size, rng) for seq, truth in enumerate(video.truth)}


def _show_identities(name, videos, given, seeds):
    scores = []
    for video, detections in zip(videos, given, strict=True):
        frames, trackers = list(video.source), (MultiTracker(name, seed=n) for n in range(seeds))
        runs = [list(follow(tracker, frames, detections)) for tracker in trackers]
        idf1, mota, hota = np.mean([video.score(run)[:3] for run in runs], axis=0)
        show(f"  {name}, {video.name}", f"{idf1:.3f}", f"MOTA {mota:.3f}, HOTA {hota:.3f}")
        scores.append(idf1)
    show(f"  {name}, mean", f"{fmean(scores):.3f}")


def _show_box_trackers(python, videos, given, period):
    """Each peer has the best of its eight settings on these very videos."""
    scores = {}
    for video, detections in zip(videos, given, strict=True):
        frames = [None] * len(video.truth)
        for seq, run in detections.items():
            frames[seq] = [[*box, score] for box, score in zip(run.boxes, run.scores, strict=True)]
        request = json.dumps([period, frames]).encode()
        output = subprocess.check_output([python, "-I", BOX_TRACKERS], input=request)
        for name, runs in json.loads(output).items():
            scores.setdefault(name, []).append([video.score(run).idf1 for run in runs])
    for name, table in scores.items():
        show(f"  {name}, mean", f"{np.mean(table, axis=0).max():.3f}")


def _show_doubled(name, videos):
    """Each person is boxed where first seen."""
    for video in videos:
        tracker, known, doubled, results = MultiTracker(name), set(), [], []
        for frame, truth in zip(video.source, video.truth, strict=True):
            new = {str(person): box for person, box in truth.items() if person not in known}
            known |= truth.keys()
            results.append(_tracking(tracker.update(frame, set=new)))
            doubled.append(_is_doubled(list(results[-1].values()), list(truth.values())))
        show(f"  {video.name}", f"{fmean(doubled):.1%}", f"IDF1 {video.score(results).idf1:.3f}")


def _show_doubled_runners(name, frames):
    """Only one runner is annotated, so this goes by the boxes' overlap with each other."""
    tracker, doubled = MultiTracker(name), []
    for seq, frame in enumerate(frames):
        new = {} if seq else {str(lane): box for lane, box in enumerate(RUNNERS)}
        boxes = list(_tracking(tracker.update(frame, set=new)).values())
        doubled.append(np.triu(box_overlaps(boxes, boxes), 1).max(initial=0) > MATCH)
    show("  Bolt2", f"{fmean(doubled):.1%}")


def _tracking(targets):
    return {each.id: each.box for each in targets if each.status is Status.TRACKING}


def _is_doubled(boxes, truth):
    """Whether the boxes that are on objects outnumber the objects that they can be paired with."""
    on = box_overlaps(boxes, truth) > MATCH
    return len(assign(on.astype(float))) < on.any(1).sum()


def _show_cost(name, count, frames=120):
    """An update of many targets, with sparse detections, against as many single trackers'."""
    crowd, rng, size = Crowd((1280, 720)), np.random.default_rng(0), (36, 72)
    places = [(20 + n % 11 * 95, 20 + n // 11 * 112) for n in range(count)]
    walkers = [Walker(n, Box(*place, *size), (1.5, 0.1)) for n, place in enumerate(places)]
    frame, truth = crowd.draw(walkers, 0)
    multi, singles = MultiTracker(name), [keepsight.create(name) for _ in walkers]
    multi.update(frame, detections=Detections(truth.values()))
    for single, walker in zip(singles, walkers, strict=True):
        single.init(frame, walker.box)
    seconds = [0, 0]
    for number in range(1, frames + 1):
        frame, truth = crowd.draw(walkers, number)
        boxes = list(truth.values()) + rng.normal(0, NOISE, (count, 4)) * np.tile(size, 2)
        detections = None if number % PERIOD else Detections(boxes)
        steps = [
            [partial(multi.update, frame, detections=detections)],
            [partial(single.update, frame) for single in singles],
        ]
        for side in rng.permutation(2):  # as the second finds the frame in the CPU's cache
            began = time.thread_time()
            for step in steps[side]:
                step()
            seconds[side] += time.thread_time() - began
    together, apart = seconds
    note = f"{together / apart:.2f}× as many single trackers"
    show(f"{name}, an update of {count} targets", f"{1000 * together / frames:.1f} ms", note)
