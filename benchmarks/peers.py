"""OpenCV's trackers. CSRT needs opencv-contrib-python-headless, in an environment of its own."""

import cv2

from keepsight import Box, Result, Status


def nanotrack(weights):
    params = cv2.TrackerNano.Params()
    params.backbone = str(weights / "nanotrack_backbone_sim.onnx")
    params.neckhead = str(weights / "nanotrack_head_sim.onnx")
    return cv2.TrackerNano.create(params)


class Peer:
    """Makes one look like a Keepsight tracker. It keeps its last good box when it fails."""

    def __init__(self, tracker):
        self._tracker = tracker

    def init(self, frame, box):
        self._box = box
        self._tracker.init(frame, [round(value) for value in box])

    def update(self, frame):
        found, box = self._tracker.update(frame)
        if found:
            self._box = Box(*box)
        return Result(self._box, 0.0, float(found), Status.TRACKING if found else Status.LOST)
