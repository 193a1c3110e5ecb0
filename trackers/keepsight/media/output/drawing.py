"""Boxes and their labels, drawn on a frame."""

from collections.abc import Mapping
from typing import Protocol

import cv2
import numpy as np

from keepsight.frames import Frame
from keepsight.geometry import Box
from keepsight.result import Status

_TRACKING_BGR = [(90, 220, 60), (255, 200, 60), (255, 130, 230), (255, 255, 255)]
_STATUS_BGR = {Status.OCCLUDED: (0, 190, 255), Status.LOST: (70, 70, 255)}
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class Drawable(Protocol):
    """A tracker's result, or a session's target."""

    @property
    def box(self) -> Box: ...

    @property
    def confidence(self) -> float: ...

    @property
    def status(self) -> Status: ...


def draw(frame: Frame, results: Mapping[str, Drawable]) -> Frame:
    """A BGR copy of the frame with each result's box, labelled with its key."""
    canvas = np.empty((*frame.shape[:2], 3), np.uint8)
    canvas[:] = np.atleast_3d(frame)[..., :3]
    scale = max(min(canvas.shape[:2]) / 1000, 0.4)
    colours = [
        _STATUS_BGR.get(result.status, _TRACKING_BGR[index % len(_TRACKING_BGR)])
        for index, result in enumerate(results.values())
    ]
    for result, colour in zip(results.values(), colours, strict=True):
        cv2.rectangle(canvas, [round(value) for value in result.box], colour, round(4 * scale))
    for index, (name, result) in enumerate(results.items()):
        x, y, _, height = map(round, result.box)
        state = f"{result.confidence:.2f}" if result.status is Status.TRACKING else result.status
        label = f" {name}: {state} "
        (length, rise), fall = cv2.getTextSize(label, _FONT, scale, 1)
        # Labels alternate above and below, so that two boxes on one object stay legible.
        top = y + height if index % 2 else y - rise - 2 * fall
        top = max(min(top, canvas.shape[0] - rise - 2 * fall), 0)
        left = max(min(x, canvas.shape[1] - length), 0)
        cv2.rectangle(canvas, (left, top, length, rise + 2 * fall), colours[index], cv2.FILLED)
        baseline = (left, top + rise + fall)
        cv2.putText(canvas, label, baseline, _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas
