"""Follows a target with a method's matches: holds it when it is hidden, and finds it again."""

import math
from abc import abstractmethod

from keepsight.geometry import Window
from keepsight.judge import Judge, Match, confidence_in, trust_in
from keepsight.model import Model, spread_after
from keepsight.native.arrays import Pixels
from keepsight.params import Params
from keepsight.result import Status
from keepsight.sweep import tiles
from keepsight.track import Track
from keepsight.vision import colour, memory
from keepsight.vision.memory import BACKDROP, Cues, Memory
from keepsight.vision.movement import UNKNOWN
from keepsight.vision.pose import Pose
from keepsight.vision.sight import CELLS, DESCRIPTION, GRID, Sight

_DOUBT = 0.62  # a trusted likeness under which the window is searched for a better match
_BEYOND_DOUBT = 0.56  # the trusted likeness that the better match must have
_CLEARLY_BETTER = 0.18  # and its lead
_ASPECT_RETURN = 0.02
_ANGLE_RETURN = 0.01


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
        self._judge = Judge(self, params.hold_below)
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
        self._first_aspect[0] = math.log(pose.width / pose.height)
        memory.remember(self.memory, self._glance(pixels, pose), pose, 1.0, True)
        sight = self._glance(pixels, pose)  # again, now that the target's colours are known
        self.learn(sight, pose, 1.0, True)
        self._judge.start(self.locate(sight, 0.5, 1.0)[1])

    def region(self, track: Track, elapsed: int) -> Pose:
        if self._sweeps(track):
            width, height = track.frame
            return Pose(width / 2, height / 2, width, height, 0.0)
        rows, columns = self._cells(track.pose, track.misses + elapsed)
        return track.expected(elapsed).enlarged(columns / CELLS, rows / CELLS)

    def follow(self, pixels: Pixels, window: Window, track: Track, elapsed: int) -> None:
        last = track.pose.shifted(-window.x, -window.y)
        expected = track.expected(elapsed).shifted(-window.x, -window.y)
        unseen, sweeping = track.misses + elapsed, self._sweeps(track)
        cells = self._cells(last, 1 if sweeping else unseen)
        sight, still = memory.look(self.memory, self._cues, pixels, expected, cells, last, True)
        if still and not track.misses:
            track.accept(track.pose, elapsed)
            return

        nearby = self._match(sight, nearness=1 / (0.7 + 0.3 * unseen))
        match = self._better_than(nearby, track)
        if match is None and self._judge.accepts_nearby(nearby, track.misses):
            match = nearby
        if match is None and sweeping:
            match = self._sweep(pixels, track)
        if match is None:
            track.hold(elapsed)
            track.confidence = confidence_in(nearby.likeness) / 4
            return

        found = self._steadied(match.pose).shifted(window.x, window.y)
        track.accept(found, elapsed, jumped=match.jumped)
        track.confidence = confidence_in(match.likeness)
        pose, trust = track.pose.shifted(-window.x, -window.y), trust_in(match.likeness)
        self._judge.learn(match, track.hits)
        self.learn(match.sight, pose, trust, False)
        memory.remember(self.memory, match.sight, pose, trust, False)

    def _sweeps(self, track: Track) -> bool:
        return track.status is Status.LOST and self._params.recover

    def _cells(self, pose: Pose, unseen: int) -> tuple[int, int]:
        """Rows and columns of a window whose margin is about as many pixels each way."""
        reach = self._params.search_reach * CELLS * spread_after(unseen)
        tallness = min(max(math.sqrt(pose.height / pose.width), 0.5), 2.0)
        down, across = reach * max(1 / tallness, 0.65), reach * max(tallness, 0.65)
        return GRID + 2 * int(down), GRID + 2 * int(across)

    def _glance(self, pixels: Pixels, pose: Pose, cells: tuple[int, int] | None = None) -> Sight:
        cells = cells or self._cells(pose, 1)
        return memory.look(self.memory, self._cues, pixels, pose, cells, pose, False)[0]

    def _match(self, sight: Sight, nearness: float) -> Match:
        pose, score = self.locate(sight, self._judge.usual_score, nearness)
        return Match(sight, pose, score, memory.compare(self.memory, sight, pose))

    def _better_than(self, match: Match, track: Track) -> Match | None:
        """A place in the same window that is plainly more like the target, on every other frame.

        A method can learn an occluder that comes slowly, and stay on it. The trusted likeness
        does not, and knows the target when it comes out.
        """
        trusted = match.likeness.trusted
        if not self._params.recover or trusted >= _DOUBT or (track.hits + track.misses) % 2:
            return None
        pose, likeness = memory.search(self.memory, match.sight, 0.0)
        if likeness < max(_BEYOND_DOUBT, trusted + _CLEARLY_BETTER):
            return None
        found = memory.compare(self.memory, match.sight, pose)
        return match._replace(pose=pose, likeness=found, jumped=True)

    def _sweep(self, pixels: Pixels, track: Track) -> Match | None:
        """Search this frame's share of the whole picture, and check its best place closely."""
        found = (
            memory.search(self.memory, self._glance(pixels, *tile), 0.5) for tile in tiles(track)
        )
        pose, likeness = max(found, key=lambda place: place[1])
        if not self._judge.is_promising(likeness):
            return None
        match = self._match(self._glance(pixels, pose), nearness=1.0)
        return match._replace(jumped=True) if self._judge.accepts_elsewhere(match) else None

    def _steadied(self, pose: Pose) -> Pose:
        """Aspect and angle are the least certain, so they ease back to those of the first box."""
        x, y, width, height, angle = pose
        excess = math.log(width / height) - self._first_aspect.item()
        wider = math.exp(-_ASPECT_RETURN * excess / 2)
        return Pose(x, y, width * wider, height / wider, angle * (1 - _ANGLE_RETURN))
