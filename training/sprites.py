"""Objects for generated scenes: filmed cut-outs, and jointed bodies made of textured blobs.

A sprite draws itself at a time from 0 to 1, as a square BGRA image with premultiplied colour.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.shots import Image

SIZE = 96
_PATCH = 48  # pixels along each side of a part's texture
_RAMP = np.linspace(-1, 1, _PATCH, dtype=np.float32)

Sprite = Callable[[float], Image]


class Wave(NamedTuple):
    """A quantity that wanders smoothly."""

    amplitude: float
    speed: float
    phase: float

    def __call__(self, time: float) -> float:
        return self.amplitude * math.sin(self.speed * time + self.phase)


def pick(rng: Generator, *options: float) -> float:
    return float(rng.choice(options))


def wave(rng: Generator, amplitude: float, speed: float = 6.0) -> Wave:
    return Wave(amplitude * rng.random(), speed * rng.uniform(0.3, 1), rng.uniform(0, math.tau))


class Part(NamedTuple):
    outline: NDArray[np.float64]
    """Points around the joint, with the part pointing along x."""
    texture: Image
    joint: tuple[float, float]
    angle: float
    swing: Wave
    slide: Wave
    """Of the texture across the outline, as on a body that turns."""


def placement(
    source: tuple[float, float], to: tuple[float, float], scale: tuple[float, float], angle: float
) -> NDArray[np.float64]:
    """The matrix that scales and turns about `source`, and puts it at `to`."""
    cos, sin = math.cos(angle), math.sin(angle)
    a, b, c, d = scale[0] * cos, -scale[1] * sin, scale[0] * sin, scale[1] * cos
    x, y = to[0] - a * source[0] - b * source[1], to[1] - c * source[0] - d * source[1]
    return np.array([[a, b, x], [c, d, y]])


def over(below: Image, layer: Image) -> None:
    """Composite a premultiplied BGRA layer onto BGRA, in place."""
    clear = cv2.cvtColor(255 - layer[..., 3], cv2.COLOR_GRAY2BGRA)
    clear[..., 3] = clear[..., 0]
    below[:] = cv2.add(cv2.multiply(below, clear, scale=1 / 255), layer)


def recoloured(rng: Generator, image: Image, strength: float = 1.0) -> Image:
    matrix = np.eye(3)[rng.permutation(3)] if rng.random() < strength / 2 else np.eye(3)
    matrix = matrix * np.exp(strength * rng.normal(0, 0.3)) + strength * rng.normal(0, 0.1, (3, 3))
    offset = strength * (rng.normal(0, 15) + rng.normal(0, 8, (3, 1)))
    return np.asarray(cv2.transform(image, np.hstack([matrix, offset])))


def texture(rng: Generator, sources: list[Image]) -> Image:
    """A piece of a real frame, or a shaded colour with a trace of one."""
    source = sources[rng.integers(len(sources))]
    side = int(min(*source.shape[:2], 16 * 10 ** rng.random()))
    y, x = rng.integers(source.shape[0] - side + 1), rng.integers(source.shape[1] - side + 1)
    piece = cv2.resize(source[y : y + side, x : x + side], (_PATCH, _PATCH))
    if rng.random() < 0.55:
        return recoloured(rng, np.asarray(piece), rng.random())
    colour = rng.uniform(0, 255) + rng.normal(0, rng.choice([8, 25, 70]), 3)
    shading = np.add.outer(_RAMP * rng.normal(0, 20), _RAMP * rng.normal(0, 20))[..., None]
    grain = (piece - piece.mean((0, 1))) * rng.uniform(0, 0.6)
    return np.asarray((colour + shading + grain).clip(0, 255), np.uint8)


def body(rng: Generator, sources: list[Image]) -> list[Part]:
    """A trunk with limbs and markings. Some share a texture, as clothes and fur do."""
    skins = [texture(rng, sources) for _ in range(rng.integers(1, 4))]
    radii = rng.uniform(12, 25, 2)
    parts = []
    for index in range(rng.choice([1, 2, 3, 4, 5, 6])):
        bearing, skin = rng.uniform(0, math.tau), skins[rng.integers(len(skins))]
        if index == 0:
            outline, reach, swing = _blob(rng, *radii), 0.0, 0.0
            bearing *= rng.random() < 0.4
        elif rng.random() < 0.25:
            outline, reach, swing = _blob(rng, *rng.uniform(4, 12, 2)), rng.random(), 0.0
        else:
            length = rng.uniform(6, 15)
            outline = _blob(rng, length, rng.uniform(2, 9)) + np.array([0.8 * length, 0])
            reach, swing = 0.7, pick(rng, 0.0, 1.0, 1.6)
        joint = reach * radii[0] * math.cos(bearing), reach * radii[1] * math.sin(bearing)
        slide = wave(rng, pick(rng, 0, 30))
        parts.append(Part(outline, skin, joint, bearing, wave(rng, swing, 25), slide))
    return parts


def relative(rng: Generator, parts: list[Part], sources: list[Image]) -> list[Part]:
    """A look-alike: the same build, moving in its own way, with some parts dressed differently."""
    changed = rng.integers(len(parts))
    return [
        part._replace(
            texture=texture(rng, sources)
            if index == changed or rng.random() < 0.3
            else recoloured(rng, part.texture, 0.3),
            swing=part.swing._replace(phase=rng.uniform(0, math.tau)),
        )
        for index, part in enumerate(parts)
    ]


def jointed(parts: list[Part]) -> Sprite:
    def draw(time: float) -> Image:
        colours, alpha = np.zeros((SIZE, SIZE, 3), np.uint8), np.zeros((SIZE, SIZE), np.uint8)
        for outline, skin, (x, y), angle, swing, slide in parts:
            place = (SIZE / 2 + x, SIZE / 2 + y), (1, 1), angle + swing(time)
            points = cv2.transform(outline[None], placement((0, 0), *place))
            mask = np.zeros_like(alpha)
            cv2.fillPoly(mask, [(points * 16).astype(np.int32)], (255,), shift=4)
            matrix = placement((_PATCH / 2 + slide(time), _PATCH / 2), *place)
            warped = cv2.warpAffine(skin, matrix, (SIZE, SIZE), borderMode=cv2.BORDER_REFLECT)
            cv2.copyTo(warped, mask, colours)
            alpha |= mask
        return np.asarray(cv2.GaussianBlur(np.dstack([colours, alpha]), (3, 3), 0.7))

    return draw


def filmed(rng: Generator, frames: list[Image], sources: list[Image]) -> Sprite:
    """A real object's changing outline and shading, in other colours or under another texture."""
    start, span = rng.uniform(0, len(frames)), rng.uniform(10, 70)
    seed, skin = rng.integers(2**32), texture(rng, sources)
    dressed = pick(rng, 0.0, rng.uniform(0.3, 1))

    def draw(time: float) -> Image:
        turn = int(start + span * time) % (2 * len(frames))
        cutout = frames[min(turn, 2 * len(frames) - 1 - turn)]
        height, width = cutout.shape[:2]
        colours = recoloured(np.random.default_rng(seed), cutout[..., :3].copy())
        cover = cv2.resize(skin, (width, height))
        blended = cv2.addWeighted(colours, 1 - dressed / 2, cover, dressed, -64 * dressed)
        alpha = cv2.cvtColor(cutout[..., 3], cv2.COLOR_GRAY2BGR)
        image = np.zeros((SIZE, SIZE, 4), np.uint8)
        inside = image[(SIZE - height) // 2 :, (SIZE - width) // 2 :][:height, :width]
        inside[..., :3], inside[..., 3] = cv2.multiply(blended, alpha, scale=1 / 255), alpha[..., 0]
        return image

    return draw


def _blob(rng: Generator, length: float, width: float) -> NDArray[np.float64]:
    """Between a diamond, an ellipse and a rectangle, with bumps."""
    turns = np.linspace(0, math.tau, 32, endpoint=False)
    power = rng.choice([1.4, 2, 2, 3, 8])
    radius = (abs(np.cos(turns)) ** power + abs(np.sin(turns)) ** power) ** (-1 / power)
    for harmonic in (2, 3, 5):
        radius *= 1 + rng.normal(0, 0.06) * np.sin(harmonic * turns + rng.uniform(0, math.tau))
    return np.stack([length * radius * np.cos(turns), width * radius * np.sin(turns)], axis=1)
