"""Many targets at once: `python -m benchmarks.crowds --videos DIR --sequences DIR`."""

import argparse
import itertools
import json
import subprocess
import time
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import psutil

import keepsight
from benchmarks.detector import detect
from benchmarks.report import against, judge, parse_choice, run_each, show
from keepsight import Box, Detections, MultiTracker, Status
from keepsight.association.assignment import assign
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight.evaluation.identities import MATCH, box_overlaps
from keepsight.evaluation.mot import MotSequence, follow, is_mot_folder
from keepsight.evaluation.sequences import find_folders
from keepsight.media.sources import open_source

SEEDS = 3  # of each IDF1 with detections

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


def sparse(options):
    """With each video's det.txt."""
    crowds = _crowds(options)
    given = [each.detections for each in crowds]
    idf1 = _ours(options, crowds, given)
    show("mean IDF1", f"{idf1:.3f}", against(idf1, at_least=0.72, unit=""))
    _peers(options, crowds, given, 10)


def late(options):
    """The same detections, each six frames late."""
    crowds = _crowds(options)
    given = [
        {
            seq + 6: Detections(found.boxes, found.scores, seq=seq)
            for seq, found in each.detections.items()
        }
        for each in crowds
    ]
    idf1 = _ours(options, crowds, given)
    show("mean IDF1", f"{idf1:.3f}", against(idf1, at_least=0.62, unit=""))


def dense(options):
    """With a simulated detector on every frame."""
    crowds, given, rng = _crowds(options), [], np.random.default_rng(0)
    for each in crowds:
        size = next(iter(each.source)).shape[1::-1]
        given.append({seq: detect(truth, size, rng) for seq, truth in enumerate(each.truth)})
    idf1, best = _ours(options, crowds, given), _peers(options, crowds, given, 1)
    show(
        "mean IDF1", f"{idf1:.3f}", against(idf1, at_least=round(best, 3), unit="") if best else ""
    )


def exclusion(options):
    """With no detector: the frames in which two `tracking` ids are on one object."""
    for each in _crowds(options):
        tracker, known, doubled, results = _tracker(options), set(), [], []
        for frame, truth in zip(each.source, each.truth, strict=True):
            new = {str(name): box for name, box in truth.items() if name not in known}
            known |= truth.keys()
            results.append(_tracking(tracker.update(frame, set=new)))
            doubled.append(_is_doubled(list(results[-1].values()), list(truth.values())))
        judge(each.name, 100 * fmean(doubled), unit="%", at_most=1)
        show("  IDF1", f"{each.score(results).idf1:.3f}")
    tracker, doubled = _tracker(options), []
    for seq, frame in enumerate(open_source(options.sequences / "Bolt2")):
        new = {} if seq else {str(lane): box for lane, box in enumerate(RUNNERS)}
        boxes = list(_tracking(tracker.update(frame, set=new)).values())
        doubled.append(np.triu(box_overlaps(boxes, boxes), 1).max(initial=0) > MATCH)
    judge("Bolt2, by the boxes' own overlap", 100 * fmean(doubled), unit="%", at_most=1)


def speed(options):
    """An update of many targets, with detections on every tenth frame, over as many single ones."""
    crowd, rng = Crowd((1280, 720)), np.random.default_rng(0)
    for count in (20, 64):
        walkers = [
            Walker(n, Box(20 + n % 11 * 95, 20 + n // 11 * 112, 36, 72), (1.5, 0.1))
            for n in range(count)
        ]
        frame, truth = crowd.draw(walkers, 0)
        multi = _tracker(options)
        multi.update(frame, detections=Detections(truth.values()))
        singles = [keepsight.create(options.tracker) for _ in walkers]
        for single, walker in zip(singles, walkers, strict=True):
            single.init(frame, walker.box)
        seconds = [0, 0]
        for number in range(1, 121):
            frame, truth = crowd.draw(walkers, number)
            boxes = np.array(list(truth.values())) + rng.normal(0, 0.04, (count, 4)) * (
                36,
                72,
                36,
                72,
            )
            detections = None if number % 10 else Detections(boxes)
            steps = [
                [partial(multi.update, frame, detections=detections)],
                [partial(single.update, frame) for single in singles],
            ]
            for side in rng.permutation(2):  # the second finds the frame in the CPU's cache
                began = time.thread_time()
                for step in steps[side]:
                    step()
                seconds[side] += time.thread_time() - began
        together, apart = seconds
        judge(f"{count} targets, {together / 0.12:.1f} ms", together / apart, at_most=1.1)


def endurance(options):
    """People come and go, with detections on every tenth frame, six frames late."""
    tracker, crowd, rng = _tracker(options), Crowd(), np.random.default_rng(0)
    frames, waiting = enumerate(crowd.passers_by()), {}
    for _ in range(5):
        seconds = 0
        for seq, (frame, truth) in itertools.islice(frames, options.frames // 5):
            if seq % 10 == 0:
                found = detect(truth, crowd.size, rng)
                waiting[seq + 6] = Detections(found.boxes, found.scores, seq=seq)
            began = time.thread_time()
            tracker.update(frame, detections=waiting.pop(seq, None))
            seconds += time.thread_time() - began
        memory, used = psutil.Process().memory_info().rss / 2**20, tracker.scene.next_id
        each = f"{5000 * seconds / options.frames:.2f} ms"
        show(f"to frame {seq + 1:,}", each, f"{memory:.1f} MiB, {used} ids so far")


def _tracker(options, seed=0):
    return MultiTracker(options.tracker, seed=seed)


def _crowds(options):
    folders = find_folders(options.videos).items()
    return [MotSequence.load(folder, name) for name, folder in folders if is_mot_folder(folder)]


def _tracking(targets):
    return {each.id: each.box for each in targets if each.status is Status.TRACKING}


def _is_doubled(boxes, truth):
    """Whether a box is on an object that has one already, and on no other that has none."""
    on = box_overlaps(boxes, truth) > MATCH
    return len(assign(on.astype(float))) < on.any(1).sum()


def _ours(options, crowds, given):
    scores = []
    for each, detections in zip(crowds, given, strict=True):
        frames = list(each.source)
        runs = [list(follow(_tracker(options, seed), frames, detections)) for seed in range(SEEDS)]
        idf1, mota, hota = np.mean([each.score(run)[:3] for run in runs], axis=0)
        show(each.name, f"{idf1:.3f}", f"MOTA {mota:.3f}, HOTA {hota:.3f}")
        scores.append(idf1)
    return fmean(scores)


def _peers(options, crowds, given, period):
    """The best peer's mean IDF1. Each has the best of its eight settings on these videos."""
    if not options.peers:
        return None
    scores = {}
    for each, detections in zip(crowds, given, strict=True):
        frames = [None] * len(each.truth)
        for seq, found in detections.items():
            frames[seq] = [
                [*box, score] for box, score in zip(found.boxes, found.scores, strict=True)
            ]
        command = [options.peers, "-I", Path(__file__).with_name("box_trackers.py")]
        output = subprocess.check_output(command, input=json.dumps([period, frames]).encode())
        for name, runs in json.loads(output).items():
            scores.setdefault(name, []).append([each.score(run).idf1 for run in runs])
    best = {name: np.mean(table, axis=0).max() for name, table in scores.items()}
    for name, idf1 in best.items():
        show(f"mean IDF1 of {name}", f"{idf1:.3f}")
    return max(best.values())


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crowds")
    parser.add_argument("--videos", type=Path, help="a folder of videos with gt.txt and det.txt")
    parser.add_argument("--sequences", type=Path, help="a folder that has OTB's Bolt2")
    parser.add_argument("--peers", metavar="PYTHON", help="one that has norfair and trackers")
    parser.add_argument("--tracker", default="fssl-ct")
    parser.add_argument("--frames", type=int, default=100_000, help="for endurance")
    needs = {"videos": {"sparse", "late", "dense", "exclusion"}, "sequences": {"exclusion"}}
    options, chosen = parse_choice(
        parser, [sparse, late, dense, exclusion, speed, endurance], needs
    )
    keepsight.create(options.tracker)
    run_each(chosen, options)


if __name__ == "__main__":
    main()
