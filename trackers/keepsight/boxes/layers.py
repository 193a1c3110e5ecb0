"""The network's kernels. A map is rows × columns × channels, inside a border of zeros."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from keepsight.boxes.crops import PLACES, SIDE
from keepsight.boxes.design import (
    CONTRAST_FLOOR,
    EDGE_SOFTNESS,
    INPUT_MIX,
    KEPT,
    KEYS,
    NEUTRAL_COSINE,
    SHARPNESS,
)
from keepsight.native.arrays import Floats1, Floats2, Floats3
from keepsight.native.jit import inlined, kernel, subroutine
from keepsight.native.simd import LANES, WIDE, Lanes, broadcast, larger, load, splat, store, total

COUNT = PLACES * PLACES
_INPUTS = len(INPUT_MIX)
LINEAR, RECTIFIED, RESIDUAL = range(3)
"""What follows a convolution: nothing, a ReLU, or the input added and then a ReLU."""


class Packed(NamedTuple):
    """A layer's place in the array of all weights.

    Its outputs come in blocks of 16. A block has a row for each tap and input, and then the bias.
    """

    size: int
    outputs: int
    stride: int
    start: int


@kernel
def input_map(image: Floats3) -> Floats3:
    """Blue, green and red planes, mixed into the network's inputs."""
    values, area = image.reshape(3, -1), SIDE * SIDE
    mean = square = float32(0)
    for i in range(area):  # the first input, which weighs the three planes alike
        brightness = (values[0, i] + values[1, i] + values[2, i]) * INPUT_MIX[0, 0] - float32(0.5)
        mean += brightness
        square += brightness * brightness
    mean /= float32(area)
    gain = float32(1 / math.sqrt(square / area - mean * mean + CONTRAST_FLOOR**2))
    result = np.zeros((SIDE + 2, SIDE + 2, _INPUTS), np.float32)
    for y in range(SIDE):
        row = result[y + 1, 1:].reshape(-1)
        for x in range(SIDE):
            blue, green = image[0, y, x] - float32(0.5), image[1, y, x] - float32(0.5)
            red = image[2, y, x] - float32(0.5)
            for i in range(_INPUTS):
                mixed = INPUT_MIX[i, 0] * blue + INPUT_MIX[i, 1] * green + INPUT_MIX[i, 2] * red
                row[_INPUTS * x + i] = mixed if i else (mixed - mean) * gain
    return result


@subroutine
def convolve(source: Floats3, weights: Floats1, layer: Packed, ending: int) -> Floats3:
    side = (len(source) - 2) // layer.stride
    result = np.zeros((side + 2, side + 2, layer.outputs), np.float32)
    _convolve(source, weights, layer, ending, result)
    return result


@kernel
def _convolve(
    source: Floats3, weights: Floats1, layer: Packed, ending: int, result: Floats3
) -> None:
    """Four places share each read of a weight, and four below them too where registers allow."""
    size, outputs, stride, start = layer
    side, inputs = len(result) - 2, source.shape[2]
    run, pitch, step = size * inputs, len(source) * inputs, stride * inputs
    for first in range(0, outputs, LANES):
        bias = load(weights, start + size * run * LANES)
        for y in range(0, side, 2 if WIDE else 1):
            for x in range(0, side, 4):
                corner = (y * stride + 1 - size // 2) * pitch + (
                    x * stride + 1 - size // 2
                ) * inputs
                a = b = c = d = e = f = g = h = bias
                for row in range(size):
                    for tap in range(run):
                        weight = load(weights, start + (row * run + tap) * LANES)
                        at = corner + row * pitch + tap
                        a += weight * broadcast(source, at)
                        b += weight * broadcast(source, at + step)
                        c += weight * broadcast(source, at + 2 * step)
                        d += weight * broadcast(source, at + 3 * step)
                        if WIDE:
                            at += stride * pitch
                            e += weight * broadcast(source, at)
                            f += weight * broadcast(source, at + step)
                            g += weight * broadcast(source, at + 2 * step)
                            h += weight * broadcast(source, at + 3 * step)
                at = ((y + 1) * (side + 2) + x + 1) * outputs + first
                _finish(source, ending, result, at, (a, b, c, d))
                if WIDE:
                    _finish(source, ending, result, at + (side + 2) * outputs, (e, f, g, h))
        start += (size * run + 1) * LANES


@inlined
def _finish(
    source: Floats3, ending: int, result: Floats3, at: int, sums: tuple[Lanes, Lanes, Lanes, Lanes]
) -> None:
    for summed in sums:
        if ending == RESIDUAL:
            summed += load(source, at)
        store(result, at, summed if ending == LINEAR else larger(summed, 0.0))
        at += result.shape[2]


@kernel
def add_doubled(into: Floats3, smaller: Floats3) -> None:
    """Add a map of half the size, each of its places to four."""
    channels = into.shape[2]
    for y in range(len(into) - 2):
        for x in range(len(into) - 2):
            at = ((y + 1) * len(into) + x + 1) * channels
            other = ((y // 2 + 1) * len(smaller) + x // 2 + 1) * channels
            for i in range(0, channels, LANES):
                store(into, at + i, load(into, at + i) + load(smaller, other + i))


@kernel
def unit_keys(keys: Floats3) -> Floats2:
    """Places × 16, each row at unit length."""
    result = np.empty((COUNT, KEYS), np.float32)
    for place in range(COUNT):
        key = load(keys, bordered(place) * KEYS)
        store(result, place * KEYS, key * (1 / np.sqrt(total(key * key) + float32(1e-6))))
    return result


@kernel
def attend(queries: Floats2, keys: Floats2, edges: Floats1, into: Floats3, channel: int) -> None:
    """How well each place matches the inside and outside of a reference's box, and where in it.

    `queries` is 16 × places, so that 16 places share each read of one of the `KEPT` places' keys.
    Five channels are filled.
    """
    values, sums = _values(edges), np.empty((4, COUNT), np.float32)
    for block in range(0, COUNT, LANES):
        target = background = across = down = splat(0.0)
        for first in range(0, len(KEPT), 4):  # four sums in flight
            a = b = c = d = splat(-NEUTRAL_COSINE)
            for i in range(KEYS):
                query, at = load(queries, i * COUNT + block), first * KEYS + i
                a += query * broadcast(keys, at)
                b += query * broadcast(keys, at + KEYS)
                c += query * broadcast(keys, at + 2 * KEYS)
                d += query * broadcast(keys, at + 3 * KEYS)
            at = 4 * first
            for cosine in (a, b, c, d):
                weight = exponential(cosine, SHARPNESS)
                target += weight * broadcast(values, at)
                background += weight * broadcast(values, at + 1)
                across += weight * broadcast(values, at + 2)
                down += weight * broadcast(values, at + 3)
                at += 4
        for i, summed in enumerate((target, background, across, down)):
            store(sums, i * COUNT + block, summed)
    one = float32(1)
    for place in range(COUNT):
        inside, outside = one + sums[0, place], one + sums[1, place]
        out = into[place // PLACES + 1, place % PLACES + 1, channel:]
        out[0] = (inside - one) / (inside + outside - one)
        out[1], out[2] = one - one / np.sqrt(np.sqrt(inside)), one - one / np.sqrt(np.sqrt(outside))
        out[3], out[4] = sums[2, place] / inside, sums[3, place] / inside


@kernel
def _values(edges: Floats1) -> Floats2:
    """For each kept place of a reference: inside its box, outside it, and where inside."""
    profiles, values = np.empty((2, 2, PLACES), np.float32), np.empty((len(KEPT), 4), np.float32)
    for axis in range(2):
        centre, half = (edges[axis + 2] + edges[axis]) / 2, (edges[axis + 2] - edges[axis]) / 2
        for i in range(PLACES):
            where = (coordinate(i) - centre) / max(half, 0.01)
            profiles[axis, 0, i] = min(max((1 - abs(where)) / EDGE_SOFTNESS + 0.5, 0.0), 1.0)
            profiles[axis, 1, i] = where
    for place in range(len(KEPT)):
        y, x = KEPT[place] // PLACES, KEPT[place] % PLACES
        inside = profiles[0, 0, x] * profiles[1, 0, y]
        values[place, 0], values[place, 1] = inside, 1 - inside
        values[place, 2], values[place, 3] = inside * profiles[0, 1, x], inside * profiles[1, 1, y]
    return values


@inlined
def exponential(x: Lanes, scale: float) -> Lanes:
    """exp(scale·x), as a 32nd power. Within 0.2% up to ±6, and negligible where it is worse."""
    step = scale / 32
    power: Lanes = x * (step**3 / 6) + step**2 / 2
    for coefficient in (step, 1.0):
        power *= x
        power += coefficient
    for _ in range(5):
        power *= power
    return power


@inlined
def coordinate(index: int) -> float:
    """Where a row or column of places lies, in boxes from the crop's centre."""
    return (index + 0.5) * 2 / PLACES - 1


@inlined
def bordered(place: int) -> int:
    """A place's index in a map with its border."""
    return (place // PLACES + 1) * (PLACES + 2) + place % PLACES + 1
