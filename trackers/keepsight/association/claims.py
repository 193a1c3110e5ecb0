"""A target's claim to a place in this frame, which is settled once the others' are known."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import fields
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from keepsight.pose import Pose
from keepsight.tracker import Tracker
from keepsight.view import View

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


def claim(tracker: Tracker, view: View, elapsed: int) -> Claim:
    if tracker.long_term:
        return _Proposed(tracker, tracker.long_term, view, elapsed)
    return _Rehearsed(tracker, view, elapsed)


class _Proposed(Claim):
    def __init__(
        self, tracker: Tracker, model: "LongTermTracker", view: View, elapsed: int
    ) -> None:
        self._model, self._state = model, tracker.state
        self._proposal = model.propose(view, self._state, elapsed)
        matches = self._proposal.matches
        self.pose = matches[0].fit.pose if matches else self._state.pose

    def options(self) -> list[Option]:
        model, matches = self._model, self._proposal.matches
        if not matches:
            return [Option(self.pose, UNCHANGED)]
        accepted = takewhile(model.verifier.accepts, matches)
        return [Option(match.fit.pose, model.strength(match)) for match in accepted]

    def grant(self, option: int, *, covered: bool) -> None:
        proposal = self._proposal
        if option:
            proposal = proposal._replace(matches=proposal.matches[option:])
        self._model.commit(proposal, self._state, covered=covered)

    def refuse(self) -> None:
        self._model.give_way(self._proposal, self._state)


class _Rehearsed(Claim):
    """A paper's method learns as it searches, so it takes its step, which may then be undone."""

    def __init__(self, tracker: Tracker, view: View, elapsed: int) -> None:
        self._state, self._elapsed = tracker.state, elapsed
        self._learned = [(each.values, each.values.copy()) for each in tracker.model.store.values()]
        self._before = copy(self._state)
        tracker.model.update(view, self._state, elapsed)
        self.pose = self._state.pose

    def options(self) -> list[Option]:
        return [Option(self.pose, self._state.confidence)]

    def grant(self, option: int, *, covered: bool) -> None:
        if covered:
            self._unlearn()

    def refuse(self) -> None:
        self._unlearn()
        for each in fields(self._state):
            setattr(self._state, each.name, getattr(self._before, each.name))
        self._state.hold(self._elapsed, left=False)
        self._state.confidence = 0.0

    def _unlearn(self) -> None:
        for values, before in self._learned:
            values[...] = before
