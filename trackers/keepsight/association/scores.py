"""How sure a detection is, judged only by the order of the same detector's scores."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

TRUE_KEPT, FALSE_KEPT = 256, 16
PRIOR = 0.18  # the share of false alarms that are taken to reach any score, until some are seen
PRIOR_WEIGHT = 10  # as so many false alarms


@dataclass(slots=True)
class ScoreHistory:
    """The latest scores of targets' detections, and of those that were never confirmed."""

    true: Annotated[list[float], Field(max_length=TRUE_KEPT)] = field(default_factory=list)
    false: Annotated[list[float], Field(max_length=FALSE_KEPT)] = field(default_factory=list)

    def note_true(self, scores: Iterable[float]) -> None:
        self.true = [*self.true, *scores][-TRUE_KEPT:]

    def note_false(self, score: float) -> None:
        self.false = [*self.false, score][-FALSE_KEPT:]

    def beliefs(self, scores: Iterable[float]) -> list[float]:
        """From 0 to 1: the share of true scores under each, against that of false ones over it.

        Equal scores, or none, are believed until the detector has raised a false alarm.
        """
        true, false, beliefs = sorted(self.true), sorted(self.false), []
        for score in scores:
            under = (bisect_left(true, score) + bisect_right(true, score) + 1) / 2 / (len(true) + 1)
            reaching = len(false) - bisect_left(false, score)
            over = (reaching + PRIOR * PRIOR_WEIGHT) / (len(false) + PRIOR_WEIGHT)
            beliefs.append(under / (under + over))
        return beliefs
