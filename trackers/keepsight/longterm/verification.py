"""The stage that gives a match its confidence, and decides whether to take it and learn from it."""

from typing import NamedTuple

from keepsight.boxes.estimator import Fit
from keepsight.boxes.network import Verdict
from keepsight.features.extraction import FeatureExtractor
from keepsight.features.feature_map import FeatureMap
from keepsight.longterm.confidence import INPUTS, Classifier, HeldEvidence
from keepsight.longterm.distractors import Distractors
from keepsight.longterm.evidence import LONGEST_ABSENCE, Evidence, Memory, examine, strength
from keepsight.longterm.prediction import Prediction
from keepsight.longterm.templates import Appearance, Similarity, Templates
from keepsight.model import Store
from keepsight.params import Params
from keepsight.result import Status
from keepsight.target import TargetState

LIKELY = 0.5  # the least confidence of `tracking`, and of a match that is learned from
RETURN_BAR = 0.75  # the confidence that a target must have after a long absence
HALFWAY = 8  # frames of absence after which the bar has risen halfway to that
PROBATION = 8  # sure frames that then confirm it
KEEPING = 0.6  # of the rise of the bar that holds during them
SWITCH_LEAD = 0.15  # of confidence, that a match elsewhere needs over the one that continues
STALE_SHARE = 0.5  # of a stale lead's confidence, that a new match needs to take its place
RECOGNISED = 0.65  # similarity from which a match after a break may be a known distractor
UNMOVED_GAIN = 2.0  # on that similarity, for a match just where the distractor stood
JUST_LEFT, RETURN_SPEED = 20, 0.3  # for so many frames it can come only so many boxes a frame
UNMISTAKABLE = 0.9  # a confidence that overrules that, as after a jolt of the camera
RULED_OUT = 0.01  # the confidence of a known distractor, or of a match that is too far
COLLAPSE = 0.37  # of the last strength that was learned from, under which a match has collapsed
CUT, COLLAPSE_AFTER_CUT = 0.6, 0.6  # a less familiar scene may be a cut; and that share there
LEAST_STRENGTH = 0.2  # under which it has collapsed, however slowly
COLLAPSED = 0.3  # the most confidence that such a match has
STEADY = 0.9  # a confidence over which the last frame's verdict may stand for this one's
CLEAR_SHARE = 0.8  # of its box in the frame, under which the target's appearance is not learned
MOST_WHILE_HELD = 0.25  # confidence of a box that is held
USUAL_RATE = 0.03  # how fast the usual values follow those of accepted matches
FIRST_SHARE = 0.6  # of the first frame's own score, which no later frame will reach
LEAST_USUAL = 0.05  # score or similarity, as others are divided by it

_NO_VERDICT = Verdict(0.0, 0.0, 0.0, 0.0)


class Match(NamedTuple):
    feature_map: FeatureMap
    fit: Fit
    score: float
    """By the method's own measure."""
    appearance: Appearance
    similarity: Similarity
    evidence: Evidence
    confidence: float
    absence: float
    """Frames for which the target has been missing, or had been if it is on probation."""
    stranger: bool
    """Whether it is too far from where the target has just left to be the target."""


class Verifier:
    """Some targets always match poorly, so measures also count against what is usual for theirs."""

    def __init__(
        self,
        params: Params,
        store: Store,
        extractor: FeatureExtractor,
        templates: Templates,
        distractors: Distractors,
    ) -> None:
        self._hold_below = params.hold_below
        self._distractors = distractors
        self._usual = store.allocate("usual_score_and_similarity", (2,), LEAST_USUAL, 1e6, "f8")
        self._usual_cues = store.allocate("usual_cues", (3,), -10, 10, "f8")
        self._last_strength = store.allocate("last_strength", (1,), 0, 1, "f8")
        self._probation = store.allocate("probation", (2,), 0, LONGEST_ABSENCE, "f8")
        self._memory = Memory(
            templates.descriptors,
            templates.palettes,
            distractors.descriptors,
            extractor.histograms,
            self._usual,
            self._usual_cues,
            self._last_strength,
            self._probation,
        )
        self._with_verdict, self._without_verdict, self._while_held = map(Classifier, INPUTS)

    @property
    def usual_score(self) -> float:
        return float(self._usual.item(0))

    def start(self, first_score: float) -> None:
        self._usual[:] = max(FIRST_SHARE * first_score, LEAST_USUAL), FIRST_SHARE
        self._last_strength[0] = 1.0

    def verify(
        self,
        feature_map: FeatureMap,
        fit: Fit,
        score: float,
        prediction: Prediction,
        target: TargetState,
    ) -> Match:
        verdict, track = fit.verdict or _NO_VERDICT, target.track()
        appearance, similarity, evidence, (slot, distractor), absence, away = examine(
            self._memory, feature_map, fit.pose, score, verdict, prediction, track
        )
        confidence = (self._with_verdict if fit.verdict else self._without_verdict)(evidence)
        collapse = COLLAPSE_AFTER_CUT if evidence.scene < CUT else COLLAPSE
        if _strength(evidence) < max(collapse * self._last_strength.item(), LEAST_STRENGTH):
            confidence = min(confidence, COLLAPSED)
        continuous = evidence.unbroken and fit.pose.overlap(target.pose)
        if not continuous and self._distractors.stood_at(slot, fit.pose, target.frame):
            distractor *= UNMOVED_GAIN
        known = not continuous and distractor > max(RECOGNISED, similarity.recent, similarity.first)
        just_left = away and target.misses < JUST_LEFT
        too_far = just_left and prediction.distance(fit.pose) > 1 + RETURN_SPEED * target.misses
        stranger = too_far and confidence < UNMISTAKABLE
        confidence = min(confidence, RULED_OUT) if known or stranger else confidence
        return Match(
            feature_map, fit, score, appearance, similarity, evidence, confidence, absence, stranger
        )

    def accepts(self, match: Match) -> bool:
        """The longer a target is gone, the more it takes. With `hold_below` at 0 any match does."""
        absence, bar = match.absence, self._hold_below
        raised = max(RETURN_BAR - bar, 0.0) * absence / (absence + HALFWAY)
        raised *= KEEPING if match.evidence.unbroken else 1.0
        return not bar or match.confidence >= bar + raised

    def doubt(self, target: TargetState) -> None:
        """A box that is more likely off its target than on it is followed, but not `tracking`."""
        if self._is_doubtful(target.confidence) and target.status is Status.TRACKING:
            target.status = Status.OCCLUDED

    def _is_doubtful(self, confidence: float) -> bool:
        return bool(self._hold_below) and confidence < LIKELY

    def prefers(self, other: Match, match: Match) -> bool:
        """A lead that has stopped gaining gives way, so that others get their turn."""
        if match.evidence.unbroken:
            return other.confidence > match.confidence + SWITCH_LEAD
        stale = match.confidence <= match.evidence.previous and not self.accepts(match)
        return other.confidence > match.confidence * (STALE_SHARE if stale else 1.0)

    def is_steady(self, match: Match, target: TargetState) -> bool:
        return min(match.confidence, target.confidence) > STEADY

    def confirm(self, match: Match) -> bool:
        """Note an accepted match; returns whether to learn from it.

        A target that returns is on probation, so that a wrong one teaches nothing and is dropped.
        """
        absence, remaining = self._probation.tolist()
        if not match.evidence.unbroken:
            absence, remaining = match.absence, min(match.absence / 2, PROBATION)
        remaining = max(remaining - match.confidence**2, 0.0)
        self._probation[:] = absence if remaining else 0.0, remaining
        in_view = match.evidence.inside > CLEAR_SHARE
        return in_view and not remaining and not self._is_doubtful(match.confidence)

    def held_confidence(self, best: Match, target: TargetState) -> float:
        return min(self._while_held(held_evidence(best, target)), MOST_WHILE_HELD)

    def learn(self, match: Match, hits: int) -> None:
        evidence, rate = match.evidence, max(USUAL_RATE, 1 / (hits + 1))
        self._last_strength[0] = _strength(evidence)
        self._usual[:] = [
            min(max(usual + rate * (new - usual), LEAST_USUAL), 1e6)
            for usual, new in zip(self._usual.tolist(), (match.score, evidence.recent), strict=True)
        ]
        cues, rate = (evidence.colour, evidence.motion, evidence.overlap), max(USUAL_RATE, 1 / hits)
        self._usual_cues[:] = [
            usual + rate * (new - usual)
            for usual, new in zip(self._usual_cues.tolist(), cues, strict=True)
        ]


def held_evidence(best: Match, target: TargetState) -> HeldEvidence:
    overlap, lost = best.fit.pose.overlap(target.pose), target.status is Status.LOST
    inside = target.pose.share_inside(target.frame)
    return HeldEvidence(best.evidence.absence, float(lost), inside, overlap, best.confidence)


def _strength(evidence: Evidence) -> float:
    return strength(evidence.relative_score, evidence.relative_similarity)
