"""A crowd's frames, and what a user sends with them to use each feature."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from keepsight import Box, Detections
from keepsight.evaluation.crowd import Crowd, Walker
from keepsight_service.load.clip import encode

FRAMES = 90
DETECT_EVERY = 10
LATENESS = 5  # frames
GRAIN = 24  # grey levels of texture, without which a JPEG would be far smaller than a camera's


@dataclass
class Workload:
    frames: list[np.ndarray]
    boxes: list[Box]
    """Given with the first frame."""
    detections: dict[int, Detections]
    """By the frame that they are sent with."""

    @cached_property
    def jpegs(self):
        return [encode(frame) for frame in self.frames]

    @property
    def named_boxes(self):
        return {str(number): box for number, box in enumerate(self.boxes)}

    @property
    def is_late(self):
        return any(each.seq is not None for each in self.detections.values())

    def after_first(self, images):
        return [(image, self.detections.get(seq)) for seq, image in enumerate(images) if seq]


def boxes(size, count):
    """Targets that are given as boxes."""
    frames, truth = _crowd(size, count)
    return Workload(frames, truth[0], {})


def lost(size, count):
    """Targets that vanish after ten frames, and are searched for from then on."""
    frames, truth = _crowd(size, count, present=10)
    return Workload(frames, truth[0], {})


def detections(size, count):
    """Targets from detections, which come with every tenth frame."""
    frames, truth = _crowd(size, count)
    runs = {seq: Detections(truth[seq]) for seq in range(0, FRAMES, DETECT_EVERY)}
    return Workload(frames, [], runs)


def late_detections(size, count):
    """Targets from detections on every tenth frame, which come five frames late."""
    frames, truth = _crowd(size, count)
    described = range(DETECT_EVERY, FRAMES - LATENESS, DETECT_EVERY)
    runs = {seq + LATENESS: Detections(truth[seq], seq=seq) for seq in described}
    return Workload(frames, [], {0: Detections(truth[0])} | runs)


def _crowd(size, count, present=FRAMES):
    """Walkers start on a grid, each on a course of its own, so that some of them cross."""
    (width, height), rng, crowd = size, np.random.default_rng(0), Crowd(size)
    tall, pace = height // 8, height / 800
    places = itertools.product(np.linspace(0.15, 0.7, 4), np.linspace(0.15, 0.8, 5))
    walkers = [
        Walker(number, Box(x * width, y * height, tall // 2, tall), rng.uniform(-pace, pace, 2))
        for number, (y, x) in enumerate(itertools.islice(places, 0, None, 20 // count))
    ][:count]
    grain = rng.integers(GRAIN, size=(height // 2, width // 2, 3), dtype=np.uint8)
    grain = cv2.resize(grain, size)
    drawn = [crowd.draw(walkers if number < present else [], number) for number in range(FRAMES)]
    frames = [cv2.add(frame, grain, dst=frame) for frame, _ in drawn]
    return frames, [list(truth.values()) for _, truth in drawn]
