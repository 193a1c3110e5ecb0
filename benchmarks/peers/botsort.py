"""`python botsort.py VIDEO DETECTOR.py LAST_FRAME`: a detector on every frame, with BoT-SORT.

It prints a line for each frame, with the fields of `keepsight track`'s that are scored.
"""

import json
import runpy
import sys

import cv2
import numpy as np
import supervision

import trackers


def main(video, detector, last):
    detect = runpy.run_path(detector)["detect"]
    capture, tracker = cv2.VideoCapture(video), trackers.BoTSORTTracker()
    for _ in range(int(last) + 1):
        found = detect(frame := capture.read()[1])
        xyxy = np.array(found.boxes).reshape(-1, 4)
        xyxy[:, 2:] += xyxy[:, :2]
        tracked = tracker.update(supervision.Detections(xyxy, None, np.array(found.scores)), frame)
        targets = [
            {"id": str(name), "status": "tracking"}
            | {"box": {"x": x, "y": y, "width": right - x, "height": bottom - y}}
            for name, (x, y, right, bottom) in zip(
                tracked.tracker_id, tracked.xyxy.tolist(), strict=True
            )
            if name >= 0
        ]
        print(json.dumps({"targets": targets}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
