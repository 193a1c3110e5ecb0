"""The stage that looks further afield, at half the resolution and a bounded cost a frame."""

import math
from bisect import bisect
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from keepsight.features.correlation import correlate, pop_peak
from keepsight.features.cues import CELLS
from keepsight.features.extraction import FeatureExtractor
from keepsight.features.feature_map import GRID, FeatureMap, contrast_grid
from keepsight.features.grids import moved
from keepsight.geometry import Size
from keepsight.longterm.distractors import Distractors
from keepsight.longterm.prediction import Prediction
from keepsight.longterm.templates import Templates, as_filter, blend, descriptor_at
from keepsight.longterm.verification import Match
from keepsight.model import Store
from keepsight.native.arrays import Floats1, Floats2
from keepsight.native.jit import entry
from keepsight.native.vectors import dot
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.result import Status
from keepsight.target import MAX_COUNT, TargetState
from keepsight.view import View

DOUBT = 0.75  # a confidence under which the window is searched for a better match
DOUBT_EVERY = 4  # once in so many frames
SERIOUS_DOUBT = 0.6  # a confidence under which it is on every frame
LIKELY_EVERY = 3  # turns of a lost target's search, one of which goes to where it was last
LEAST_MERIT = 0.3  # of a candidate that gets a close look
CLOSE_LOOK = 20, 20  # cells of that look
GLANCE = 14, 14  # and of one at a distractor
FAMILIAR = 0.6  # similarity to a distractor, beyond which it counts against a candidate's merit
SAME_PLACE, APART = 0.4, 0.05  # IoUs at which two boxes are on one object, and on two
STRANGER_THREAT = 0.3  # added to the merit of what is seen just after the target has left
FIRST_TILES = 4  # of the first frame, in which distractors are noted
SURVEY_EVERY = 32  # frames after which they are noted in the window again
TILE = 10.0  # boxes of travel across a tile; a larger one falls out of the CPU's cache
SCALES = 1.0, 0.65, 1.0, 1.5  # of the target's size, for one sweep of the frame after another
PEAKS = 4  # of a tile's response that are compared exactly
FOREGROUND = 2.0  # how much colour counts beside the template in that response
COLOUR_MERIT = 0.5  # and in a candidate's merit


class Candidate(NamedTuple):
    merit: float
    pose: Pose
    descriptor: Floats1


class Redetector:
    def __init__(
        self,
        params: Params,
        store: Store,
        extractor: FeatureExtractor,
        templates: Templates,
        distractors: Distractors,
    ) -> None:
        self._enabled = params.recover
        self._extractor, self._templates, self._distractors = extractor, templates, distractors
        self._turn = store.allocate("sweep_turn", (1,), 0, MAX_COUNT, np.uint64)

    def propose(
        self, view: View, match: Match, prediction: Prediction, target: TargetState
    ) -> Pose | None:
        """A place that deserves a close look, if `match` is in doubt.

        It searches around the target's path and, once the target is lost, one tile of the frame.
        """
        if not self._enabled or (match.confidence > DOUBT and not target.misses):
            return None
        turn, lost = self._turn.item(), target.status is Status.LOST
        if not target.misses and match.confidence > SERIOUS_DOUBT and target.hits % DOUBT_EVERY:
            return None
        likely = Pose(*prediction.pose[:2], *prediction.steady_size, prediction.pose.angle)
        if lost and turn % LIKELY_EVERY:
            candidates = self._sweep(view, likely, target.frame, turn - turn // LIKELY_EVERY)
        else:
            candidates = self._search(view, likely, math.inf, math.inf)
        merit, place = -math.inf, None
        for each in candidates:
            known = max(self._distractors.nearest(each.descriptor)[1] - FAMILIAR, 0.0)
            if each.merit - known > merit and each.pose.overlap(match.fit.pose) < SAME_PLACE:
                merit, place = each.merit - known, each.pose
        return place if merit > LEAST_MERIT else None

    def advance(self, refused: list[Match], target: TargetState) -> None:
        """End a turn. They are counted, not frames, so that skipping frames skips no tile."""
        for match in refused:
            threat = STRANGER_THREAT + match.similarity.recent
            if match.stranger and self._distractors.has_room_for(threat):
                self._distractors.learn(
                    match.appearance.descriptor, match.fit.pose, target.frame, threat
                )
        self._turn[0] = (self._turn.item() + 1) % MAX_COUNT

    def start(self, view: View, pose: Pose, frame: Size) -> None:
        """Note the look-alikes in the first frame's tiles nearest to the target."""
        rows, columns = _tiling(pose, frame)
        row, column = int(pose.y / frame.height * rows), int(pose.x / frame.width * columns)
        near = sorted(
            (abs(y - row) + abs(x - column), y * columns + x)
            for y in range(max(row - 1, 0), min(row + 2, rows))
            for x in range(max(column - 2, 0), min(column + 3, columns))
        )
        for _, index in near[: FIRST_TILES * self._enabled]:
            self._note(view, self._search_tile(view, pose, frame, index), pose, frame)

    def learn(self, view: View, target: TargetState) -> None:
        if self._enabled and target.hits % SURVEY_EVERY == 0:
            self._note(
                view, self._search(view, target.pose, math.inf, math.inf), target.pose, target.frame
            )

    def _note(self, view: View, candidates: list[Candidate], target: Pose, frame: Size) -> None:
        """They are described at full resolution, as the matches that they will be compared with."""
        for merit, pose, _ in candidates:
            if pose.overlap(target) < APART and self._distractors.has_room_for(merit):
                feature_map = self._extractor.extract(self._extractor.sample(view, pose, GLANCE))
                self._distractors.learn(
                    self._templates.compare(feature_map, pose)[0].descriptor, pose, frame, merit
                )

    def _search(self, view: View, pose: Pose, across: float, down: float) -> list[Candidate]:
        """Boxes like `pose` whose centres lie in the view, and within some pixels of its own."""
        left, top, width, height = view.window
        x, columns = _span(pose.x, min(across, TILE / 2 * pose.width), left, width, pose.width)
        y, rows = _span(pose.y, min(down, TILE / 2 * pose.height), top, height, pose.height)
        doubled = Pose(x, y, 2 * pose.width, 2 * pose.height, pose.angle)
        feature_map = self._extractor.extract(
            self._extractor.sample(view, doubled, (rows, columns))
        )
        places, descriptors = _best_places(self._templates.descriptors, feature_map, pose)
        return [
            Candidate(merit, Pose(x, y, *pose[2:]), descriptor)
            for (merit, x, y), descriptor in zip(places.tolist(), descriptors, strict=True)
        ]

    def _sweep(self, view: View, pose: Pose, frame: Size, turn: int) -> list[Candidate]:
        """Turns go through every tile at each size."""
        sizes = [pose.enlarged(scale, scale) for scale in SCALES]
        ends = list(accumulate(math.prod(_tiling(size, frame)) for size in sizes))
        index = turn % ends[-1]
        size = bisect(ends, index)
        return self._search_tile(view, sizes[size], frame, ends[size] - 1 - index)

    def _search_tile(self, view: View, size: Pose, frame: Size, index: int) -> list[Candidate]:
        rows, columns = _tiling(size, frame)
        (row, column), across, down = (
            divmod(index, columns),
            frame.width / columns,
            frame.height / rows,
        )
        centre = Pose((column + 0.5) * across, (row + 0.5) * down, size.width, size.height, 0.0)
        return self._search(view, centre, across / 2, down / 2)


def _tiling(size: Pose, frame: Size) -> tuple[int, int]:
    return math.ceil(frame.height / TILE / size.height), math.ceil(frame.width / TILE / size.width)


def _span(centre: float, reach: float, start: int, length: int, size: float) -> tuple[float, int]:
    """The middle of the stretch to search along one axis, and its cells at half resolution."""
    low = min(max(centre - reach, start), start + length)
    high = max(min(centre + reach, start + length), low)
    return (low + high) / 2, GRID // 2 + max(math.ceil((high - low) / size * CELLS / 2), 2)


@entry
def _best_places(templates: Floats2, feature_map: FeatureMap, box: Pose) -> tuple[Floats2, Floats2]:
    """The merit, x and y of the best places, and their descriptors. A node stands for a cell."""
    wanted, (rows, columns, _) = blend(templates), feature_map.channels.shape
    scores = correlate(feature_map.channels.reshape(-1), rows, columns, as_filter(wanted))
    contrasts = np.empty(scores.shape, np.float32)
    contrast_grid(feature_map.foreground, CELLS, 1, contrasts)
    for y in range(scores.shape[0]):
        for x in range(scores.shape[1]):
            scores[y, x] += FOREGROUND * contrasts[y, x]
    places, descriptors = (
        np.empty((PEAKS, 3), np.float32),
        np.empty((PEAKS, len(wanted)), np.float32),
    )
    for peak in range(PEAKS):
        y, x = pop_peak(scores, CELLS // 2)
        at = moved(
            feature_map.cues.region, (x + GRID / 2) / columns - 0.5, (y + GRID / 2) / rows - 0.5
        )
        descriptor = descriptor_at(feature_map, Pose(at.x, at.y, box.width, box.height, box.angle))
        places[peak, 0] = dot(descriptor, wanted) + COLOUR_MERIT * contrasts[y, x]
        places[peak, 1], places[peak, 2] = at.x, at.y
        for i in range(len(descriptor)):
            descriptors[peak, i] = descriptor[i]
    return places, descriptors
