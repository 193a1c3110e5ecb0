"""A target's claim to a place in this frame, which is settled once the others' are known."""

from abc import ABC, abstractmethod
from itertools import takewhile
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from keepsight.pose import Pose
from keepsight.tracker import Tracker
from keepsight.windows.view import Source

if TYPE_CHECKING:
    from keepsight.longterm.tracker import LongTermTracker


UNCHANGED = 2.0  # the strength of a target whose pixels are as they were: nothing can hide it


class Option(NamedTuple):
    pose: Pose
    strength: float
    """How like its usual self the target looks there: about 1 when it is in plain sight."""


class Claim(ABC):
    pose: Pose
    """Of the best match, which the target may not be sure enough of to take."""

    @abstractmethod
    def options(self) -> list[Option]:
        """The places that the target would take, the best first."""

    @abstractmethod
    def grant(self, option: int, *, covered: bool) -> None:
        """Take a place. A target that is partly `covered` by another learns nothing there."""

    def proceed(self) -> None:
        """Do as it would alone: take its best match if it is sure of it, or else hold itself."""
        self.grant(0, covered=False)

    @abstractmethod
    def refuse(self) -> None:
        """Hold the target where it was, as its options are others'."""


def claim_of(tracker: Tracker, source: Source, elapsed: int) -> Claim:
    if model := tracker.long_term:
        return _Proposed(tracker, model, source, elapsed)
    return _Rehearsed(tracker, source, elapsed)


class _Proposed(Claim):
    def __init__(
        self, tracker: Tracker, model: "LongTermTracker", source: Source, elapsed: int
    ) -> None:
        self._tracker, self._model, self._source, self._elapsed = tracker, model, source, elapsed
        self._proposal = proposal = model.propose(source, tracker.state, elapsed)
        self.pose = tracker.state.pose if proposal is None else model.offer(proposal, 0)[0]

    def options(self) -> list[Option]:
        if self._proposal is None:
            return [Option(self.pose, UNCHANGED)]
        offers = (self._model.offer(self._proposal, index) for index in range(2))
        return [Option(pose, strength) for pose, strength, _ in takewhile(itemgetter(2), offers)]

    def grant(self, option: int, *, covered: bool) -> None:
        self._tracker.state = self._model.commit(
            self._proposal, option, self._source, self._tracker.state, self._elapsed, covered
        )

    def refuse(self) -> None:
        tracker = self._tracker
        tracker.state = self._model.give_way(self._proposal, tracker.state, self._elapsed)


class _Rehearsed(Claim):
    """A paper's method learns as it searches, so it takes its step, which may then be undone."""

    def __init__(self, tracker: Tracker, source: Source, elapsed: int) -> None:
        self._tracker, self._before, self._elapsed = tracker, tracker.state, elapsed
        self._learned = [(each.values, each.values.copy()) for each in tracker.model.store.values()]
        tracker.state = tracker.model.update(source, tracker.state, elapsed)
        self.pose = tracker.state.pose

    def options(self) -> list[Option]:
        return [Option(self.pose, self._tracker.state.confidence)]

    def grant(self, option: int, *, covered: bool) -> None:
        if covered:
            self._unlearn()

    def refuse(self) -> None:
        self._unlearn()
        self._tracker.state = self._before.held(self._elapsed, left=False)

    def _unlearn(self) -> None:
        for values, before in self._learned:
            values[...] = before
