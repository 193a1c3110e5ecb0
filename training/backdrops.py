"""Generated pictures with the statistics of photographs, for training without footage.

They follow the dead leaves model: shapes of every size are dropped on top of each other, the small
ones far more often than the large, which gives the edges and the spectrum of natural images.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.shots import Image
from training.sprites import pick

HEIGHT, WIDTH = 360, 480
SMALLEST, LARGEST = 2, 110  # radius of a leaf, in pixels

Floats = NDArray[np.float32]


def generate_backdrop(rng: Generator) -> Image:
    palette = [natural_colour(rng) for _ in range(rng.integers(3, 9))]
    materials = [_material(rng, colour) for colour in palette]
    picture = materials[0].copy()
    for top in np.sort(rng.uniform(0, HEIGHT, rng.integers(4))):  # horizons, walls and roads
        left, right = top + rng.normal(0, 25, 2)
        band = np.array([(0, left), (WIDTH, right), (WIDTH, HEIGHT), (0, HEIGHT)])
        _paint(picture, band, materials[rng.integers(len(materials))], 1.0)
    for _ in range(rng.integers(1, 6)):
        _drop_leaves(rng, picture, materials)
    picture *= np.exp(rng.uniform(0.03, 0.25) * fractal_noise(rng, 2.0))[..., None]  # uneven light
    blurred = cv2.GaussianBlur(picture, (0, 0), pick(rng, 0.5, 0.6, 0.8, 1.5))
    return np.asarray(blurred.clip(0, 255), np.uint8)


def natural_colour(rng: Generator) -> Floats:
    """Most surfaces are nearly grey, and few are vivid."""
    brightness = rng.uniform(25, 225)
    tint = np.exp(rng.normal(0, rng.choice([0.05, 0.15, 0.25, 0.6]), 3))
    return np.asarray((brightness * tint / tint.mean()).clip(0, 255), np.float32)


def fractal_noise(rng: Generator, smoothness: float) -> Floats:
    """Of unit variance, with an amplitude that falls as frequency to the power of `smoothness`."""
    stretch = math.exp(rng.normal(0, 0.5))
    down, across = np.fft.fftfreq(HEIGHT)[:, None], np.fft.rfftfreq(WIDTH)
    amplitude = (np.hypot(down * stretch, across / stretch) + 0.004) ** -smoothness
    noise = np.fft.irfft2(amplitude * np.exp(1j * rng.uniform(0, math.tau, amplitude.shape)))
    return np.asarray((noise - noise.mean()) / noise.std(), np.float32)


def _material(rng: Generator, colour: Floats) -> Floats:
    """Plain, grainy, mottled or striped."""
    pattern, kind = fractal_noise(rng, rng.uniform(0.5, 1.7)), rng.random()
    if kind < 0.15:
        pattern = np.tanh(4 * pattern)
    elif kind < 0.35:
        rows, columns = np.ogrid[:HEIGHT, :WIDTH]
        angle = rng.choice([0, math.pi / 2, rng.uniform(0, math.pi)])
        phase = (rows * math.cos(angle) + columns * math.sin(angle)) / rng.uniform(1, 6)
        pattern = 0.4 * pattern + np.tanh(3 * np.sin(phase + rng.random() * pattern))
    contrast = rng.choice([0.02, 0.06, 0.15, 0.3]) * (1 + rng.normal(0, 0.15, 3))
    return np.asarray(colour * np.exp(pattern[..., None] * contrast), np.float32)


def _drop_leaves(rng: Generator, picture: Floats, materials: list[Floats]) -> None:
    """A cluster of like shapes, as foliage, a crowd or a row of buildings is."""
    centre, spread = rng.random(2) * (WIDTH, HEIGHT), rng.uniform(0.08, 0.6, 2) * (WIDTH, HEIGHT)
    corners, elongation = rng.choice([3, 4, 4, 7, 14]), rng.choice([1, 1, 1.5, 2, 5])
    angle, disorder = rng.choice([0, math.pi / 2, rng.normal()]), rng.choice([0.02, 0.3, 3])
    turns = (np.arange(corners) + 0.5) * math.tau / corners
    smallest = SMALLEST * 4 ** rng.random()
    for _ in range(int(10 ** rng.uniform(1.3, 3.4) / smallest) + 1):
        radius = min(smallest / math.sqrt(1 - rng.random()), LARGEST)
        radii = radius * np.exp(rng.normal(0, 0.25 * (corners != 4), corners))
        outline = radii * (elongation * np.cos(turns) + 1j * np.sin(turns) / elongation)
        outline = outline * np.exp(1j * rng.normal(angle, disorder))
        points = np.c_[outline.real, outline.imag] + rng.normal(centre, spread)
        material = materials[rng.integers(len(materials))]
        _paint(picture, points, material, math.exp(rng.normal(0, 0.25)))


def _paint(picture: Floats, points: NDArray[np.float64], material: Floats, light: float) -> None:
    left, top = np.maximum(points.min(0), 0).astype(int)
    right, bottom = np.maximum(points.max(0) + 2, 0).astype(int)
    part = np.s_[top:bottom, left:right]
    mask = np.zeros(picture[part].shape[:2], np.uint8)
    if mask.size:
        cv2.fillPoly(mask, [((points - (left, top)) * 16).astype(np.int32)], (1,), shift=4)
        np.copyto(picture[part], material[part] * light, where=mask[..., None] > 0)
