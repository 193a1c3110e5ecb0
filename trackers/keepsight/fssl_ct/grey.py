"""The paper's tracker: features of the grey image at its own resolution, and naive Bayes."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.fssl_ct.features import BOTTOM, LEFT, RECTANGLES, RIGHT, TOP, WEIGHT
from keepsight.fssl_ct.gaussians import MEAN, VARIANCE, adapt, overlaps
from keepsight.native.arrays import Floats1, Floats2, Floats3, Ints1, Ints3, Pixels, RandomState
from keepsight.native.chance import uniform
from keepsight.native.jit import entry, kernel
from keepsight.native.simd import LANES, load, splat, store
from keepsight.vision.pose import Pose

TARGET_RADIUS = 4
BACKGROUND_GAP = 8
BACKGROUND_SAMPLES = 50


class Settings(NamedTuple):
    adaptive_rate: bool
    update_threshold: float
    target_memory: float
    background_memory: float
    weighted: bool
    coarse_share: float
    fine_share: float
    search_radius: int
    coarse_step: int
    background_radius: int
    noise: float
    clip: float


class Reader(NamedTuple):
    """Reads features for a box whose top left is at a flat index of the integral image."""

    integral: Floats2
    corners: Ints3
    weights: Floats2


@kernel
def integrate(pixels: Pixels, left: int, top: int, width: int, height: int) -> Floats2:
    """The integral image of a grey region, less 128 to keep float32 exact. Edges repeat."""
    stride = width + 1 + LANES
    integral = np.zeros((height + 1, stride), np.float32)
    columns = np.empty(width, np.uint32)
    for x in range(width):
        columns[x] = min(max(left + x, 0), pixels.shape[1] - 1)
    for y in range(height):
        row = np.uint64(min(max(top + y, 0), pixels.shape[0] - 1))
        above, line = integral[y, 1:], integral[y + 1, 1:]
        running = 0
        for x in range(width):
            column = columns[x]
            running += ((29 * pixels[row, column, 0] + 150 * pixels[row, column, 1] + 77 * pixels[row, column, 2] + 128) >> 8) - 128
            line[x] = above[x] + np.float32(running)
    return integral


@kernel
def make_reader(integral: Floats2, pool: Floats3, width: int, height: int) -> Reader:
    stride = integral.shape[1]
    corners = np.zeros((len(pool), RECTANGLES, 4), np.int32)
    weights = np.zeros((len(pool), RECTANGLES), np.float32)
    for feature in range(len(pool)):
        area = 0
        for index in range(RECTANGLES):
            r = pool[feature, index]
            if r[WEIGHT] == 0:
                break
            left, top = min(int(abs(r[LEFT]) * width), width - 1), min(int(abs(r[TOP]) * height), height - 1)
            right, bottom = max(math.ceil(r[RIGHT] * width), left + 1), max(math.ceil(r[BOTTOM] * height), top + 1)
            corners[feature, index, 0] = top * stride + left
            corners[feature, index, 1] = top * stride + right
            corners[feature, index, 2] = bottom * stride + left
            corners[feature, index, 3] = bottom * stride + right
            area += (right - left) * (bottom - top)
        for index in range(RECTANGLES):
            weights[feature, index] = pool[feature, index, WEIGHT] / max(area, 1)
    return Reader(integral, corners, weights)


@kernel
def disc(centre: int, stride: int, radius: int, step: int) -> Ints1:
    """Flat indices of a grid within a circle, row by row."""
    steps = radius // step
    places = np.empty((2 * steps + 1) ** 2, np.int32)
    count = 0
    for y in range(-steps, steps + 1):
        for x in range(-steps, steps + 1):
            if x * x + y * y <= steps * steps:
                places[count] = centre + (y * stride + x) * step
                count += 1
    return places[:count]


@kernel
def read(reader: Reader, features: Ints1, places: Ints1, adjacent: bool) -> Floats2:
    """Equation 1, features × places. Where places are `adjacent`, a row is read as one vector."""
    integral, corners, weights = reader.integral.reshape(-1), reader.corners, reader.weights
    values = np.zeros((len(features), len(places) + LANES), np.float32)
    for row, feature in enumerate(features):
        for index in range(RECTANGLES):
            weight = weights[feature, index]
            if weight == 0:
                break
            a, b, c, d = corners[feature, index, 0], corners[feature, index, 1], corners[feature, index, 2], corners[feature, index, 3]
            for i in range(len(places)):
                at = places[i]
                values[row, i] += weight * ((integral[np.uint64(at + d)] - integral[np.uint64(at + c)]) - (integral[np.uint64(at + b)] - integral[np.uint64(at + a)]))
    return values


@kernel
def fit(values: Floats2, count: int, noise: float) -> Floats2:
    fitted = np.empty((2, len(values)), np.float32)
    for feature in range(len(values)):
        mean = spread = np.float32(0)
        for i in range(count):
            mean += values[feature, i]
        mean /= np.float32(count)
        for i in range(count):
            spread += (values[feature, i] - mean) ** 2
        fitted[MEAN, feature], fitted[VARIANCE, feature] = mean, spread / count + noise * noise
    return fitted


@kernel
def likeliest(reader: Reader, features: Ints1, places: Ints1, weights: Floats1, target: Floats2, background: Floats2, clip: float) -> int:
    values = read(reader, features, places, False)
    scores = np.zeros(len(places), np.float32)
    for row, f in enumerate(features):
        bias = np.float32(0.5 * math.log(background[VARIANCE, f] / target[VARIANCE, f]))
        near, far = np.float32(0.5) / target[VARIANCE, f], np.float32(0.5) / background[VARIANCE, f]
        mt, mb, w = target[MEAN, f], background[MEAN, f], weights[f]
        for i in range(len(places)):
            v = values[row, i]
            scores[i] += w * min(max(bias + far * (v - mb) ** 2 - near * (v - mt) ** 2, np.float32(-clip)), np.float32(clip))
    best = len(places) // 2
    for i in range(len(places)):
        if scores[i] > scores[best]:
            best = i
    return places[best]


@entry
def step(pixels: Pixels, pose: Pose, spread: float, first: bool, pool: Floats3, target: Floats2, background: Floats2, chance: RandomState, s: Settings) -> tuple[Pose, float]:
    width, height = max(1, round(pose.width)), max(1, round(pose.height))
    radius = int(s.search_radius * spread)
    margin = radius + s.coarse_step + s.background_radius
    integral = integrate(pixels, round(pose.x - width / 2) - margin, round(pose.y - height / 2) - margin, width + 2 * margin, height + 2 * margin)
    stride = integral.shape[1]
    reader = make_reader(integral, pool, width, height)
    place = margin * stride + margin
    n = len(pool)
    order = np.empty(n, np.int32)
    for i in range(n):
        order[i] = i
    if not first:
        weights = overlaps(target, background)
        ranked = order.copy()
        for i in range(n):
            rank = 0
            for j in range(n):
                rank += (weights[j] < weights[i]) | ((weights[j] == weights[i]) & (j < i))
            ranked[rank] = i
        for i in range(n):
            weights[i] = 1 - weights[i] if s.weighted else 1
        place = likeliest(reader, ranked[: round(n * s.coarse_share)], disc(place, stride, radius, s.coarse_step), weights, target, background, s.clip)
        place = likeliest(reader, ranked[: round(n * s.fine_share)], disc(place, stride, s.coarse_step, 1), weights, target, background, s.clip)
    near = disc(place, stride, TARGET_RADIUS, 1)
    far = np.empty(BACKGROUND_SAMPLES, np.int32)
    for i in range(BACKGROUND_SAMPLES):
        r = math.sqrt(BACKGROUND_GAP**2 + uniform(chance) * (s.background_radius**2 - BACKGROUND_GAP**2))
        a = 2 * math.pi * uniform(chance)
        far[i] = place + round(r * math.sin(a)) * stride + round(r * math.cos(a))
    seen_t = fit(read(reader, order, near, True), len(near), s.noise)
    seen_b = fit(read(reader, order, far, False), len(far), s.noise)
    if first:
        for k in range(2):
            for i in range(n):
                target[k, i], background[k, i] = seen_t[k, i], seen_b[k, i]
    confidence = adapt(target, seen_t, s.adaptive_rate, s.target_memory, s.update_threshold)
    adapt(background, seen_b, s.adaptive_rate, s.background_memory, 0.0)
    return Pose(pose.x + place % stride - margin, pose.y + place // stride - margin, pose.width, pose.height, 0.0), min(confidence, 1.0)
