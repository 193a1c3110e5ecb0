"""The stage that gives a match its confidence, and decides whether to take it and learn from it."""

from typing import NamedTuple

from keepsight.boxes.estimator import BoxEstimate
from keepsight.features.extraction import FeatureExtractor
from keepsight.features.feature_map import FeatureMap
from keepsight.longterm.confidence import INPUTS, HeldEvidence, classify, read_classifier
from keepsight.longterm.distractors import Distractors
from keepsight.longterm.evidence import Evidence, Usual, gather_evidence, strength
from keepsight.longterm.prediction import Prediction
from keepsight.longterm.templates import Appearance, Similarity, Templates
from keepsight.model import StateArrays
from keepsight.native.arrays import Doubles1, Floats1
from keepsight.native.jit import kernel
from keepsight.native.structs import Struct
from keepsight.params import Params
from keepsight.target import TargetState, clamp

TURNING_BACK = 0.4  # in boxes: a match this far off a leaving target's path counts as a return
LEFT_ABSENCE = 20.0  # frames of absence that leaving the picture counts as
LONGEST_ABSENCE = 100.0  # frames, beyond which more makes no difference
LIKELY = 0.5  # the least confidence of `tracking`, and of a match that is learned from
RETURN_BAR = 0.75  # the confidence that a target must have after a long absence
HALFWAY = 8  # frames of absence after which the bar has risen halfway to that
PROBATION = 8  # confident frames that must follow before it is learned from again
KEEPING = 0.6  # the share of the bar's rise that still applies during those frames
SWITCH_MARGIN = 0.15  # a match elsewhere must beat the continuing one by this much confidence
STALE_SHARE = 0.5  # a new match replaces a stale candidate with this share of its confidence
RECOGNISED = 0.65  # similarity from which a match after a break may be a known distractor
UNMOVED_GAIN = 2.0  # multiplies that similarity, for a match just where the distractor stood
JUST_LEFT, RETURN_SPEED = 20, 0.3  # for 20 frames after leaving, it can move 0.3 boxes a frame
UNMISTAKABLE = 0.9  # this confidence overrules that limit, as after a jolt of the camera
RULED_OUT = 0.01  # the confidence of a known distractor, or of a match that is too far
COLLAPSE = 0.37  # a match has collapsed if its strength falls under this share of the last
CUT, COLLAPSE_AFTER_CUT = 0.6, 0.6  # a scene less familiar than CUT uses this COLLAPSE instead
LEAST_STRENGTH = 0.2  # a match under this strength has collapsed, however slowly it fell
COLLAPSED = 0.3  # the most confidence that such a match has
STEADY = 0.9  # a confidence over which the last frame's quality may stand for this one's
CLEAR_SHARE = 0.8  # a target is learned from only with more than this share of it in the frame
MOST_WHILE_HELD = 0.25  # the most confidence that a held box has
USUAL_RATE = 0.03  # how fast the usual values follow those of accepted matches
FIRST_SHARE = 0.6  # the usual score starts at this share of the first frame's, which is perfect
LEAST_USUAL = 0.05  # a floor on the usual score and similarity, as they are divisors


class Match(NamedTuple):
    feature_map: FeatureMap
    estimate: BoxEstimate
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


class Verifier(Struct):
    """Some targets always match poorly, so each measure is also compared with its usual value."""

    _hold_below: float
    _extractor: FeatureExtractor
    _templates: Templates
    _distractors: Distractors
    _usual: Usual
    _probation: Doubles1
    """For a target that has returned: how long it was absent, and the frames of probation left."""
    _with_quality: Floats1
    _without_quality: Floats1
    _while_held: Floats1

    def __init__(
        self,
        params: Params,
        arrays: StateArrays,
        extractor: FeatureExtractor,
        templates: Templates,
        distractors: Distractors,
    ) -> None:
        self._hold_below = params.hold_below
        self._extractor, self._templates, self._distractors = extractor, templates, distractors
        self._usual = Usual(
            arrays.allocate("usual_score_and_similarity", (2,), LEAST_USUAL, 1e6, "f8"),
            arrays.allocate("usual_cues", (3,), -10, 10, "f8"),
            arrays.allocate("last_strength", (1,), 0, 1, "f8"),
        )
        self._probation = arrays.allocate("probation", (2,), 0, LONGEST_ABSENCE, "f8")
        self._with_quality, self._without_quality, self._while_held = map(read_classifier, INPUTS)

    @kernel
    def usual_score(self) -> float:
        return float(self._usual.match[0])

    @kernel
    def start(self, first_score: float) -> None:
        usual = self._usual
        usual.match[0], usual.match[1] = max(FIRST_SHARE * first_score, LEAST_USUAL), FIRST_SHARE
        usual.last_strength[0] = 1.0

    @kernel
    def verify(
        self,
        feature_map: FeatureMap,
        estimate: BoxEstimate,
        score: float,
        prediction: Prediction,
        target: TargetState,
    ) -> Match:
        appearance, similarity = self._templates.compare(feature_map, estimate.pose)
        slot, distractor = self._distractors.nearest(appearance.descriptor)
        distance, misses = prediction.distance(estimate.pose), target.misses
        away = prediction.leaving and (misses > 0 or distance > TURNING_BACK)
        absence = min(misses + max(self._probation[0], LEFT_ABSENCE * away), LONGEST_ABSENCE)
        contrasts = self._extractor.standing_out(feature_map.crop, estimate.pose)
        evidence = gather_evidence(
            self._usual,
            estimate,
            score,
            similarity,
            distractor,
            contrasts,
            prediction,
            target,
            absence,
            away,
        )
        weights = self._with_quality if estimate.has_quality else self._without_quality
        confidence = classify(weights, evidence)
        collapse = COLLAPSE_AFTER_CUT if evidence.scene < CUT else COLLAPSE
        if _strength(evidence) < max(collapse * self._usual.last_strength[0], LEAST_STRENGTH):
            confidence = min(confidence, COLLAPSED)
        continuous = evidence.unbroken > 0 and estimate.pose.overlap(target.pose) > 0
        if not continuous and self._distractors.stood_at(slot, estimate.pose, target.frame):
            distractor *= UNMOVED_GAIN
        known = not continuous and distractor > max(RECOGNISED, similarity.recent, similarity.first)
        too_far = away and misses < JUST_LEFT and distance > 1 + RETURN_SPEED * misses
        stranger = too_far and confidence < UNMISTAKABLE
        confidence = min(confidence, RULED_OUT) if known or stranger else confidence
        return Match(
            feature_map,
            estimate,
            score,
            appearance,
            similarity,
            evidence,
            confidence,
            absence,
            stranger,
        )

    @kernel
    def accepts(self, match: Match) -> bool:
        """The longer a target is gone, the more it takes. With `hold_below` at 0 any match does."""
        absence, bar = match.absence, self._hold_below
        raised = max(RETURN_BAR - bar, 0.0) * absence / (absence + HALFWAY)
        raised *= KEEPING if match.evidence.unbroken else 1.0
        return not bar or match.confidence >= bar + raised

    @kernel
    def is_doubtful(self, confidence: float) -> bool:
        """Whether a box is more likely off its target than on it."""
        return self._hold_below > 0 and confidence < LIKELY

    @kernel
    def prefers(self, other: Match, match: Match) -> bool:
        """A candidate that has stopped gaining gives way, so that others get their turn."""
        if match.evidence.unbroken:
            return other.confidence > match.confidence + SWITCH_MARGIN
        stale = match.confidence <= match.evidence.previous and not self.accepts(match)
        return other.confidence > match.confidence * (STALE_SHARE if stale else 1.0)

    @kernel
    def is_steady(self, match: Match, target: TargetState) -> bool:
        return min(match.confidence, target.confidence) > STEADY

    @kernel
    def confirm(self, match: Match) -> bool:
        """Note an accepted match; returns whether to learn from it.

        A target that returns is on probation, so that a wrong one teaches nothing and is dropped.
        """
        absence, remaining = self._probation
        if not match.evidence.unbroken:
            absence, remaining = match.absence, min(match.absence / 2, PROBATION)
        remaining = max(remaining - match.confidence**2, 0.0)
        self._probation[0], self._probation[1] = absence if remaining else 0.0, remaining
        in_view = match.evidence.inside > CLEAR_SHARE
        return in_view and not remaining and not self.is_doubtful(match.confidence)

    @kernel
    def held_confidence(self, best: Match, target: TargetState) -> float:
        return min(classify(self._while_held, held_evidence(best, target)), MOST_WHILE_HELD)

    @kernel
    def learn(self, match: Match, hits: int) -> None:
        usual, evidence, rate = self._usual, match.evidence, max(USUAL_RATE, 1 / (hits + 1))
        usual.last_strength[0] = _strength(evidence)
        for i, new in enumerate((match.score, evidence.recent)):
            usual.match[i] = clamp(usual.match[i] + rate * (new - usual.match[i]), LEAST_USUAL, 1e6)
        for i, new in enumerate((evidence.colour, evidence.motion, evidence.overlap)):
            usual.cues[i] += max(USUAL_RATE, 1 / hits) * (new - usual.cues[i])


@kernel
def held_evidence(best: Match, target: TargetState) -> HeldEvidence:
    overlap, inside = (
        best.estimate.pose.overlap(target.pose),
        target.pose.share_inside(target.frame),
    )
    return HeldEvidence(best.evidence.absence, 1.0 * target.lost, inside, overlap, best.confidence)


@kernel
def _strength(evidence: Evidence) -> float:
    return strength(evidence.relative_score, evidence.relative_similarity)
