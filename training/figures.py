"""Generated people, animals and vehicles, which stand in for filmed cut-outs.

They are solid, so they show a new side and a new outline as they turn, which flat sprites cannot.
Their own axes point forwards, down and sideways.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.backdrops import natural_colour
from training.footage import CUTOUT
from training.shots import Image
from training.sprites import Wave, pick, wave

FRAMES = 60  # of each figure
DOWN, UP, BACK = math.pi / 2, -math.pi / 2, math.pi
MAIN, SECOND, SKIN, TRIM = range(4)  # a figure's materials, each of one colour

Points = NDArray[np.float64]


class Solid(NamedTuple):
    """The convex hull of some points, thickened by a radius."""

    points: Points
    radius: float
    material: int


Figure = Callable[[float], list[Solid]]
"""Its solids at a time from 0 to 1."""


def generate_figure(rng: Generator) -> list[Image]:
    """Its frames, as BGRA."""
    figure = (_person, _person, _animal, _vehicle)[rng.integers(4)](rng)
    colours = [natural_colour(rng) for _ in range(4)]
    heading, turning = rng.uniform(0, math.tau), wave(rng, pick(rng, 0.5, 1.5, 3), 5)
    tilt, light = abs(rng.normal(0, 0.4)), rng.normal(0, 0.7, 2)
    frames = []
    for time in np.linspace(0, 1, FRAMES).tolist():
        yaw = cv2.Rodrigues(np.array([0, heading + turning(time), 0]))[0]
        view = cv2.Rodrigues(np.array([tilt, 0, 0]))[0] @ yaw
        solids = [each._replace(points=each.points @ view.T) for each in figure(time)]
        frames.append(_draw(solids, colours, light))
    return frames


def _person(rng: Generator) -> Figure:
    pace, stride, build = rng.uniform(10, 35), rng.uniform(0.1, 0.9), rng.uniform(0.8, 1.5)
    agility = rng.choice([0.15, 0.5, 1.6])
    lean, *gestures = wave(rng, 0.7 * agility, 10), *(wave(rng, agility * 1.5, 16) for _ in "abcd")
    sleeve, shin = int(pick(rng, MAIN, SKIN)), int(pick(rng, SECOND, SECOND, SKIN))

    def pose(time: float) -> list[Solid]:
        spine = _chain(np.zeros(3), [(0.5, UP + lean(time)), (0.24, UP + 1.3 * lean(time))])
        width = np.array([0, 0, 0.09 * build])
        trunk = np.array(
            [spine[0] - width / 2, spine[0] + width / 2, *(spine[1] + (width, -width))]
        )
        solids = [Solid(trunk, 0.11 * build, MAIN), Solid(spine[2:], 0.11, SKIN)]
        solids.append(Solid(spine[2:] - (0.04, 0.04, 0), 0.1, TRIM))  # hair
        for side, kick, reach in zip((1, -1), gestures[:2], gestures[2:], strict=True):
            swing = Wave(side * stride, pace, 0)
            thigh, arm = DOWN + swing(time) - abs(kick(time)) / 2, DOWN - swing(time) + reach(time)
            knee = stride + swing._replace(phase=-1.5)(time) + abs(kick(time))
            leg = _chain(spine[0] + side * width, [(0.45, thigh), (0.45, thigh + knee)])
            hand = _chain(spine[1] + 2 * side * width, [(0.3, arm), (0.3, arm - 0.3 - stride)])
            hand[1:, 2] += side * abs(reach(time)) * np.array([0.12, 0.25])
            solids += Solid(leg[:2], 0.085 * build, SECOND), Solid(leg[1:], 0.06 * build, shin)
            solids += Solid(hand[:2], 0.055 * build, MAIN), Solid(hand[1:], 0.04, sleeve)
            solids.append(Solid(_chain(leg[2], [(0.12, thigh + knee - DOWN)]), 0.045, TRIM))
        return solids

    return pose


def _animal(rng: Generator) -> Figure:
    pace, stride, girth = rng.uniform(10, 35), rng.uniform(0.1, 0.9), rng.uniform(0.15, 0.35)
    leg, neck, tail = rng.uniform(0.1, 0.45), rng.uniform(0.2, 0.6), rng.uniform(0.05, 0.35)
    nod, wag, pitch = wave(rng, 1.2, 10), wave(rng, 1.2, 25), wave(rng, 0.4, pace)
    coat = rng.choice([MAIN, MAIN, MAIN, SECOND, SKIN], 3).tolist()

    def pose(time: float) -> list[Solid]:
        back = _chain(np.zeros(3), [(0.75, pitch(time))])
        head = _chain(back[1], [(neck, nod(time) - 0.6), (0.2, 0.4 + nod(time) / 2)])
        rear = _chain(back[0], [(girth + tail, BACK + wag(time)), (tail, BACK + 2 * wag(time))])
        solids = [Solid(back, girth, MAIN), Solid(head[:2], girth / 2, MAIN)]
        solids += Solid(head[1:], 0.1, coat[0]), Solid(rear[:2], 0.04, coat[1])
        solids.append(Solid(rear[1:], 0.03, coat[1]))
        for phase, (hip, side) in enumerate(product(back, (-0.6, 0.6))):
            angle = DOWN + Wave(stride, pace, 2.4 * phase)(time)
            top = hip + np.array([0, girth / 2, side * girth])
            limb = _chain(top, [(leg, angle), (leg, 2 * angle - DOWN)])
            solids += Solid(limb[:2], girth / 3, MAIN), Solid(limb[1:], girth / 5, coat[2])
        return solids

    return pose


def _vehicle(rng: Generator) -> Figure:
    width, height, cabin = rng.uniform(0.3, 0.5), rng.uniform(0.25, 0.6), rng.uniform(0.3, 0.9)
    roof = height + rng.uniform(0.1, 0.3)
    solids = [
        *_faces((-1, 1), (-height, 0), (-width, width), MAIN, MAIN),
        *_faces((-cabin, 0.6 * cabin), (-roof, -height), (-0.9 * width, 0.9 * width), SECOND, MAIN),
    ]
    for end, side in product((-1, 1), (-width, width)):
        solids.append(Solid(np.array([[0.6 * end, 0, side]]), 0.16, TRIM))  # a wheel
        solids.append(
            Solid(np.array([[1.02 * end, -0.7 * height, 0.7 * side]]), 0.05, SKIN)
        )  # a lamp
    return lambda _: solids


def _faces(
    along: tuple[float, float],
    down: tuple[float, float],
    across: tuple[float, float],
    sides: int,
    top: int,
) -> Iterator[Solid]:
    """Of a block, with a material for its sides and one for its top."""
    corners = np.array(list(product(along, down, across)), float)
    for axis, limits in enumerate((along, down, across)):
        for limit in limits:
            yield Solid(corners[corners[:, axis] == limit], 0.03, top if axis == 1 else sides)


def _chain(start: Points, bones: list[tuple[float, float]]) -> Points:
    """The joints of bones that have a length and an angle, as seen from the side."""
    steps = [(length * math.cos(angle), length * math.sin(angle), 0) for length, angle in bones]
    return np.cumsum([start, *steps], axis=0)


def _draw(solids: list[Solid], colours: list[NDArray[np.float32]], light: Points) -> Image:
    """From back to front, at twice the size so that its edges are smooth."""
    low = np.min([each.points[:, :2].min(0) - each.radius for each in solids], axis=0)
    high = np.max([each.points[:, :2].max(0) + each.radius for each in solids], axis=0)
    scale = 2 * CUTOUT / (high - low).max()
    width, height = np.maximum((high - low) * scale // 2, 1).astype(int).tolist()
    image = np.zeros((2 * height, 2 * width, 4), np.uint8)
    shades = np.exp(0.15 * np.sin(np.arange(len(solids)) * 2.4))  # so that parts can be told apart
    for index in np.argsort([-each.points[:, 2].mean() for each in solids]):
        points, radius, material = solids[index]
        for share, shade in ((1, 0.75), (0.7, 1.0), (0.35, 1.15)):  # brighter towards the light
            shifted = points[:, :2] - low + (1 - share) * radius * np.tanh(light) * 0.7
            hull = cv2.convexHull((shifted * scale).astype(np.int32))
            colour = *(colours[material] * shade * shades[index]).clip(0, 255).tolist(), 255
            cv2.fillConvexPoly(image, hull, colour)
            cv2.polylines(image, [hull], True, colour, max(round(2 * share * radius * scale), 1))
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))
