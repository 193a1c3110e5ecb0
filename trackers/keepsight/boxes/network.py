"""The network's forward pass. docs/box-estimator.md describes it."""

import math
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from keepsight.boxes.crops import HINTS, PLACES, Edges, crop_at
from keepsight.boxes.design import (
    FEATURES,
    KEPT,
    KEYS,
    LAYERS,
    MATCHES,
    OFFSET_GAIN,
    TYPICAL_LOG_ERROR,
)
from keepsight.boxes.layers import (
    COUNT,
    LINEAR,
    RECTIFIED,
    RESIDUAL,
    Packed,
    add_doubled,
    attend,
    bordered,
    convolve,
    coordinate,
    exponential,
    input_map,
    unit_keys,
)
from keepsight.boxes.weights import read_weights
from keepsight.features.search_crop import SearchCrop
from keepsight.native.arrays import Floats1, Floats2, Floats3
from keepsight.native.jit import kernel, subroutine
from keepsight.native.simd import LANES, larger, load, splat, store
from keepsight.pose import Pose

_SHAPES = {name: (each.size**2 * each.inputs + 1, each.outputs) for name, each in LAYERS.items()}
_STARTS = accumulate(map(math.prod, _SHAPES.values()), initial=0)
(
    _STEM,
    _REDUCE,
    _CONTEXT,
    _KEY,
    _FUSE,
    _DOWN_TO_MIDDLE,
    _MIDDLE,
    _DOWN_TO_COARSE,
    _COARSE,
    _OVERALL,
    _UP_TO_MIDDLE,
    _MIXED,
    _REMIXED,
    _UP_TO_FINE,
    _FINE,
    _MAPS,
    _SUMMARY,
    _QUALITY,
) = (Packed(each.size, each.outputs, each.stride, next(_STARTS)) for each in LAYERS.values())
_FUSED = LAYERS["fuse"].inputs


class Quality(NamedTuple):
    """How good the network expects its own box to be."""

    presence: float
    """The logit of the chance that the edges are on the target."""
    overlap: float
    """The logit of their expected IoU with its true box."""
    visibility: float
    """The logit of the share of it that nothing hides."""
    error: float
    """The log of the edges' summed errors."""


class Output(NamedTuple):
    box: Pose
    """The box that the crop was laid around. `edges` are relative to it."""
    edges: Edges
    errors: Edges
    """How far off each edge is expected to be, in boxes."""
    quality: Quality


@cache
def packed_weights() -> Floats1:
    """All layers end to end, starting on a cache line."""
    blocks = [
        read_weights(name, shape).reshape(shape[0], -1, LANES).swapaxes(0, 1).ravel()
        for name, shape in _SHAPES.items()
    ]
    room = np.empty(sum(map(len, blocks)) + LANES, np.float32)
    start = -room.ctypes.data % 64 // room.itemsize
    return np.concatenate(blocks, out=room[start : start + len(room) - LANES])


@subroutine
def infer(
    weights: Floats1, keys: Floats3, boxes: Floats2, search_crop: SearchCrop, pose: Pose
) -> Output:
    """The target near `pose`, given two references: their `keys`, and their `boxes` as edges."""
    crop = crop_at(search_crop, pose)
    features = _embed(weights, crop.image)
    own = unit_keys(convolve(features, weights, _KEY, LINEAR))
    fused, queries = _gathered(features, crop.hints), np.empty((KEYS, COUNT), np.float32)
    for place in range(COUNT):
        for i in range(KEYS):
            queries[i, place] = own[place, i]
    for slot in range(2):
        attend(queries, keys[slot], boxes[slot], fused, FEATURES + slot * MATCHES)

    fine = convolve(fused, weights, _FUSE, RECTIFIED)
    middle = convolve(fine, weights, _DOWN_TO_MIDDLE, RECTIFIED)
    middle = convolve(middle, weights, _MIDDLE, RESIDUAL)
    coarse = convolve(middle, weights, _DOWN_TO_COARSE, RECTIFIED)
    coarse = convolve(convolve(coarse, weights, _COARSE, RESIDUAL), weights, _OVERALL, RESIDUAL)
    add_doubled(middle, convolve(coarse, weights, _UP_TO_MIDDLE, LINEAR))
    middle = convolve(convolve(middle, weights, _MIXED, RESIDUAL), weights, _REMIXED, RESIDUAL)
    add_doubled(fine, convolve(middle, weights, _UP_TO_FINE, LINEAR))
    edges, errors = _vote(
        convolve(convolve(fine, weights, _FINE, RECTIFIED), weights, _MAPS, LINEAR)
    )

    qualities = convolve(convolve(coarse, weights, _SUMMARY, RECTIFIED), weights, _QUALITY, LINEAR)
    error = math.log(errors[0] + errors[1] + errors[2] + errors[3])
    quality = Quality(_logit(qualities, 0), _logit(qualities, 1), _logit(qualities, 2), error)
    return Output(crop.box, edges, errors, quality)


@subroutine
def keys_of(weights: Floats1, image: Floats3) -> Floats2:
    keys = unit_keys(convolve(_embed(weights, image), weights, _KEY, LINEAR))
    kept = np.empty((len(KEPT), KEYS), np.float32)
    for row in range(len(KEPT)):
        store(kept, row * KEYS, load(keys, KEPT[row] * KEYS))
    return kept


@kernel
def _embed(weights: Floats1, image: Floats3) -> Floats3:
    features = convolve(input_map(image), weights, _STEM, RECTIFIED)
    return convolve(convolve(features, weights, _REDUCE, RECTIFIED), weights, _CONTEXT, RESIDUAL)


@kernel
def _gathered(features: Floats3, hints: Floats3) -> Floats3:
    """Features, room for the matches, hints and coordinates. Its border is never read."""
    fused = np.empty((PLACES + 2, PLACES + 2, _FUSED), np.float32)
    for place in range(COUNT):
        y, x, at = place // PLACES, place % PLACES, bordered(place)
        for i in range(0, FEATURES, LANES):
            store(fused, at * _FUSED + i, load(features, at * FEATURES + i))
        for i in range(HINTS):
            fused[y + 1, x + 1, FEATURES + 2 * MATCHES + i] = hints[y, x, i]
        fused[y + 1, x + 1, _FUSED - 2], fused[y + 1, x + 1, _FUSED - 1] = (
            coordinate(x),
            coordinate(y),
        )
    return fused


@kernel
def _vote(maps: Floats3) -> tuple[Edges, Edges]:
    """Soft argmax. A place has, for each edge, a logit, an offset and a log error."""
    peak = splat(-np.inf)
    for place in range(COUNT):
        peak = larger(peak, load(maps, bordered(place) * LANES))
    summed = across = down = offsets = log_errors = splat(0.0)
    for place in range(COUNT):  # only the first four lanes mean anything
        at = bordered(place) * LANES
        vote = exponential(larger(load(maps, at) - peak, -20.0), 1.0)
        summed += vote
        across += vote * coordinate(place % PLACES)
        down += vote * coordinate(place // PLACES)
        offsets += vote * load(maps, at + 4)
        log_errors += vote * load(maps, at + 8)
    across += offsets * OFFSET_GAIN
    down += offsets * OFFSET_GAIN
    means = np.empty((3, LANES), np.float32)
    store(means, 0, across / summed)
    store(means, LANES, down / summed)
    store(means, 2 * LANES, log_errors / summed + TYPICAL_LOG_ERROR)
    edges = _edge(means[0, 0]), _edge(means[1, 1]), _edge(means[0, 2]), _edge(means[1, 3])
    return edges, (
        _error(means[2, 0]),
        _error(means[2, 1]),
        _error(means[2, 2]),
        _error(means[2, 3]),
    )


@kernel
def _edge(value: np.float32) -> float:
    return min(max(np.float64(value), -1.5), 1.5)


@kernel
def _error(log_error: np.float32) -> float:
    return math.exp(min(max(np.float64(log_error), -7.0), 1.0))


@kernel
def _logit(values: Floats3, channel: int) -> float:
    """A channel's mean. It is bounded, as the network is too sure of itself on unfamiliar video."""
    summed, side = 0.0, len(values) - 2
    for y in range(side):
        for x in range(side):
            summed += values[y + 1, x + 1, channel]
    return min(max(summed / side**2, -7.0), 7.0)
