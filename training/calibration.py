"""Fits the confidence to the trackers' own runs.

The confidence steers the runs, so this goes in rounds: each is run with the last one's weights.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from keepsight import catalog
from keepsight.evaluation import sequences
from keepsight.evaluation.metrics import Floats, overlaps
from keepsight.formats.columns import Boxes
from keepsight.geometry import Size, checked_box
from keepsight.longterm.confidence import INPUTS, HeldEvidence
from keepsight.longterm.evidence import Evidence
from keepsight.longterm.tracker import LongTermTracker, Matches
from keepsight.longterm.verification import held_evidence
from keepsight.native.jit import entry
from keepsight.native.kept import Kept
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.windows.part import Part
from training.fitting import ON_TARGET
from training.footage import Video, in_colour
from training.shots import pose_of
from training.trials import Clip, harder_clips

FRAMES = 400  # of each video
PEOPLE = 5  # targets followed in a video that has many
METHODS = "fssl-ct", "fssl-ct", "sparse-pf"  # one is drawn for each clip
ASTRAY_FRAMES = 20  # of tracking the wrong thing, after which a clip has nothing more to teach
RIDGE = 0.002
AGAINST = {"drift", "distractor", "motion_rise", "distance", "resize", "absence", "error"}
EITHER_WAY = {"margin", "last_margin", "unbroken", "followed", "lost", "confidence"}
"""All other evidence speaks for a match."""

_log = logging.getLogger(__name__)

Weights = dict[str, NDArray[np.float32]]


class Case(NamedTuple):
    video: int
    evidence: Evidence | HeldEvidence
    on_target: bool


class Cases(NamedTuple):
    matches: list[Case]
    held: list[Case]


def first_guess() -> Weights:
    """Rough classifiers for the first round, by the method's score and the network's presence."""
    weights = {name: np.zeros(count + 1, np.float32) for name, count in INPUTS.items()}
    score, presence = map(Evidence._fields.index, ("relative_score", "presence"))
    weights["confidence"][[score, presence, -1]] = 2, 0.7, 1
    return weights


def gather_cases(videos: Sequence[Video], rng: Generator, cases: Cases) -> None:
    """Run the trackers on every video, with the weights that the library now reads."""
    foreign = _frames(videos[-1].sequence, 15)
    for number, (_, sequence, truths) in enumerate(videos):
        frames = _frames(sequence, FRAMES)
        for index in rng.permutation(len(truths))[:PEOPLE]:
            for clip in harder_clips(rng, Clip(frames, truths[index][:FRAMES]), foreign):
                for kind, evidence, on_target in _follow(clip, rng):
                    cases[kind].append(Case(number, evidence, on_target))
        foreign = frames[:15]


def fit_classifiers(cases: Cases) -> Weights:
    """Where no box was ever held, its classifier keeps the first guess."""
    kinds = cases.matches, cases.matches, cases.held
    fitted = {name: _fit(name, each) for name, each in zip(INPUTS, kinds, strict=True) if each}
    return first_guess() | fitted


def _frames(sequence: sequences.Sequence, count: int) -> list[NDArray[np.uint8]]:
    return [in_colour(frame) for frame in itertools.islice(sequence, count)]


def _follow(clip: Clip, rng: Generator) -> Iterator[tuple[int, Evidence | HeldEvidence, bool]]:
    """The evidence for every match that was verified (0), and for every box that was held (1)."""
    name, size = str(rng.choice(METHODS)), Size(*clip.frames[0].shape[1::-1])
    tracker = catalog.METHODS[name].build(catalog.resolve(name, "robust", {}))
    assert isinstance(tracker, LongTermTracker)
    target = TargetState(size, pose_of(*checked_box(clip.truth[0], size)))
    tracker.arrays.rng[0] = rng.integers(2**32)
    tracker.start(clip.frames[0], target.pose)
    astray = 0
    for frame, truth in zip(clip.frames[1:], clip.truth[1:], strict=True):
        whole = Part.whole(frame)
        proposal = tracker.propose((whole, whole), target, 1)
        target = tracker.commit(proposal, 0, (whole, whole), target, 1, False)
        if proposal is None:
            continue
        found, seen, held = _opened(proposal, target)
        for pose, evidence in seen[:found]:
            yield 0, evidence, _is_on(target.box_of(pose), truth)
        on_target = _is_on(target.result().box, truth)
        if target.misses:
            yield 1, held, on_target
        elif (astray := 0 if on_target else astray + 1) > ASTRAY_FRAMES:
            return


@entry
def _opened(
    proposal: Kept[Matches], target: TargetState
) -> tuple[int, tuple[tuple[Pose, Evidence], tuple[Pose, Evidence]], HeldEvidence]:
    (best, other), found = proposal.value
    seen = (best.estimate.pose, best.evidence), (other.estimate.pose, other.evidence)
    return found, seen, held_evidence(best, target)


def _is_on(box: Sequence[float], truth: Boxes) -> bool:
    return min(box[2:]) > 0 and bool(overlaps(box, truth) > ON_TARGET)


def _fit(name: str, cases: list[Case]) -> NDArray[np.float32]:
    """A long video counts for more than a short one, but not in proportion.

    Evidence whose weight comes out against common sense is left out: it would be fitting the
    quirks of these videos, and fail on a kind of loss that they lack.
    """
    videos, rows, labels = map(np.array, zip(*cases, strict=True))
    importance = np.bincount(videos)[videos] ** -0.5
    fields = type(cases[0].evidence)._fields[: INPUTS[name]]
    rows = np.c_[rows[:, : len(fields)], np.ones(len(rows))]
    signs = np.array([0 if f in EITHER_WAY else -1 if f in AGAINST else 1 for f in fields] + [0])
    used, weights = np.ones(len(signs), bool), np.zeros(len(signs))
    while True:
        weights[used] = _regress(rows[:, used], labels, importance / importance.sum())
        wrongness = -signs * weights * rows.std(0)
        if wrongness.max() <= 0:
            _log.info("%s: %d cases, %d weights", name, len(rows), used.sum())
            return weights.astype(np.float32)
        used[wrongness.argmax()], weights[wrongness.argmax()] = False, 0


def _regress(rows: Floats, labels: Floats, importance: Floats) -> Floats:
    """Ridge logistic regression, by Newton's method."""
    ridge, weights = RIDGE * rows.var(0) + 1e-6, np.zeros(rows.shape[1])
    for _ in range(9):
        chances = 0.5 + np.tanh(rows @ weights / 2) / 2
        slope = rows.T @ (importance * (chances - labels)) + ridge * weights
        curvature = (rows.T * (importance * chances * (1 - chances))) @ rows + np.diag(ridge)
        weights -= np.linalg.solve(curvature, slope)
    return weights
