"""The re-detection stage: it searches one tile a frame, at half resolution, for the target."""

import math
from typing import NamedTuple

import numpy as np

from keepsight.features.correlation import correlate, pop_peak
from keepsight.features.extraction import FeatureExtractor
from keepsight.features.feature_map import GRID, FeatureMap, contrast_grid
from keepsight.features.grids import moved
from keepsight.features.search_crop import CELLS
from keepsight.geometry import Size, Window
from keepsight.longterm.distractors import Distractors
from keepsight.longterm.prediction import Prediction
from keepsight.longterm.sweep import Tile, plan_sweep, tile_around, tile_at, tiling
from keepsight.longterm.templates import Templates, as_filter, blend, descriptor_at
from keepsight.longterm.verification import Match
from keepsight.model import StateArrays
from keepsight.native.arrays import Counts1, Floats2
from keepsight.native.jit import kernel, portable, subroutine
from keepsight.native.structs import Struct
from keepsight.native.vectors import copy, dot
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.target import MAX_COUNT, TargetState
from keepsight.windows.lateness import MAX_FRAMES_AHEAD
from keepsight.windows.views import RIM, Views

DOUBT = 0.75  # under this confidence, the window is searched for a better match
DOUBT_EVERY = 4  # frames between those searches
SERIOUS_DOUBT = 0.6  # under this confidence, it is searched on every frame
LEAST_MERIT = 0.3  # a peak needs this much to be matched at full resolution
CLOSE_LOOK = 20, 20  # rows and columns of cells in that match's search window
GLANCE = 14, 14  # the same for a window in which a box is only described
FAMILIAR = 0.6  # any similarity to a distractor above this is taken off a peak's merit
SAME_PLACE, APART = 0.4, 0.05  # IoUs over which boxes are on one object, and under which on two
STRANGER_THREAT = 0.3  # added to the threat of an object that is too far away to be the target
FIRST_TILES = 4  # tiles of the first frame that are searched for distractors
SURVEY_EVERY = 32  # frames between later searches of the window for them
PEAKS = 4  # peaks of a tile's response that are compared with the template exactly
FOREGROUND = 2.0  # how much colour counts beside the template in that response
COLOUR_MERIT = 0.5  # how much it counts in a peak's merit


class Peaks(NamedTuple):
    places: Floats2
    """The merit, x and y of each."""
    descriptors: Floats2
    box: Pose

    @kernel
    def get(self, index: int) -> tuple[float, Pose]:
        """One peak's merit and pose."""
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
        arrays: StateArrays,
        extractor: FeatureExtractor,
        templates: Templates,
        distractors: Distractors,
    ) -> None:
        self._enabled = params.recover
        self._extractor, self._templates, self._distractors = extractor, templates, distractors
        self._turn = arrays.allocate("sweep_turn", (1,), 0, MAX_COUNT, np.uint64)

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
        peaks = self._search(views, tile)
        best, place = -math.inf, tile.box
        for index in range(PEAKS):
            merit, pose = peaks.get(index)
            _, known = self._distractors.nearest(peaks.descriptors[index])
            merit -= max(known - FAMILIAR, 0.0)
            if merit > best and pose.overlap(match.estimate.pose) < SAME_PLACE:
                best, place = merit, pose
        return place if best > LEAST_MERIT else None

    def sweeps(self, target: TargetState) -> bool:
        """Whether the whole frame is being searched for the target, a tile on each turn."""
        return self._enabled and target.lost

    @subroutine
    def latest_tile(
        self, window: Window, prediction: Prediction, target: TargetState
    ) -> tuple[Tile, bool]:
        """The tile of the most recent turn that fits in a window, and whether any does.

        A whole frame holds this turn's tile. A part that comes late holds an earlier turn's.
        """
        now, likely = int(np.int64(self._turn[0])), prediction.likely()
        sweep = plan_sweep(likely, target.frame)
        for turn in range(now, max(now - MAX_FRAMES_AHEAD, -1), -1):
            tile = sweep.tile_of_turn(turn)
            if window.covers(target.window(tile.area(0.0).enlarged(1 - RIM, 1 - RIM))):
                return tile, True
        return tile_around(likely), False

    @kernel
    def note_refusal(self, match: Match, frame: Size) -> None:
        """Remember a refused match as a distractor, if it cannot have been the target."""
        threat = STRANGER_THREAT + match.similarity.recent
        if match.stranger and self._distractors.has_room_for(threat):
            self._distractors.learn(match.appearance.descriptor, match.estimate.pose, frame, threat)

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
                        peaks = self._search(views, tile_at(pose, frame, y * columns + x))
                        self._note(views, peaks, pose, frame)
                        left -= 1

    @kernel
    def learn(self, views: Views, target: TargetState) -> None:
        if self._enabled and target.hits % SURVEY_EVERY == 0:
            peaks = self._search(views, tile_around(target.pose))
            self._note(views, peaks, target.pose, target.frame)

    @subroutine
    def _note(self, views: Views, peaks: Peaks, target: Pose, frame: Size) -> None:
        """Keep the peaks away from the target as distractors, described at full resolution."""
        for index in range(PEAKS):
            merit, pose = peaks.get(index)
            if pose.overlap(target) < APART and self._distractors.has_room_for(merit):
                feature_map = self._extractor.extract(self._extractor.sample(views, pose, GLANCE))
                self._distractors.learn(descriptor_at(feature_map, pose), pose, frame, merit)

    @subroutine
    def _search(self, views: Views, tile: Tile) -> Peaks:
        """The best places in as much of a tile as lies in the wide view."""
        (left, top, width, height), pose = views.wide.window(), tile.box
        x, columns = _span(pose.x, tile.across, left, width, pose.width)
        y, rows = _span(pose.y, tile.down, top, height, pose.height)
        doubled = Pose(x, y, 2 * pose.width, 2 * pose.height, pose.angle)
        crop = self._extractor.sample(views, doubled, (rows, columns))
        return _best_places(self._templates.descriptors, self._extractor.extract(crop), pose)


portable(Redetector.sweeps)


@kernel
def _span(centre: float, reach: float, start: int, length: int, size: float) -> tuple[float, int]:
    """The middle of the stretch to search along one axis, and its cells at half resolution."""
    low = min(max(centre - reach, start), start + length)
    high = max(min(centre + reach, start + length), low)
    return (low + high) / 2, GRID // 2 + max(math.ceil((high - low) / size * CELLS / 2), 2)


@kernel
def _best_places(templates: Floats2, feature_map: FeatureMap, box: Pose) -> Peaks:
    """The map is at half resolution, so each of its nodes is read as one cell of a descriptor."""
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
            feature_map.crop.region, (x + GRID / 2) / columns - 0.5, (y + GRID / 2) / rows - 0.5
        )
        descriptor = descriptor_at(feature_map, Pose(at.x, at.y, box.width, box.height, box.angle))
        places[peak, 0] = dot(descriptor, wanted) + COLOUR_MERIT * contrasts[y, x]
        places[peak, 1], places[peak, 2] = at.x, at.y
        copy(descriptors[peak], descriptor)
    return Peaks(places, descriptors, box)
