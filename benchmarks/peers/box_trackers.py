"""Runs norfair and ByteTrack for the `crowds` benchmark, in an environment that has them.

It reads JSON: the detector's period, and each frame's `[x, y, width, height, score]` rows, or null
where the detector did not run. It writes each frame's boxes, for each tracker and setting.
"""

import itertools
import json
import sys

import norfair
import numpy as np
import supervision

import trackers


def _corners(rows):
    table = np.array(rows, float).reshape(-1, 5)
    table[:, 2:4] += table[:, :2]
    return table


def run_norfair(frames, period, distance, lifetime, delay):
    tracker = norfair.Tracker(
        "iou", distance, hit_counter_max=lifetime, initialization_delay=delay * period
    )
    for rows in frames:
        found = rows and [norfair.Detection(row[:4].reshape(2, 2)) for row in _corners(rows)]
        objects = tracker.update() if rows is None else tracker.update(found, period)
        yield {each.id: each.estimate.ravel() for each in objects}


def run_bytetrack(frames, period, overlap, activation, consecutive):
    """It steps only when the detector runs; between runs its boxes go on at their last speed."""
    tracker = trackers.ByteTrackTracker(
        lost_track_buffer=max(30 // period, 3),
        track_activation_threshold=activation,
        minimum_consecutive_frames=consecutive,
        minimum_iou_threshold=overlap,
    )
    boxes, speeds, age = {}, {}, 0
    for rows in frames:
        age += 1
        if rows is not None:
            table = _corners(rows)
            found = tracker.update(supervision.Detections(table[:, :4], confidence=table[:, 4]))
            now = {
                int(k): box for k, box in zip(found.tracker_id, found.xyxy, strict=True) if k >= 0
            }
            speeds = {
                key: (box - boxes.get(key, box)) / age * (age > 1) for key, box in now.items()
            }
            boxes, age = now, 0
        yield {key: box + speeds[key] * age for key, box in boxes.items()}


def main():
    period, frames = json.load(sys.stdin)
    grids = {
        "norfair": (run_norfair, [(0.7, 0.95), (3 * period + 1, 3 * period + 15), (0, 1)]),
        "ByteTrack": (run_bytetrack, [(0.01, 0.1), (0.6, 0.7), (1, 2)]),
    }
    results = {
        name: [
            [
                {key: [*box[:2], *(box[2:] - box[:2])] for key, box in boxes.items()}
                for boxes in run(frames, period, *settings)
            ]
            for settings in itertools.product(*grid)
        ]
        for name, (run, grid) in grids.items()
    }
    json.dump(results, sys.stdout, default=float)


if __name__ == "__main__":
    main()
