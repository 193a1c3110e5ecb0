"""Frames to send, and what the library makes of them."""

from functools import cached_property

import cv2
import numpy as np

import keepsight
from keepsight.evaluation.synthetic import SyntheticClip


class Clip:
    def __init__(self, frames=24, size=(320, 240), **options):
        scene = SyntheticClip(frames, size, **options)
        self.frames = list(scene)
        self.truth = scene.truth
        self.box = scene.truth[0]
        self.query = {"box": ",".join(map(str, self.box))}

    @cached_property
    def jpegs(self):
        return [encoded(frame) for frame in self.frames]

    @cached_property
    def boxes(self):
        """The library's boxes for the frames after the first."""
        return library_boxes(self.frames, self.box)

    @cached_property
    def jpeg_boxes(self):
        return library_boxes(map(decoded, self.jpegs), self.box)


def encoded(frame, extension=".jpg", *options):
    return cv2.imencode(extension, frame, options)[1].tobytes()


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR)


def library_boxes(frames, box, name="fssl-ct", **options):
    frames = iter(frames)
    tracker = keepsight.create(name, **options)
    tracker.init(next(frames), box)
    return moving([tracker.update(frame).box for frame in frames])


def moving(boxes):
    """For a reference run: boxes that never move are the same whatever frames they were given."""
    assert len(set(map(tuple, boxes))) > len(boxes) / 2, "the tracker does not follow its target"
    return boxes


def boxes_of(results):
    return [result.targets[0].box for result in results]
