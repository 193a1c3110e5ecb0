"""The stage that looks further afield, at half the resolution and a bounded cost a frame."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.features.correlation import correlate, pop_peak
from keepsight.features.cues import CELLS
from keepsight.features.extraction import FeatureExtractor
from keepsight.features.feature_map import GRID, FeatureMap, contrast_grid
from keepsight.features.grids import moved
from keepsight.geometry import Size, Window
from keepsight.longterm.distractors import Distractors
from keepsight.longterm.prediction import Prediction
from keepsight.longterm.sweep import Tile, tile_around, tile_at, tile_of_turn, tiling
from keepsight.longterm.templates import Templates, as_filter, blend, descriptor_at
from keepsight.longterm.verification import Match
from keepsight.model import Store
from keepsight.native.arrays import Counts1, Floats2
from keepsight.native.jit import kernel, lean, subroutine
from keepsight.native.structs import Struct
from keepsight.native.vectors import copy, dot
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.target import MAX_COUNT, TargetState
from keepsight.windows.view import RIM, Views

DOUBT = 0.75  # a confidence under which the window is searched for a better match
DOUBT_EVERY = 4  # once in so many frames
SERIOUS_DOUBT = 0.6  # a confidence under which it is on every frame
LEAST_MERIT = 0.3  # of a candidate that gets a close look
CLOSE_LOOK = 20, 20  # cells of that look
GLANCE = 14, 14  # and of one at a distractor
FAMILIAR = 0.6  # similarity to a distractor, beyond which it counts against a candidate's merit
SAME_PLACE, APART = 0.4, 0.05  # IoUs at which two boxes are on one object, and on two
STRANGER_THREAT = 0.3  # added to the merit of what is seen just after the target has left
FIRST_TILES = 4  # of the first frame, in which distractors are noted
SURVEY_EVERY = 32  # frames after which they are noted in the window again
LATE_TURNS = 16  # by which the pixels of a tile may come after it was asked for
PEAKS = 4  # of a tile's response that are compared exactly
FOREGROUND = 2.0  # how much colour counts beside the template in that response
COLOUR_MERIT = 0.5  # and in a candidate's merit


class Candidates(NamedTuple):
    places: Floats2
    """The merit, x and y of each."""
    descriptors: Floats2
    box: Pose

    @lean
    def get(self, index: int) -> tuple[float, Pose]:
        """Its merit and pose."""
        (merit, x, y), (_, _, width, height, angle) = self.places[index], self.box
        return np.float64(merit), Pose(np.float64(x), np.float64(y), width, height, angle)


class Redetector(Struct):
    _enabled: bool
    _extractor: FeatureExtractor
    _templates: Templates
    _distractors: Distractors
    _turn: Counts1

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

    @kernel
    def propose(
        self, views: Views, match: Match, prediction: Prediction, target: TargetState
    ) -> Pose | None:
        """A place that deserves a close look, if `match` is in doubt.

        It searches around the target's path and, once the target is lost, one tile of the frame.
        """
        if not self._enabled or (match.confidence > DOUBT and not target.misses):
            return None
        if not target.misses and match.confidence > SERIOUS_DOUBT and target.hits % DOUBT_EVERY:
            return None
        tile = tile_around(prediction.likely())
        if target.lost:
            tile, _ = self.latest_tile(views.wide.window(), prediction, target)
        candidates = self._search(views, tile)
        best, place = -math.inf, tile.box
        for index in range(PEAKS):
            merit, pose = candidates.get(index)
            _, known = self._distractors.nearest(candidates.descriptors[index])
            merit -= max(known - FAMILIAR, 0.0)
            if merit > best and pose.overlap(match.fit.pose) < SAME_PLACE:
                best, place = merit, pose
        return place if best > LEAST_MERIT else None

    @lean
    def sweeps(self, target: TargetState) -> bool:
        return self._enabled and target.lost

    @subroutine
    def latest_tile(
        self, window: Window, prediction: Prediction, target: TargetState
    ) -> tuple[Tile, bool]:
        """The latest turn's that a window holds, and whether there is one.

        That is this turn's for the whole frame, and an earlier one's for a part that was cut early.
        """
        now, likely = int(np.int64(self._turn[0])), prediction.likely()
        for turn in range(now, max(now - LATE_TURNS, -1), -1):
            tile = tile_of_turn(likely, target.frame, turn)
            if window.covers(target.window(tile.area(0.0).enlarged(1 - RIM, 1 - RIM))):
                return tile, True
        return tile_around(likely), False

    @kernel
    def note_refusal(self, match: Match, frame: Size) -> None:
        threat = STRANGER_THREAT + match.similarity.recent
        if match.stranger and self._distractors.has_room_for(threat):
            self._distractors.learn(match.appearance.descriptor, match.fit.pose, frame, threat)

    @kernel
    def end_turn(self) -> None:
        """Turns are counted, not frames, so that skipping frames skips no tile."""
        self._turn[0] = (np.int64(self._turn[0]) + 1) % MAX_COUNT

    @kernel
    def start(self, views: Views, pose: Pose, frame: Size) -> None:
        """Note the look-alikes in the first frame's tiles nearest to the target."""
        (rows, columns), left = tiling(pose, frame), FIRST_TILES * self._enabled
        row, column = int(pose.y / frame.height * rows), int(pose.x / frame.width * columns)
        for steps in range(4):
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for x in range(max(column - 2, 0), min(column + 3, columns)):
                    if left and abs(y - row) + abs(x - column) == steps:
                        candidates = self._search(views, tile_at(pose, frame, y * columns + x))
                        self._note(views, candidates, pose, frame)
                        left -= 1

    @kernel
    def learn(self, views: Views, target: TargetState) -> None:
        if self._enabled and target.hits % SURVEY_EVERY == 0:
            candidates = self._search(views, tile_around(target.pose))
            self._note(views, candidates, target.pose, target.frame)

    @subroutine
    def _note(self, views: Views, candidates: Candidates, target: Pose, frame: Size) -> None:
        """They are described at full resolution, as the matches that they will be compared with."""
        for index in range(PEAKS):
            merit, pose = candidates.get(index)
            if pose.overlap(target) < APART and self._distractors.has_room_for(merit):
                feature_map = self._extractor.extract(self._extractor.sample(views, pose, GLANCE))
                self._distractors.learn(descriptor_at(feature_map, pose), pose, frame, merit)

    @subroutine
    def _search(self, views: Views, tile: Tile) -> Candidates:
        """As much of a tile as lies in the view."""
        (left, top, width, height), pose = views.wide.window(), tile.box
        x, columns = _span(pose.x, tile.across, left, width, pose.width)
        y, rows = _span(pose.y, tile.down, top, height, pose.height)
        doubled = Pose(x, y, 2 * pose.width, 2 * pose.height, pose.angle)
        cues = self._extractor.sample(views, doubled, (rows, columns))
        return _best_places(self._templates.descriptors, self._extractor.extract(cues), pose)


@lean
def _span(centre: float, reach: float, start: int, length: int, size: float) -> tuple[float, int]:
    """The middle of the stretch to search along one axis, and its cells at half resolution."""
    low = min(max(centre - reach, start), start + length)
    high = max(min(centre + reach, start + length), low)
    return (low + high) / 2, GRID // 2 + max(math.ceil((high - low) / size * CELLS / 2), 2)


@kernel
def _best_places(templates: Floats2, feature_map: FeatureMap, box: Pose) -> Candidates:
    """A node stands for a cell."""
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
        copy(descriptors[peak], descriptor)
    return Candidates(places, descriptors, box)
