"""The robust update. It follows a target, holds it while it is hidden, and finds it again."""

from collections.abc import Callable
from typing import NamedTuple

from keepsight.boxes.estimator import BoxEstimator
from keepsight.features.cues import CELLS
from keepsight.features.extraction import FeatureExtractor
from keepsight.features.feature_map import FeatureMap
from keepsight.geometry import Size
from keepsight.longterm.distractors import Distractors
from keepsight.longterm.localiser import Localiser
from keepsight.longterm.prediction import MotionModel, Prediction
from keepsight.longterm.redetection import CLOSE_LOOK, GLANCE, Redetector
from keepsight.longterm.stillness import Stillness
from keepsight.longterm.templates import Similarity, Templates
from keepsight.longterm.verification import Match, Verifier
from keepsight.model import Model, Store
from keepsight.native.arrays import Pixels
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.view import View


class Proposal(NamedTuple):
    view: View
    prediction: Prediction
    matches: list[Match]
    """Those that were verified, the best first. There are none if nothing has changed."""


class LongTermTracker(Model):
    def __init__(self, params: Params, method: Callable[[Store, Templates], Localiser]) -> None:
        super().__init__()
        store = self.store
        self.motion = MotionModel(params, store)
        self.stillness = Stillness(store)
        self.extractor = FeatureExtractor(params, store)
        self.templates = Templates(params, store)
        self.localiser = method(store, self.templates)
        self.estimator = BoxEstimator(params, store)
        distractors = Distractors(store)
        self.verifier = Verifier(params, store, self.extractor, self.templates, distractors)
        self.redetector = Redetector(params, store, self.extractor, self.templates, distractors)

    def propose(self, view: View, target: TargetState, elapsed: int) -> Proposal:
        """Find where the target may be. Nothing is learned until the proposal is committed."""
        prediction = self.motion.predict(target, elapsed)
        if self.stillness.holds(view, target):
            return Proposal(view, prediction, [])
        aim = prediction.aim
        cues = self.extractor.sample(view, aim, prediction.cells, prediction.last)
        matches = [
            self._match(self.extractor.extract(cues), prediction.proximity, prediction, target)
        ]
        if place := self.redetector.propose(view, matches[0], prediction, target):
            cues = self.extractor.sample(view, place, CLOSE_LOOK, prediction.last)
            other = self._match(self.extractor.extract(cues), 1.0, prediction, target)
            matches.insert(0 if self.verifier.prefers(other, matches[0]) else 1, other)
        return Proposal(view, prediction, matches)

    def _match(
        self, feature_map: FeatureMap, proximity: float, prediction: Prediction, target: TargetState
    ) -> Match:
        pose, score = self.localiser.locate(feature_map, self.verifier.usual_score, proximity)
        if resting := self.estimator.rest(pose, target):
            match = self.verifier.verify(feature_map, resting, score, prediction, target)
            if self.verifier.is_steady(match, target):
                return match
        rigidity = self.templates.compare(feature_map, pose)[1].rigidity
        fit = self.estimator.fit(feature_map.cues, pose, target.frame, rigidity)
        return self.verifier.verify(feature_map, fit, score, prediction, target)

    def commit(self, proposal: Proposal, target: TargetState, *, covered: bool = False) -> None:
        """Take the best match and learn from it unless it is `covered`, or hold the target."""
        view, prediction, matches = proposal
        if not matches:
            self.motion.accept(target, target.pose, prediction)
        elif self.verifier.accepts(match := matches[0]):
            pose = self.templates.anchor(match.feature_map, match.fit.pose, match.similarity)
            self.motion.accept(target, pose, prediction)
            target.confidence = match.confidence
            self._learn(view, match, target, covered)
        else:
            self.motion.hold(target, match.fit.pose, match.confidence, prediction)
            self.extractor.learn(match.feature_map.cues, match.fit.pose, colours=False)
            target.confidence = self.verifier.held_confidence(match, target)
            self.redetector.advance(matches, target)
        self.verifier.doubt(target)

    def give_way(self, proposal: Proposal, target: TargetState) -> None:
        """Hold the target, as its match is another's. That is no lead to follow."""
        _, prediction, matches = proposal
        self.motion.hold(target, prediction.pose, 0.0, prediction)
        target.confidence = self.verifier.held_confidence(matches[0], target) if matches else 0.0
        self.redetector.advance([], target)

    def strength(self, match: Match) -> float:
        """For comparing two targets' matches on one object."""
        return match.confidence * _resemblance(match.similarity)

    def resemblance(self, view: View, pose: Pose) -> float:
        """Up to 1: how like the target a box looks."""
        feature_map = self.extractor.extract(self.extractor.sample(view, pose, GLANCE))
        return _resemblance(self.templates.compare(feature_map, pose)[1])

    def correct(self, view: View, target: TargetState) -> None:
        """The target has been moved to a detector's box: learn that this is how to frame it."""
        pose = target.pose
        feature_map = self.extractor.extract(self.extractor.sample(view, pose, CLOSE_LOOK))
        self.stillness.forget()
        self.extractor.learn(feature_map.cues, pose, colours=True)
        self.estimator.start(feature_map.cues, pose)
        self.localiser.learn(feature_map, pose, 1.0, False)
        self.templates.reframe(pose)
        self.templates.learn(self.templates.compare(feature_map, pose)[0], 1.0)

    def _learn(self, view: View, match: Match, target: TargetState, covered: bool) -> None:
        feature_map, pose = match.feature_map, target.pose
        clear = self.verifier.confirm(match) and not covered
        self.stillness.learn(view, target, match.fit)
        self.extractor.learn(feature_map.cues, pose, colours=clear)
        self.estimator.learn(feature_map.cues, match.fit, target, clear)
        if clear:
            if match.fit.correction is not None:  # a settled target teaches little that is new
                self.localiser.learn(feature_map, pose, match.similarity.trust, False)
            self.templates.learn(match.appearance, match.similarity.trust)
            self.verifier.learn(match, target.hits)
            self.redetector.learn(view, target)

    def start(self, pixels: Pixels, pose: Pose) -> None:
        view, cells = View(pixels, (0, 0)), self.motion.first_cells(pose)
        self.extractor.start(self.extractor.sample(view, pose, cells), pose)
        # Sampled again, now that the target's colours are known.
        feature_map = self.extractor.extract(self.extractor.sample(view, pose, cells))
        self.stillness.start(view, pose)
        self.templates.start(feature_map, pose)
        self.localiser.learn(feature_map, pose, 1.0, True)
        self.estimator.start(feature_map.cues, pose)
        self.verifier.start(self.localiser.locate(feature_map, 0.5, 1.0)[1])
        self.redetector.start(view, pose, Size(pixels.shape[1], pixels.shape[0]))

    def region(self, target: TargetState, elapsed: int) -> Pose:
        return self.motion.predict(target, elapsed).region

    def focus(self, target: TargetState, elapsed: int) -> Pose:
        """The search window. The rest of `region` is read at half its resolution."""
        prediction = self.motion.predict(target, elapsed)
        rows, columns = prediction.cells
        return prediction.aim.enlarged(columns / CELLS, rows / CELLS)

    def update(self, view: View, target: TargetState, elapsed: int) -> None:
        self.commit(self.propose(view, target, elapsed), target)


def _resemblance(similarity: Similarity) -> float:
    """Shape and colours count alike."""
    shape = max(similarity.recent, similarity.trusted, similarity.first)
    return (shape + max(similarity.recent_colours, similarity.first_colours)) / 2
