"""Histograms of the target's colours and of those around it."""

import numpy as np
from numpy import float32, int32

from keepsight.native.arrays import Floats1, Floats2, Floats3, Words2
from keepsight.native.jit import inlined, kernel

_LEVELS, _HUES = 24, 11
BINS = _LEVELS * _HUES * _HUES
OUTSIDE = BINS - 1
"""The bin of nodes beyond the frame. It would be a saturated white, so no colour has it."""
TARGET, SURROUND = 0, 1
_HUE_DENSITY = 12.0  # bins for each unit of a colour opponent
_GREY = 0.01  # the most that a colour opponent has from rounding alone
_UNSEEN = 0.2  # the chance that a colour met in neither histogram is the target's
_SURROUND_SIZE = 2.8  # in boxes, of the area whose colours count as the surround
_RIM_DISCOUNT = 1.3  # how fast a node's weight falls with its squared distance from the centre
_TARGET_SHARE = 0.07  # the share of a window that the target fills
_PALETTE_REACH = 0.8  # a palette discounts the colours up to this many boxes from the centre
_PALETTE_FLOOR = 0.05  # the part of a colour's share that counts, however common it is around

_COARSE_HUES = 5
PALETTE = 6 * _COARSE_HUES**2 + 10  # six levels by those hues each way, padded to whole vectors
_COARSE_HUE = np.array([0, 0, 0, 1, 1, 2, 3, 3, 4, 4, 4])
_COARSE = np.add.outer(
    np.add.outer(np.arange(_LEVELS) // 4 * _COARSE_HUES, _COARSE_HUE) * _COARSE_HUES, _COARSE_HUE
).ravel()


@kernel
def opponent_colours(planes: Floats3) -> Floats3:
    """Brightness and the two colour opponents of each node, as three planes."""
    opponents = np.empty((3, planes.shape[1] // 2, planes.shape[2] // 2), np.float32)
    for y in range(opponents.shape[1]):
        for plane in range(3):
            upper, lower = planes[plane, 2 * y], planes[plane, 2 * y + 1]
            for x in range(opponents.shape[2]):
                left, right = np.uint64(2 * x), np.uint64(2 * x + 1)
                summed = upper[left] + upper[right] + lower[left] + lower[right]
                opponents[plane, y, x] = summed * float32(0.25)
        for x in range(opponents.shape[2]):
            blue, green, red = opponents[0, y, x], opponents[1, y, x], opponents[2, y, x]
            brightness = (blue + green + red) * float32(1 / 3)
            gain = float32(1) / (brightness + float32(0.3))  # so that shade changes hue little
            opponents[0, y, x] = brightness
            opponents[1, y, x] = (red - green) * gain
            opponents[2, y, x] = ((red + green) * float32(0.5) - blue) * gain
    return opponents


@kernel
def colour_bins(opponents: Floats3) -> Words2:
    bins = np.empty((opponents.shape[1], opponents.shape[2]), np.uint32)
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            level = _step(opponents[0, y, x] * float32(_LEVELS), _LEVELS)
            first = _step(opponents[1, y, x] * float32(_HUE_DENSITY) + float32(_HUES / 2), _HUES)
            second = _step(opponents[2, y, x] * float32(_HUE_DENSITY) + float32(_HUES / 2), _HUES)
            bins[y, x] = int32((level * float32(_HUES) + first) * float32(_HUES) + second)
    return bins


@inlined
def _step(value: float32, steps: int) -> float32:
    return float32(np.floor(min(max(value, float32(0)), float32(steps - 1))))


@kernel
def is_grey(opponents: Floats3) -> bool:
    for y in range(opponents.shape[1]):
        for x in range(opponents.shape[2]):
            if max(abs(opponents[1, y, x]), abs(opponents[2, y, x])) > _GREY:
                return False
    return True


@kernel
def _without_hues(shares: Floats2, hues: int) -> Floats2:
    """Histograms with each level's `hues` × `hues` bins gathered into the grey one among them."""
    grey, count = np.zeros(shares.shape, np.float32), hues * hues
    for row in range(len(shares)):
        for start in range(0, shares.shape[1] - count + 1, count):
            summed = float32(0)
            for i in range(count):
                summed += shares[row, start + i]
            grey[row, start + count // 2] = summed
    return grey


@kernel
def grey_histograms(histograms: Floats2) -> Floats2:
    return _without_hues(histograms, _HUES)


@kernel
def grey_palettes(palettes: Floats2) -> Floats2:
    grey: Floats2 = np.sqrt(_without_hues(palettes * palettes, _COARSE_HUES))
    return grey


@kernel
def posterior(bins: Words2, histograms: Floats2) -> Floats2:
    """The chance that each node belongs to the target, from its colour alone."""
    table = np.empty(BINS, np.float32)
    for i in range(BINS):
        target, surround = histograms[TARGET, i], histograms[SURROUND, i]
        table[i] = (target + float32(1e-4 * _UNSEEN)) / (target + surround + float32(1e-4))
    table[OUTSIDE] = 0
    chances = np.empty(bins.shape, np.float32)
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            chances[y, x] = table[bins[y, x]]
    return chances


@kernel
def scene_similarity(bins: Words2, histograms: Floats2) -> float:
    """From 0 to 1: how far the window's colours are those seen around the target so far."""
    counts = np.zeros(BINS, np.float32)
    for y in range(0, bins.shape[0], 2):
        for x in range(bins.shape[1]):
            counts[bins[y, x]] += 1
    inside = (bins.shape[0] + 1) // 2 * bins.shape[1] - counts[OUTSIDE]
    counts[OUTSIDE] = overlap = float32(0)
    for i in range(BINS):
        known = histograms[SURROUND, i] * float32(1 - _TARGET_SHARE)
        known += histograms[TARGET, i] * float32(_TARGET_SHARE)
        overlap += np.sqrt(counts[i] * known)
    return float(overlap / np.sqrt(inside + 1))


@kernel
def learn_colours(
    histograms: Floats2,
    bins: Words2,
    box: tuple[float, float, float, float],
    rates: tuple[float, float],
) -> None:
    """`box` is centre and size in nodes. Its rim counts less, being often background."""
    x, y, width, height = box
    counts = np.zeros((2, BINS), np.float32)
    inside = outside = 1e-3
    reach_x, reach_y = width * _SURROUND_SIZE / 2, height * _SURROUND_SIZE / 2
    for row in range(max(int(y - reach_y), 0), min(int(y + reach_y), bins.shape[0])):
        down = ((row + 0.5 - y) * 2 / height) ** 2
        for column in range(max(int(x - reach_x), 0), min(int(x + reach_x), bins.shape[1])):
            across = ((column + 0.5 - x) * 2 / width) ** 2
            if bins[row, column] == OUTSIDE:
                continue
            if max(across, down) > 1:
                counts[SURROUND, bins[row, column]] += 1
                outside += 1
            else:
                weight = max(1 - (across + down) * _RIM_DISCOUNT, 0.0)
                counts[TARGET, bins[row, column]] += weight
                inside += weight
    for kind, count in enumerate((inside, outside)):
        kept, added = float32(1 - rates[kind]), float32(rates[kind] / count)
        for i in range(BINS):  # the floor keeps unused bins from decaying to slow denormals
            histograms[kind, i] = max(
                histograms[kind, i] * kept + counts[kind, i] * added, float32(1e-12)
            )


@kernel
def palette(bins: Words2, box: tuple[float, float, float, float]) -> Floats1:
    """A coarse histogram of the colours that a box has more of than its surroundings.

    Entries are roots of shares, so that a dot product is the Bhattacharyya coefficient.
    """
    x, y, width, height = box
    reach_x, reach_y = _PALETTE_REACH * width, _PALETTE_REACH * height
    counts, sums = np.zeros((2, PALETTE), np.float32), np.full(2, 1e-3)
    for row in range(max(int(y - reach_y), 0), min(int(y + reach_y), bins.shape[0])):
        down = abs(row + 0.5 - y) / height
        first, last = max(int(x - reach_x), 0), min(int(x + reach_x), bins.shape[1])
        for column in range(first + row % 2, last, 2):
            if bins[row, column] != OUTSIDE:
                kind = SURROUND if max(down, abs(column + 0.5 - x) / width) > 0.5 else TARGET
                counts[kind, _COARSE[bins[row, column]]] += 1
                sums[kind] += 1
    shares, summed = np.empty(PALETTE, np.float32), 1e-3
    for i in range(PALETTE):
        inside, around = counts[TARGET, i] / sums[TARGET], counts[SURROUND, i] / sums[SURROUND]
        shares[i] = max(inside - around, _PALETTE_FLOOR * inside)
        summed += shares[i]
    for i in range(PALETTE):
        shares[i] = np.sqrt(shares[i] / float32(summed))
    return shares
