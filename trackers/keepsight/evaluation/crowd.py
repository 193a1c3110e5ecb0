"""A generated clip of many objects that come, cross and go, whose truth is known exactly."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from keepsight.frames import Frame
from keepsight.geometry import Box, Size


class Walker(NamedTuple):
    """An object that appears at `box` in the frame `start`, and moves `velocity` pixels a frame."""

    id: int
    box: Box
    velocity: tuple[float, float]
    start: int = 0

    def box_at(self, frame: int) -> Box:
        (x, y, width, height), (across, down), age = self.box, self.velocity, frame - self.start
        return Box(round(x + across * age), round(y + down * age), width, height)


class Crowd:
    """Draws walkers, each with its own pattern. One hides those before it in the list."""

    def __init__(self, size: tuple[int, int] = (320, 240)) -> None:
        self.size = Size(*size)
        self._background = _pattern(0, self.size, (size[0] // 16, size[1] // 16)) // 4 + 96

    def draw(self, walkers: Sequence[Walker], number: int) -> tuple[Frame, dict[int, Box]]:
        """The frame `number`, and the visible box of each walker that is at least half in it."""
        frame, truth = self._background.copy(), {}
        for walker in walkers:
            x, y, width, height = map(int, walker.box_at(number))
            left, top = max(x, 0), max(y, 0)
            right, bottom = min(x + width, self.size.width), min(y + height, self.size.height)
            if number >= walker.start and left < right and top < bottom:
                pattern = _pattern(walker.id + 1, Size(width, height), (3, 5))
                frame[top:bottom, left:right] = pattern[top - y : bottom - y, left - x : right - x]
                if 2 * (right - left) * (bottom - top) >= width * height:
                    truth[walker.id] = Box(left, top, right - left, bottom - top)
        return frame, truth

    def passers_by(self, every: int = 40) -> Iterator[tuple[Frame, dict[int, Box]]]:
        """Frames without end, in which a walker enters from a side once in `every` frames."""
        (width, height), rng = self.size, np.random.default_rng(0)
        walkers: list[Walker] = []
        for number in itertools.count():
            if number % every == 0:
                speed = rng.uniform(1.5, 3) * rng.choice([-1, 1])
                box = Box(-24 if speed > 0 else width, rng.uniform(0, height - 56), 24, 56)
                walkers = [each for each in walkers if number - each.start < width]
                walkers.append(Walker(number // every, box, (speed, 0), number))
            yield self.draw(walkers, number)


def _pattern(seed: int, size: Size, patches: tuple[int, int]) -> Frame:
    colours = np.random.default_rng(seed).integers(256, size=(*patches[::-1], 3), dtype=np.uint8)
    return np.asarray(cv2.resize(colours, size, interpolation=cv2.INTER_NEAREST), np.uint8)
