"""Many targets at once: whether each keeps its id, and what they cost together."""

import itertools
import json
import pickle
import subprocess
import time
from collections import defaultdict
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
RESCORED = {
    "left out": lambda _: None,
    "squared and scaled by 0.8": lambda scores: [0.8 * score**2 for score in scores],
}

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
    """Identities in crowds, with a real detector, a simulated one and none, and a crowd's cost."""
    simulated, real = _simulated_crowds(options), real_crowds(options)[options.pick(0, -1) :]
    seeds, rng = options.pick(SEEDS, 1), np.random.default_rng(0)
    for period in (1, 5, 10):
        given = [_one_in(period, video.detections) for video in real]
        _compare(f"real detections on one frame in {period}", real, given, seeds, options, period)
        for label, rescore in RESCORED.items():
            rescored = [_rescored(runs, rescore) for runs in given]
            _compare(f"the same, with the scores {label}", real, rescored, 1, options)
    sparse = [video.detections for video in simulated]
    for label, given, period in [
        ("on every tenth frame", sparse, PERIOD),
        ("on every tenth frame, six frames late", list(map(_late, sparse)), None),
        ("on every frame", [_on_every_frame(video, rng) for video in simulated], 1),
    ]:
        _compare(f"simulated detections {label}", simulated, given, seeds, options, period)
    for name in robust_trackers():
        show(f"{name} with no detector: two ids on one object")
        _show_doubled(name, simulated)
        _show_doubled_runners(name, open_source(options.sequences / "Bolt2"))
        for count in options.pick((20, 64), (20,)):
            _show_cost(name, count)


def real_crowds(options):
    """The video of each NAME.det.txt in --crowds, which is beside it or else in --videos."""
    videos = []
    for path in sorted(options.crowds.glob("*.det.txt")):
        name = path.name.removesuffix(".det.txt")
        folder = next(filter(Path.is_dir, [options.crowds / name, options.videos / name]))
        videos.append(MotSequence.load(folder, name, detections=path))
    return videos


def _simulated_crowds(options):
    folders = find_folders(options.videos).items()
    videos = [MotSequence.load(folder, name) for name, folder in folders if is_mot_folder(folder)]
    return videos[options.pick(0, -1) :]


def _one_in(period, runs):
    return {seq: run for seq, run in runs.items() if seq % period == 0}


def _rescored(runs, rescore):
    return {seq: Detections(run.boxes, rescore(run.scores or ())) for seq, run in runs.items()}


def _late(runs):
    return {seq + LATENESS: Detections(run.boxes, run.scores, seq=seq) for seq, run in runs.items()}


def _on_every_frame(video, rng):
    size = next(iter(video.source)).shape[1::-1]
    return {seq: detect(truth, size, rng) for seq, truth in enumerate(video.truth)}


def _compare(label, videos, given, seeds, options, period=None):
    """Each tracker's mean over videos and seeds. With a `period`, the peers are run too."""
    show(f"IDF1 with {label}")
    python = options.peers / "box-trackers/bin/python" if period and options.peers else None
    results, peers = defaultdict(list), defaultdict(list)
    for video, detections in zip(videos, given, strict=True):
        for name, runs in _run_ours(video, detections, seeds).items():
            results[name].append(np.mean([_scores(video, run) for run in runs], axis=0))
        if python and python.exists():
            for name, runs in _run_peers(python, video, detections, period).items():
                peers[name].append([_scores(video, run) for run in runs])
    # Each peer has the best of its settings on these very videos.
    for name, table in peers.items():
        results[name] = max(np.swapaxes(table, 0, 1), key=lambda rows: rows[:, 0].mean())
    people = sum(len(set().union(*video.truth)) for video in videos)
    for name, rows in results.items():
        idf1, hota, ids = np.transpose(rows)
        each = " ".join(f"{value:.3f}" for value in idf1)
        note = f"({each}), HOTA {hota.mean():.3f}, {ids.sum() / people:.2f} ids a person"
        show(f"  {name}", f"{idf1.mean():.3f}", note)


def _scores(video, run):
    scores = video.score(run)
    return scores.idf1, scores.hota, len(set().union(*run))


def _run_ours(video, detections, seeds):
    """Each tracker's runs, which go in step so that a frame is decoded once."""
    trackers = [MultiTracker(name, seed=n) for name in robust_trackers() for n in range(seeds)]
    copies = zip(trackers, itertools.tee(video.source, len(trackers)), strict=True)
    steps = zip(*(follow(tracker, frames, detections) for tracker, frames in copies), strict=True)
    runs = defaultdict(list)
    for tracker, run in zip(trackers, zip(*steps, strict=True), strict=True):
        runs[tracker.name].append(run)
    return runs


def _run_peers(python, video, detections, period):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "-I", BOX_TRACKERS], **pipes) as peer:
        pickle.dump((period, len(video.truth)), peer.stdin)
        for seq, frame in itertools.islice(enumerate(video.source), 0, None, period):
            run = detections.get(seq, Detections())
            rows = [[*box, score] for box, score in zip(run.boxes, run.scores or (), strict=True)]
            pickle.dump((frame, rows), peer.stdin)
        return json.loads(peer.communicate()[0])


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
