"""Chooses what the network is asked: which shots, and how wrong the tracker is about them.

A tracker learns from its own boxes, so its recent reference, its colours and its aim all share one
error. Were they independent here, the network would learn to confirm a drift. So they share it,
and most episodes go on from the error that the network itself made in an earlier one.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from numpy.random import Generator

from keepsight.pose import Pose
from training.footage import Footage
from training.scenes import generate_track
from training.shots import Shot, Track

QUERIES = 4
FILMED_SHARE = 0.4  # of new episodes; the rest are generated
POOL = 600  # generated tracks in use at a time
CONTINUED_SHARE = 0.6  # of episodes that go on from an earlier one
OVERSHOOT = 1.3  # of its error, as an episode stands for many frames
REDRAWN_SHARE = 0.2  # of episodes whose box is on a part of the object, or loose around it
DRIFTED_SHARE = 0.1  # of episodes whose recent reference is not on the target at all
NEIGHBOUR_SHARE = 0.2  # of generated queries that are close in time to the recent reference
STALE_SHARE = 0.35  # of queries whose box still has the recent reference's shape
FOREIGN_SHARE = 0.04  # of queries that show another track's target
VACANT_SHARE = 0.1  # that show the scene without the target
ASTRAY_SHARE = 0.13  # that are aimed beside it
BELIEF_ERRORS = 0.02, 0.06, 0.15, 0.28  # σ of the shared error in log size; half that in place
SIZE_ERRORS, PLACE_ERRORS = (0.03, 0.05, 0.08, 0.15, 0.35), (0.03, 0.08, 0.2)  # σ of a query's own

Item = TypeVar("Item")


class Change(NamedTuple):
    """From one box to another: a shift in boxes, and the logs of the two stretches."""

    across: float = 0.0
    down: float = 0.0
    wider: float = 0.0
    taller: float = 0.0

    def of(self, pose: Pose) -> Pose:
        shifted = pose.shifted(self.across * pose.width, self.down * pose.height)
        return shifted.enlarged(math.exp(self.wider), math.exp(self.taller))


class Episode(NamedTuple):
    track: Track
    filmed: bool
    first: int
    recent: int
    drawn: Change
    """From the annotated box to the one that this episode's user would have drawn."""
    error: Change
    """From that to the tracker's."""
    grey: bool

    def truth(self, shot: Shot) -> Pose:
        return self.drawn.of(shot.pose)


class Query(NamedTuple):
    shot: Shot
    aim: Pose
    truth: Pose
    visible: float
    index: int | None  # type: ignore[assignment]
    """Of the shot in the track, if an episode could go on from here."""


class Director:
    def __init__(self, footage: Footage, rng: Generator) -> None:
        self._footage, self._rng = footage, rng
        self._pool = deque((generate_track(rng, footage) for _ in range(POOL // 10)), POOL)
        self._unfinished: deque[Episode] = deque(maxlen=200)

    def renew_pool(self) -> None:
        self._pool.append(generate_track(self._rng, self._footage))

    def carry_on(self, episode: Episode, index: int, error: Change) -> None:
        """Note the `error` that the network made in a shot."""
        error = Change(*(OVERSHOOT * each for each in error))
        if (
            max(abs(error.across), abs(error.down), abs(error.wider) / 2, abs(error.taller) / 2)
            < 0.45
        ):
            self._unfinished.append(episode._replace(recent=index, error=error))

    def direct(self) -> tuple[Episode, Pose, list[Query]]:
        """An episode, the box of its recent reference, and its queries."""
        rng = self._rng
        continued = len(self._unfinished) > 100 and rng.random() < CONTINUED_SHARE
        episode = self._unfinished.popleft() if continued else self._new_episode()
        shot = episode.track[episode.recent]
        queries = [self._query(episode) for _ in range(QUERIES)]
        if rng.random() > DRIFTED_SHARE:
            return episode, episode.error.of(episode.truth(shot)), queries
        wrong = self._astray(shot, episode.truth(shot))
        for slot in range(QUERIES // 2):
            step = self._pick((-4, -2, -1, 1, 2, 4))
            index = episode.recent + step if episode.filmed else episode.recent ^ 1
            then = episode.track[_reflected(index, len(episode.track))]
            aim = self.disturbed(wrong, 0.05, 0.05)
            queries[slot] = Query(then, aim, episode.truth(then), then.visible, None)
        return episode, wrong, queries

    def disturbed(self, pose: Pose, size: float, place: float) -> Pose:
        return self._error(size, place).of(pose)

    def _new_episode(self) -> Episode:
        rng = self._rng
        clear: list[int] = []
        while not clear:
            track, filmed = self._track()
            clear = [index for index, shot in enumerate(track) if shot.visible > 0.75]
        drawn = Change()
        if rng.random() < REDRAWN_SHARE:
            size = rng.uniform(1.1, 1.6, 2) if rng.random() < 0.4 else rng.uniform(0.4, 1, 2)
            drawn = Change(
                *(abs(1 - size) / 2 * rng.uniform(-1, 1, 2)).tolist(), *map(math.log, size)
            )
        first, recent, spread = self._pick(clear), self._pick(clear), self._pick(BELIEF_ERRORS)
        error = self._error(spread, spread / 2)
        if rng.random() < 0.15:
            recent, error = first, Change()
        return Episode(track, filmed, first, recent, drawn, error, rng.random() < 0.12)

    def _query(self, episode: Episode) -> Query:
        rng, track, kind = self._rng, episode.track, self._rng.random()
        if episode.filmed:
            step = int(self._pick((-1, 1)) * (1 + rng.exponential(10)))
            index = _reflected(episode.recent + step, len(track))
        else:
            index = (episode.recent + int(rng.integers(1, len(track)))) % len(track)
            index = episode.recent ^ 1 if rng.random() < NEIGHBOUR_SHARE else index
        shot = track[index]
        truth = episode.truth(shot)
        sized = episode.truth(track[episode.recent]) if rng.random() < STALE_SHARE else truth
        query = Query(
            shot, episode.error.of(Pose(*truth[:2], *sized[2:])), truth, shot.visible, index
        )
        if kind < VACANT_SHARE and (vacant := [each.vacant for each in track if each.vacant]):
            query = self._without_target(self._pick(vacant))
        elif kind > 1 - FOREIGN_SHARE:
            query = self._without_target(self._pick(self._track()[0]))
        elif kind > 1 - FOREIGN_SHARE - ASTRAY_SHARE:
            query = query._replace(aim=self._astray(shot, truth), index=None)
        aim = self.disturbed(query.aim, self._pick(SIZE_ERRORS), self._pick(PLACE_ERRORS))
        return query._replace(aim=aim._replace(angle=rng.normal(0, self._pick((0.03, 0.12)))))

    def _without_target(self, shot: Shot) -> Query:
        aim = self._pick(shot.rivals) if shot.rivals and self._rng.random() < 0.4 else shot.pose
        return Query(shot, aim, shot.pose.shifted(1e4, 0), 0.0, None)

    def _astray(self, shot: Shot, truth: Pose) -> Pose:
        """On another object, or on the background beside the target."""
        if shot.rivals and self._rng.random() < 0.65:
            return self._pick(shot.rivals)
        distance, bearing = self._rng.uniform(0.6, 1.4), self._rng.uniform(0, math.tau)
        return Change(distance * math.cos(bearing), distance * math.sin(bearing)).of(truth)

    def _track(self) -> tuple[Track, bool]:
        filmed = self._rng.random() < FILMED_SHARE and bool(self._footage.videos)
        return self._pick(self._pick(self._footage.videos) if filmed else self._pool), filmed

    def _error(self, size: float, place: float) -> Change:
        across, down, scale, wider, taller = self._rng.normal(size=5).tolist()
        stretches = (size * (0.6 * scale + 0.8 * each) for each in (wider, taller))
        return Change(across * place, down * place, *stretches)

    def _pick(self, choices: Sequence[Item]) -> Item:
        return choices[int(self._rng.random() * len(choices))]


def _reflected(index: int, length: int) -> int:
    index %= 2 * length - 2
    return min(index, 2 * length - 2 - index)
