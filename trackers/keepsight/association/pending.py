"""A tracker's update in two steps, so that other tracks' matches are known before it commits."""

from abc import ABC, abstractmethod
from itertools import takewhile
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from keepsight.pose import Pose
from keepsight.tracker import Tracker
from keepsight.windows.part import PartPair

if TYPE_CHECKING:
    from keepsight.longterm.tracker import LongTermTracker

UNCHANGED = 2.0  # the strength of a target whose pixels have not changed, so that it beats any


class Hypothesis(NamedTuple):
    """A place where the target may be."""

    pose: Pose
    strength: float
    """How like its usual self the target looks there: about 1 when it is in plain sight."""


class PendingUpdate(ABC):
    """A search that has been made. It ends with one call of `accept`, `proceed` or `reject`."""

    pose: Pose
    """Of the best match, which may be too weak to be a hypothesis."""

    @abstractmethod
    def hypotheses(self) -> list[Hypothesis]:
        """The matches that the tracker would accept, the best first."""

    @abstractmethod
    def accept(self, index: int, *, covered: bool) -> None:
        """Move to a hypothesis. A target that is partly `covered` by another learns nothing."""

    def proceed(self) -> None:
        """Do as a lone tracker would: take the best match if it is good enough, or hold the box."""
        self.accept(0, covered=False)

    @abstractmethod
    def reject(self) -> None:
        """Hold the box where it was, as other tracks have all of its hypotheses."""


def begin_update(tracker: Tracker, parts: PartPair, elapsed: int) -> PendingUpdate:
    if model := tracker.long_term:
        return _RobustUpdate(tracker, model, parts, elapsed)
    return _PaperUpdate(tracker, parts, elapsed)


class _RobustUpdate(PendingUpdate):
    def __init__(
        self, tracker: Tracker, model: "LongTermTracker", parts: PartPair, elapsed: int
    ) -> None:
        self._tracker, self._model, self._parts, self._elapsed = tracker, model, parts, elapsed
        self._proposal = proposal = model.propose(parts, tracker.state, elapsed)
        self.pose = tracker.state.pose if proposal is None else model.offer(proposal, 0)[0]

    def hypotheses(self) -> list[Hypothesis]:
        if self._proposal is None:
            return [Hypothesis(self.pose, UNCHANGED)]
        offers = (self._model.offer(self._proposal, index) for index in range(2))
        acceptable = takewhile(itemgetter(2), offers)
        return [Hypothesis(pose, strength) for pose, strength, _ in acceptable]

    def accept(self, index: int, *, covered: bool) -> None:
        self._tracker.state = self._model.commit(
            self._proposal, index, self._parts, self._tracker.state, self._elapsed, covered
        )

    def reject(self) -> None:
        tracker = self._tracker
        tracker.state = self._model.give_way(self._proposal, tracker.state, self._elapsed)


class _PaperUpdate(PendingUpdate):
    """A paper's method learns as it searches, so it is updated at once, and undone if need be."""

    def __init__(self, tracker: Tracker, parts: PartPair, elapsed: int) -> None:
        self._tracker, self._before, self._elapsed = tracker, tracker.state, elapsed
        self._saved = [(each.values, each.values.copy()) for each in tracker.model.arrays.values()]
        tracker.state = tracker.model.update(parts, tracker.state, elapsed)
        self.pose = tracker.state.pose

    def hypotheses(self) -> list[Hypothesis]:
        return [Hypothesis(self.pose, self._tracker.state.confidence)]

    def accept(self, index: int, *, covered: bool) -> None:
        if covered:
            self._unlearn()

    def reject(self) -> None:
        self._unlearn()
        self._tracker.state = self._before.held(self._elapsed, left=False)

    def _unlearn(self) -> None:
        for values, before in self._saved:
            values[...] = before
