"""Runs the `trackers` package for the `crowds` benchmark, in an environment that has it.

It reads pickles: the detector's period and the number of frames, and then for each run its frame
and its `[x, y, width, height, score]` rows. It writes each frame's boxes as JSON, for each tracker
and setting.
"""

import itertools
import json
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import supervision

import trackers

ACTIVATIONS, OVERLAPS, BUFFERS = (0.6, 0.8, 0.95), (0.02, 0.2), (30, 90)
PEERS = {
    "BoT-SORT": (trackers.BoTSORTTracker, "minimum_iou_threshold_first_assoc"),
    "C-BIoU": (trackers.CBIoUTracker, "minimum_iou_threshold_first_assoc"),
    "ByteTrack": (trackers.ByteTrackTracker, "minimum_iou_threshold"),
}


def read_runs(stream, count):
    """Each run's detections, and BoT-SORT's estimate of the camera's motion for every setting."""
    camera = trackers.BoTSORTTracker().cmc
    for _ in range(count):
        frame, rows = pickle.load(stream)
        table = np.array(rows, float).reshape(-1, 5)
        table[:, 2:4] += table[:, :2]
        motion = camera.estimate(frame, table[:, :4] if len(table) else None)
        yield supervision.Detections(table[:, :4], confidence=table[:, 4]), motion


def follow(tracker, runs, period):
    """It steps only when the detector runs; between runs its boxes go on at their last speed."""
    compensates = type(tracker) is trackers.BoTSORTTracker
    if compensates:  # each estimate is passed in place of the frame that it was made from
        tracker.cmc = SimpleNamespace(estimate=lambda motion, _: motion)
    boxes = {}
    for detections, motion in runs:
        found = tracker.update(detections, motion if compensates else None)
        now = {int(k): box for k, box in zip(found.tracker_id, found.xyxy, strict=True) if k >= 0}
        speeds = {key: (box - boxes.get(key, box)) / period for key, box in now.items()}
        boxes = now
        for age in range(period):
            moved = {key: box + speeds[key] * age for key, box in boxes.items()}
            yield {key: [*box[:2], *(box[2:] - box[:2])] for key, box in moved.items()}


def main():
    period, frames = pickle.load(sys.stdin.buffer)
    runs = list(read_runs(sys.stdin.buffer, len(range(0, frames, period))))
    results = {name: [] for name in PEERS}
    for name, (kind, overlap_name) in PEERS.items():
        for activation, overlap, buffer in itertools.product(ACTIVATIONS, OVERLAPS, BUFFERS):
            tracker = kind(
                lost_track_buffer=buffer // period,
                track_activation_threshold=activation,
                minimum_consecutive_frames=2 if period == 1 else 1,
                **{overlap_name: overlap},
            )
            results[name].append(list(follow(tracker, runs, period))[:frames])
    json.dump(results, sys.stdout, default=float)


if __name__ == "__main__":
    main()
