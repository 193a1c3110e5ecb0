"""The trackers that a user would pick instead. All take BGR frames.

CSRT needs opencv-contrib-python-headless, in an environment of its own, and NanoTrack v3's faster
form needs onnxruntime.
"""

from importlib.util import find_spec
from pathlib import Path

import cv2

from benchmarks.peers.nanotrack_v3 import NanoTrackV3, on_onnxruntime, on_opencv
from keepsight import Box, Result, Status


def available_peers(weights_folder):
    """By name, a function that makes each available peer from a seed, which none of them uses.

    Args:
        weights_folder: Holds any of the folders `nanotrack`, `nanotrack-v3` and `vittrack`.
    """
    v2, v3, vit = (Path(weights_folder, name) for name in ("nanotrack", "nanotrack-v3", "vittrack"))
    table = {}
    if v2.is_dir():
        table["NanoTrack v2"] = lambda _: Peer(nanotrack(v2))
    if v3.is_dir():
        table["NanoTrack v3"] = lambda _: Peer(NanoTrackV3(v3, on_opencv))
    if v3.is_dir() and find_spec("onnxruntime"):
        table["NanoTrack v3 (onnxruntime)"] = lambda _: Peer(NanoTrackV3(v3, on_onnxruntime))
    if vit.is_dir():
        table["VitTrack"] = lambda _: Peer(vittrack(vit))
    if hasattr(cv2, "TrackerCSRT"):
        table["CSRT"] = lambda _: Peer(cv2.TrackerCSRT.create())
    return table


def nanotrack(weights):
    params = cv2.TrackerNano.Params()
    params.backbone = str(weights / "nanotrack_backbone_sim.onnx")
    params.neckhead = str(weights / "nanotrack_head_sim.onnx")
    return cv2.TrackerNano.create(params)


def vittrack(weights):
    params = cv2.TrackerVit.Params()
    params.net = str(weights / "object_tracking_vittrack_2023sep.onnx")
    return cv2.TrackerVit.create(params)


class Peer:
    """An OpenCV tracker with Keepsight's interface. It keeps its last good box when it fails."""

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
