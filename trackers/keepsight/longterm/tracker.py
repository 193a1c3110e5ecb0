"""The robust update. It follows a target, holds it while it is hidden, and finds it again."""

from collections.abc import Callable
from typing import NamedTuple

from keepsight.boxes.estimator import FIRST, RECENT, UNCHECKED, BoxEstimator
from keepsight.features.extraction import COLOUR_RATES, FIRST_COLOURS, NO_COLOURS, FeatureExtractor
from keepsight.features.feature_map import FeatureMap
from keepsight.features.search_crop import CELLS
from keepsight.geometry import Size, Window
from keepsight.longterm.distractors import Distractors
from keepsight.longterm.localiser import Localiser
from keepsight.longterm.prediction import MotionModel, Prediction
from keepsight.longterm.redetection import CLOSE_LOOK, Redetector
from keepsight.longterm.stillness import Stillness
from keepsight.longterm.templates import Similarity, Templates
from keepsight.longterm.verification import Match, Verifier
from keepsight.model import Model, StateArrays
from keepsight.native.arrays import Pixels
from keepsight.native.jit import brief_entry, entry, kernel, subroutine
from keepsight.native.kept import Kept, keep
from keepsight.native.structs import Struct
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.windows.lateness import search_within
from keepsight.windows.part import Part, PartPair
from keepsight.windows.scaling import Windows, shrunk_windows
from keepsight.windows.views import Views, views_of


class Matches(NamedTuple):
    """The one or two matches that were verified in a frame, the best first."""

    both: tuple[Match, Match]
    found: int
    """How many there are. A single match fills both places."""


Proposal = Kept[Matches] | None
"""What `propose` hands to `commit`: None if the target's pixels have not changed."""


class LongTermTracker(Struct, Model):
    motion: MotionModel
    stillness: Stillness
    extractor: FeatureExtractor
    templates: Templates
    localiser: Localiser
    estimator: BoxEstimator
    verifier: Verifier
    redetector: Redetector

    def __init__(
        self, params: Params, method: Callable[[StateArrays, Templates], Localiser]
    ) -> None:
        super().__init__()
        arrays = self.arrays
        self.motion = MotionModel(params, arrays)
        self.stillness = Stillness(arrays)
        self.extractor = FeatureExtractor(params, arrays)
        self.templates = Templates(params, arrays)
        self.localiser = method(arrays, self.templates)
        self.estimator = BoxEstimator(params, arrays)
        distractors = Distractors(arrays)
        self.verifier = Verifier(params, arrays, self.extractor, self.templates, distractors)
        self.redetector = Redetector(params, arrays, self.extractor, self.templates, distractors)

    def start(self, pixels: Pixels, pose: Pose) -> None:
        self.localiser.start()
        self._start(Part.whole(pixels), pose)

    def resume(self) -> None:
        self.localiser.resume()
        for slot in (FIRST, RECENT):
            self.estimator.embed(slot)

    @brief_entry
    def windows(self, target: TargetState, elapsed: int) -> Windows:
        prediction = self.motion.predict(target, elapsed)
        window, afield, sought = prediction.window, prediction.window, target.pose
        if self.redetector.sweeps(target):
            tile, _ = self.redetector.latest_tile(window, prediction, target)
            afield, sought = tile.area(CLOSE_LOOK[0] / CELLS / 2).bounds(window), tile.box
        return shrunk_windows(target, window, afield, sought, prediction.focus())

    @brief_entry
    def core(self, target: TargetState, elapsed: int) -> Window:
        """The middle of the search window, which even shrunk parts must cover."""
        return self.motion.predict(target, elapsed).core()

    @brief_entry
    def sought_in(self, window: Window, target: TargetState, elapsed: int) -> Pose | None:
        """The box that a lost target's search of a window would look for, or None with no tile."""
        prediction = self.motion.predict(target, elapsed)
        tile, held = self.redetector.latest_tile(window, prediction, target)
        return tile.box if held else None

    @entry
    def update(self, parts: PartPair, target: TargetState, elapsed: int) -> TargetState:
        return self.commit(self.propose(parts, target, elapsed), 0, parts, target, elapsed, False)

    @entry
    def propose(self, parts: PartPair, target: TargetState, elapsed: int) -> Proposal:
        """Find where the target may be. Nothing is learned until the proposal is committed."""
        prediction = self.motion.predict(target, elapsed)
        views = views_of(parts, prediction.window)
        if self.stillness.holds(views, target):
            return None
        aim, _ = search_within(views, prediction.aim, prediction.core(), target)
        match = self._match(views, aim, prediction.cells, prediction.proximity, prediction, target)
        place = self.redetector.propose(views, match, prediction, target)
        if place is None:
            return keep(Matches((match, match), 1))
        other = self._match(views, place, CLOSE_LOOK, 1.0, prediction, target)
        both = (other, match) if self.verifier.prefers(other, match) else (match, other)
        return keep(Matches(both, 2))

    @brief_entry
    def offer(self, proposal: Kept[Matches], index: int) -> tuple[Pose, float, bool]:
        """A match's pose, its strength against another target's, and whether it is acceptable."""
        both, found = proposal.value
        match = both[index]
        strength = match.confidence * _resemblance(match.similarity)
        return match.estimate.pose, strength, index < found and self.verifier.accepts(match)

    @entry
    def commit(
        self,
        proposal: Proposal,
        index: int,
        parts: PartPair,
        target: TargetState,
        elapsed: int,
        covered: bool,
    ) -> TargetState:
        """Take a match and learn from it unless it is `covered`, or hold the target."""
        prediction = self.motion.predict(target, elapsed)
        if proposal is None:
            target = self.motion.accept(target, target.pose, prediction)
            return target.rated(target.confidence, self.verifier.is_doubtful(target.confidence))
        both, found = proposal.value
        match, views = both[index], views_of(parts, prediction.window)
        if self.verifier.accepts(match):
            pose = self.templates.anchor(match.feature_map, match.estimate.pose, match.similarity)
            target = self.motion.accept(target, pose, prediction)
            self._learn(views, match, target, covered)
            return target.rated(match.confidence, self.verifier.is_doubtful(match.confidence))
        # A candidate that this search did not look at gives way only to a better one.
        _, displaced = search_within(views, prediction.aim, prediction.core(), target)
        if not displaced or match.confidence >= prediction.last_confidence:
            self.motion.note_candidate(match.estimate.pose, match.confidence, target.frame)
            self.extractor.learn(match.feature_map.crop, match.estimate.pose, NO_COLOURS)
        target = target.held(elapsed, prediction.leaving)
        for refused in range(index, found):
            self.redetector.note_refusal(both[refused], target.frame)
        self.redetector.end_turn()
        return target.rated(self.verifier.held_confidence(match, target), True)

    @brief_entry
    def give_way(self, proposal: Proposal, target: TargetState, elapsed: int) -> TargetState:
        """Hold the target, as its match belongs to another target and is no candidate."""
        prediction = self.motion.predict(target, elapsed)
        self.motion.note_candidate(prediction.pose, 0.0, target.frame)
        target = target.held(elapsed, prediction.leaving)
        self.redetector.end_turn()
        if proposal is None:
            return target
        return target.rated(self.verifier.held_confidence(proposal.value.both[0], target), True)

    @entry
    def correct(self, frame: Part, pose: Pose) -> None:
        """The target has been moved to a detector's box: learn that this is how to frame it."""
        feature_map = self._look(_all_of(frame), pose, CLOSE_LOOK)
        self.stillness.forget()
        self.extractor.learn(feature_map.crop, pose, COLOUR_RATES)
        self.estimator.start(feature_map.crop, pose)
        self.localiser.learn(feature_map, pose, 1.0, False)
        self.templates.reframe(pose)
        self.templates.learn(self.templates.compare(feature_map, pose)[0], 1.0)

    @entry
    def _start(self, frame: Part, pose: Pose) -> None:
        views, cells = _all_of(frame), self.motion.first_cells(pose)
        self.extractor.learn(self.extractor.sample(views, pose, cells), pose, FIRST_COLOURS)
        feature_map = self._look(views, pose, cells)  # sampled again, with the colours just learned
        self.stillness.start(views, pose)
        self.templates.start(feature_map, pose)
        self.localiser.learn(feature_map, pose, 1.0, True)
        self.estimator.start(feature_map.crop, pose)
        self.verifier.start(self.localiser.locate(feature_map, 0.5, 1.0)[1])
        self.redetector.start(views, pose, Size(frame.window.width, frame.window.height))

    @subroutine
    def _match(
        self,
        views: Views,
        aim: Pose,
        cells: tuple[int, int],
        proximity: float,
        prediction: Prediction,
        target: TargetState,
    ) -> Match:
        """The best match in a window of rows × columns `cells` around `aim`."""
        crop = self.extractor.sample(views, aim, cells)
        self.extractor.add_motion(crop, aim, prediction.last)
        feature_map = self.extractor.extract(crop)
        pose, score = self.localiser.locate(feature_map, self.verifier.usual_score(), proximity)
        if self.estimator.may_rest(target):
            estimate = self.estimator.rest(pose)
            match = self.verifier.verify(feature_map, estimate, score, prediction, target)
            if self.verifier.is_steady(match, target):
                return match
        rigidity = self.templates.compare(feature_map, pose)[1].rigidity()
        estimate = self.estimator.estimate(crop, pose, target.frame, rigidity)
        return self.verifier.verify(feature_map, estimate, score, prediction, target)

    @kernel
    def _learn(self, views: Views, match: Match, target: TargetState, covered: bool) -> None:
        feature_map, pose, trust = match.feature_map, target.pose, match.similarity.trust()
        clear = self.verifier.confirm(match) and not covered
        self.stillness.learn(views, target, match.estimate)
        self.extractor.learn(feature_map.crop, pose, COLOUR_RATES if clear else NO_COLOURS)
        self.estimator.learn(feature_map.crop, match.estimate, target, clear)
        if clear:
            # The network skips a frame only for a steady target, which teaches little that is new.
            if match.estimate.correction != UNCHECKED:
                self.localiser.learn(feature_map, pose, trust, False)
            self.templates.learn(match.appearance, trust)
            self.verifier.learn(match, target.hits)
            self.redetector.learn(views, target)

    @kernel
    def _look(self, views: Views, pose: Pose, cells: tuple[int, int]) -> FeatureMap:
        return self.extractor.extract(self.extractor.sample(views, pose, cells))


@kernel
def _all_of(frame: Part) -> Views:
    return views_of((frame, frame), frame.window)


@kernel
def _resemblance(similarity: Similarity) -> float:
    """The mean of the best similarity in shape and the best in colour."""
    shape = max(similarity.recent, similarity.trusted, similarity.first)
    return (shape + max(similarity.recent_colours, similarity.first_colours)) / 2
