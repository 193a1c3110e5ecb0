"""Turns episodes into what the tracker would show the network, with the tracker's own kernels."""

import math
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from keepsight import catalog
from keepsight.boxes.crops import HINTS, PLACES, SIDE, BoxCrop, crop_at, edges_of
from keepsight.features.extraction import FeatureExtractor
from keepsight.geometry import clip
from keepsight.model import StateArrays
from keepsight.native.jit import compile_entries
from keepsight.pose import Pose
from keepsight.windows.views import View, Views
from training.episodes import QUERIES, Change, Director, Episode, Query
from training.footage import Footage
from training.shots import Image, Shot, pose_of
from training.sprites import placement

CUT_SHARE = 0.14  # of queries in which the frame ends near or across the target
RELIT_SHARE = 0.1  # of queries whose light differs from that in which the colours were learned
_WINDOW = (22, 22)  # cells in which colours are learned

Floats = NDArray[np.float32]
Array = TypeVar("Array")


class Batch(NamedTuple, Generic[Array]):
    """Each array starts with the episode. The two references come before the queries."""

    images: Array
    edges: Array
    hints: Array
    """This and the rest are of the queries alone."""
    visible: Array
    """The share of the target that nothing hides, and the share inside the frame."""
    masks: Array
    """−1 where unknown."""


class Examples:
    def __init__(self, footage: Footage, rng: Generator) -> None:
        compile_entries()
        self._rng, self._director = rng, Director(footage, rng)
        self._extractor = FeatureExtractor(catalog.resolve("fssl-ct", "robust", {}), StateArrays())
        self._asked: list[tuple[Episode, list[Query]]] = []

    def batch(self, episodes: int) -> Batch[Floats]:
        if self._rng.random() < 0.5:
            self._director.renew_pool()
        batch = Batch(
            np.empty((episodes, 2 + QUERIES, 3, SIDE, SIDE), np.float32),
            np.empty((episodes, 2 + QUERIES, 4), np.float32),
            np.empty((episodes, QUERIES, PLACES, PLACES, HINTS), np.float32),
            np.empty((episodes, QUERIES, 2), np.float32),
            np.empty((episodes, QUERIES, PLACES, PLACES), np.float32),
        )
        self._asked = [self._fill(Batch(*(a[index] for a in batch))) for index in range(episodes)]
        return batch

    def feed_back(self, batch: Batch[Floats], estimates: Floats) -> None:
        """Let the last batch's episodes go on from the network's edges: episodes × queries × 4."""
        for slot, (episode, queries) in enumerate(self._asked):
            for number, query in enumerate(queries):
                unhidden, inside = batch.visible[slot, number]
                if query.index is not None and unhidden > 0.6 and inside > 0.9:
                    error = _change(batch.edges[slot, 2 + number], estimates[slot, number])
                    self._director.carry_on(episode, query.index, error)
                    break

    def _fill(self, out: Batch[Floats]) -> tuple[Episode, list[Query]]:
        rng, director = self._rng, self._director
        episode, believed, queries = director.direct()
        first, recent = episode.track[episode.first], episode.track[episode.recent]
        drawn, aim = episode.truth(first), director.disturbed(believed, 0.04, 0.04)
        rates = rng.uniform(0, 0.95), rng.uniform(0.3, 1)
        out.images[0], out.edges[0] = self._reference(first, episode.grey, drawn, drawn, (1.0, 1.0))
        out.images[1], out.edges[1] = self._reference(recent, episode.grey, aim, believed, rates)
        for number, query in enumerate(queries):
            crop, view = self._ask(query, episode.grey)
            seen, inside = _in_view(query.shot.local(query.truth), view)
            out.images[2 + number], out.edges[2 + number] = crop.image, edges_of(crop.box, seen)
            out.hints[number], out.visible[number] = crop.hints, (query.visible, inside)
            mask = None if any(episode.drawn) else query.shot.mask
            out.masks[number] = -1 if mask is None else _mask_in(crop, mask) * (query.visible > 0)
        return episode, queries

    def _reference(
        self, shot: Shot, grey: bool, aim: Pose, box: Pose, rates: tuple[float, float]
    ) -> tuple[Floats, tuple[float, ...]]:
        search_crop = self._extractor.sample(
            Views.of(_view(shot, grey, 1.0)), shot.local(aim), _WINDOW
        )
        self._extractor.learn(search_crop, shot.local(box), rates)
        crop = crop_at(search_crop, shot.local(aim))
        return crop.image, edges_of(crop.box, shot.local(box))

    def _ask(self, query: Query, grey: bool) -> tuple[BoxCrop, View]:
        rng, aim = self._rng, query.shot.local(query.aim)
        light = math.exp(rng.uniform(-0.9, 0.5)) if rng.random() < RELIT_SHARE else 1.0
        view = _view(query.shot, grey, light)
        if rng.random() < CUT_SHARE:
            view = self._cut(view, aim)
        return crop_at(self._extractor.sample(Views.of(view), aim, (PLACES, PLACES)), aim), view

    def _cut(self, view: View, aim: Pose) -> View:
        """End the frame on one side, somewhere from beside the box to across most of it."""
        axis, far = int(self._rng.random() < 0.7), self._rng.random() < 0.5
        centre, size = (aim.x, aim.width) if axis else (aim.y, aim.height)
        line = centre + size * self._rng.uniform(-0.55, 0.8) * (1 if far else -1)
        at = min(max(int(line), 2), view.pixels.shape[axis] - 2)
        kept = slice(at) if far else slice(at, None)
        pixels, start = view.pixels[:, kept] if axis else view.pixels[kept], kept.start or 0
        return View(pixels, (start, 0) if axis else (0, start))


def _view(shot: Shot, grey: bool, light: float) -> View:
    pixels = (
        shot.pixels if light == 1 else np.asarray(cv2.convertScaleAbs(shot.pixels, alpha=light))
    )
    shown: Image = np.broadcast_to(pixels[..., 1:2], pixels.shape) if grey else pixels
    return View(shown, (0, 0))


def _in_view(pose: Pose, view: View) -> tuple[Pose, float]:
    """The part of a box that is in the frame, and its share."""
    (rows, columns, _), (left, top) = view.pixels.shape, view.corner
    x, width = clip(pose.x - pose.width / 2 - left, pose.width, columns)
    y, height = clip(pose.y - pose.height / 2 - top, pose.height, rows)
    share = max(width, 0) * max(height, 0) / (pose.width * pose.height)
    return pose_of(x + left, y + top, width, height) if share else pose, share


def _change(truth: Floats, estimate: Floats) -> Change:
    size, other = truth[2:] - truth[:2], np.maximum(estimate[2:] - estimate[:2], 1e-3)
    shift = (estimate[:2] + other / 2 - truth[:2] - size / 2) / size
    return Change(*shift.tolist(), *np.log(other / size).tolist())


def _mask_in(crop: BoxCrop, mask: Image) -> Floats:
    x, y, width, height, angle = crop.box
    middle, steps = (PLACES - 0.5, PLACES - 0.5), (width / PLACES, height / PLACES)
    matrix = placement(middle, (x - 0.5, y - 0.5), steps, angle)
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    nodes = cv2.warpAffine(mask, matrix, (2 * PLACES, 2 * PLACES), flags=flags)
    return np.asarray(cv2.resize(nodes, (PLACES, PLACES)) / 255 * (1 - crop.hints[..., -1]), "f4")
