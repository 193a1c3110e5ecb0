"""Decides whether a method's match is the target, holds it when not, and finds it again."""

import math
from abc import abstractmethod
from typing import NamedTuple

from keepsight.geometry import Window
from keepsight.model import Model, spread_after
from keepsight.native.arrays import Pixels
from keepsight.params import Params
from keepsight.result import Status
from keepsight.sweep import tiles
from keepsight.track import MAX_COUNT, Track
from keepsight.vision import colour, memory
from keepsight.vision.memory import BACKDROP, Cues, Likeness, Memory
from keepsight.vision.movement import UNKNOWN
from keepsight.vision.pose import Pose
from keepsight.vision.sight import CELLS, DESCRIPTION, GRID, Sight

_LOST_AFTER = 8.0  # frames
_REGAIN = 0.27  # how much higher the bar is for ending a hold than for starting one
_USUAL_RATE = 0.03
_LEAST_USUAL = 0.05
_DOUBT = 0.62  # a trusted likeness under which the window is searched for a better match
_VERIFIED = 0.55  # the likeness that a match away from the last place must have
_JUMP_MARGIN = 0.18
_SWEEP_LIKENESS = 0.4
_SWEEP_SHARE = 0.6
_SWEEP_BAR = 0.7
_NO_TRUST = 0.45
_FULL_TRUST = 0.7
_ASPECT_RETURN = 0.02
_ANGLE_RETURN = 0.01
_SUDDEN = 0.45
_FAMILIAR = 0.95
_STRANGE = 0.6
_STRANGE_BAR = 0.8


class Match(NamedTuple):
    sight: Sight
    pose: Pose
    score: float
    likeness: Likeness
    jumped: bool = False


class WatchedModel(Model):
    """A method that works on channels. Subclasses locate and learn; the rest is done here."""

    def __init__(self, params: Params) -> None:
        super().__init__()
        self._params, self._cues = params, params.as_settings(Cues)
        self.memory = Memory(
            self.allocate("colours", (2, colour.BINS), 0, 2),
            self.allocate("likenesses", (3, DESCRIPTION), -2, 2),
            self.allocate("backdrop", (BACKDROP, BACKDROP), 2 * UNKNOWN, 2),
        )
        self._usual = self.allocate("usual_score_and_likeness", (2,), 0.01, 1e6, "f8")
        self._last_strength = self.allocate("last_strength", (1,), 0, 1, "f8")
        self._first_aspect = self.allocate("first_log_aspect", (1,), -25, 25, "f8")

    @abstractmethod
    def locate(self, sight: Sight, usual: float, nearness: float) -> tuple[Pose, float]:
        """The best match and its score, where the target scores about `usual`.

        `nearness`, from 0 to 1, is how much to favour the middle of the window.
        """

    @abstractmethod
    def learn(self, sight: Sight, pose: Pose, trust: float, first: bool) -> None:
        """`trust`, from 0 to 1, is how sure it is that `pose` holds the target."""

    def start(self, pixels: Pixels, pose: Pose) -> None:
        self._usual[:] = 0.5
        self._first_aspect[0] = math.log(pose.width / pose.height)
        memory.remember(self.memory, self._glance(pixels, pose), pose, 1.0, True)
        self.learn(self._glance(pixels, pose), pose, 1.0, True)  # now with the target's colours

    def region(self, track: Track, elapsed: int) -> Pose:
        if track.status is Status.LOST and self._params.recover:
            width, height = track.frame
            return Pose(width / 2, height / 2, width, height, 0.0)
        rows, columns = self._cells(track.pose, track.misses + elapsed)
        return track.expected(elapsed).enlarged(columns / CELLS, rows / CELLS)

    def follow(self, pixels: Pixels, window: Window, track: Track, elapsed: int) -> None:
        last = track.pose.shifted(-window.x, -window.y)
        expected = track.expected(elapsed).shifted(-window.x, -window.y)
        unseen = track.misses + elapsed
        sweeping = track.status is Status.LOST and self._params.recover
        rows, columns = self._cells(last, 1 if sweeping else unseen)
        sight, still = memory.look(
            self.memory, self._cues, pixels, expected, rows, columns, last, True
        )
        if still and not track.misses:
            track.accept(track.pose, elapsed)
            return
        nearby = self._match(sight, nearness=1 / (0.7 + 0.3 * unseen))
        if not track.hits and not track.misses:
            self._usual[:] = max(0.8 * nearby.score, 0.1), max(0.8 * nearby.likeness.recent, 0.1)
        match = self._verified(nearby, track)
        if match is None and sweeping:
            match = self._sweep(pixels, track)
        if match is None:
            track.misses = min(unseen, MAX_COUNT)
            track.status = Status.LOST if unseen >= _LOST_AFTER else Status.OCCLUDED
            track.confidence = self._confidence(nearby) / 4
            return
        track.confidence = self._confidence(match)
        track.accept(
            self._steadied(match.pose).shifted(window.x, window.y), elapsed, jumped=match.jumped
        )
        self._learn_from(match, track.pose.shifted(-window.x, -window.y), track.hits)

    def _cells(self, pose: Pose, unseen: int) -> tuple[int, int]:
        """Rows and columns of a window whose margin is about as many pixels each way."""
        reach, tallness = self._params.search_reach * CELLS, math.sqrt(pose.height / pose.width)
        spread, tallness = spread_after(unseen), min(max(tallness, 0.5), 2.0)
        return (
            GRID + 2 * int(spread * reach * max(1 / tallness, 0.65)),
            GRID + 2 * int(spread * reach * max(tallness, 0.65)),
        )

    def _glance(self, pixels: Pixels, pose: Pose, cells: tuple[int, int] | None = None) -> Sight:
        rows, columns = cells or self._cells(pose, 1)
        return memory.look(self.memory, self._cues, pixels, pose, rows, columns, pose, False)[0]

    def _match(self, sight: Sight, nearness: float) -> Match:
        pose, score = self.locate(sight, self._usual.item(0), nearness)
        return Match(sight, pose, score, memory.compare(self.memory, sight, pose))

    def _strength(self, match: Match) -> float:
        """1 for a match as good as usual, by both the method's score and the recent likeness."""
        score, likeness = self._usual.tolist()
        return math.sqrt(max(match.score, 0.0) / score * max(match.likeness.recent, 0.0) / likeness)

    def _verified(self, match: Match, track: Track) -> Match | None:
        """The match, or one in the same window that is plainly more like the target, or neither.

        A method can learn an occluder that comes slowly, and stay on it. The trusted likeness
        does not, and knows the target when it comes out.
        """
        if self._params.recover and match.likeness.trusted < _DOUBT:
            pose, likeness = memory.search(self.memory, match.sight, 0.0)
            if likeness > max(_VERIFIED, match.likeness.trusted + _JUMP_MARGIN):
                found = memory.compare(self.memory, match.sight, pose)
                return Match(match.sight, pose, match.score, found, jumped=True)
        bar = max(
            self._params.hold_below + _REGAIN * min(track.misses / 4, 1),
            _SUDDEN * self._last_strength.item(),
        )
        return match if not self._params.hold_below or self._passes(match, bar) else None

    def _passes(self, match: Match, bar: float) -> bool:
        """Among strange colours, as after a cut, only a strong match is believed."""
        strangeness = _ramp(match.likeness.scene, _FAMILIAR, _STRANGE)
        return self._strength(match) >= bar + strangeness * max(_STRANGE_BAR - bar, 0.0)

    def _sweep(self, pixels: Pixels, track: Track) -> Match | None:
        """Search this frame's share of the whole picture, and check its best place closely."""
        found = (
            memory.search(self.memory, self._glance(pixels, centre, cells), 0.5)
            for centre, cells in tiles(track)
        )
        pose, likeness = max(found, key=lambda place: place[1])
        if likeness < max(_SWEEP_LIKENESS, _SWEEP_SHARE * self._usual.item(1)):
            return None
        match = self._match(self._glance(pixels, pose), nearness=1.0)
        return match._replace(jumped=True) if self._passes(match, _SWEEP_BAR) else None

    def _confidence(self, match: Match) -> float:
        likeness = match.likeness
        return min(max((likeness.first + likeness.trusted) / 2, 0.0), 1.0)

    def _steadied(self, pose: Pose) -> Pose:
        """Aspect and angle are the least certain, so they ease back to those of the first box."""
        excess = math.log(pose.width / pose.height) - self._first_aspect.item()
        wider = math.exp(-_ASPECT_RETURN * excess / 2)
        return Pose(
            pose.x,
            pose.y,
            pose.width * wider,
            pose.height / wider,
            pose.angle * (1 - _ANGLE_RETURN),
        )

    def _learn_from(self, match: Match, pose: Pose, hits: int) -> None:
        self._last_strength[0] = min(self._strength(match), 1.0)
        rate = max(_USUAL_RATE, 1 / (hits + 1))
        for i, seen in enumerate((match.score, match.likeness.recent)):
            self._usual[i] = max(self._usual.item(i) * (1 - rate) + seen * rate, _LEAST_USUAL)
        trust = _ramp(match.likeness.trusted, _NO_TRUST, _FULL_TRUST)
        self.learn(match.sight, pose, trust, False)
        memory.remember(self.memory, match.sight, pose, trust, False)


def _ramp(value: float, none: float, full: float) -> float:
    return min(max((value - none) / (full - none), 0.0), 1.0)
