"""What speaks for and against a match being on the target."""

import math
from typing import NamedTuple

from keepsight.boxes.estimator import BoxEstimate
from keepsight.longterm.prediction import Prediction
from keepsight.longterm.templates import Similarity
from keepsight.native.arrays import Doubles1
from keepsight.native.jit import kernel
from keepsight.target import TargetState

# Beyond these, more makes no difference to the evidence.
FURTHEST, WELL_INSIDE = 30.0, 4.0  # boxes from the predicted place, and from the frame's edge
RELATIVE_RANGE = 0.1, 1.2  # a score or similarity over its usual value
UNLIKE_DISTRACTORS = 0.3  # how much less a match is like them than like the recent template


class Evidence(NamedTuple):
    """A fall or a rise is from what is usual for the target, and is 0 where there is none."""

    relative_score: float
    """The log of the method's score over its usual one."""
    relative_similarity: float
    """The same for similarity to the recent template."""
    sudden_fall: float
    """How far those two together have fallen since the last match that was learned from."""
    recent: float
    """This and the next four are similarities to the templates."""
    trusted: float
    first: float
    recent_colours: float
    first_colours: float
    drift: float
    """How much more it is like the recent template than the trusted one."""
    distractor: float
    """How much more it is like a known distractor than the recent template."""
    colour: float
    """How much more the box has the target's colours than its surroundings have."""
    colour_fall: float
    motion: float
    """How much more it moves than its surroundings."""
    motion_fall: float
    motion_rise: float
    scene: float
    """How far the window's colours are those seen around the target."""
    inside: float
    """The share of the box that is in the frame."""
    last_inside: float
    """The same for the last accepted box."""
    margin: float
    """The distance to the frame's nearest edge. This and the next three are on a log scale."""
    last_margin: float
    distance: float
    """How far the match is from the predicted place."""
    resize: float
    unbroken: float
    """1 if the last frame was accepted."""
    followed: float
    """1 if the last frame's best match was at the same place."""
    previous: float
    """That match's confidence, or 0 if it was elsewhere."""
    absence: float
    """The log of the frames for which the target has been missing."""
    overlap_fall: float
    """This and the rest are from the network's estimate of the box's quality."""
    presence: float
    overlap: float
    visibility: float
    error: float


class Usual(NamedTuple):
    """What a target's own matches have been like."""

    match: Doubles1
    """The score, and the similarity to the recent template."""
    cues: Doubles1
    """Colour, motion, and the network's overlap."""
    last_strength: Doubles1


@kernel
def gather_evidence(
    usual: Usual,
    estimate: BoxEstimate,
    score: float,
    similarity: Similarity,
    distractor: float,
    standing_out: tuple[float, float, float],
    prediction: Prediction,
    target: TargetState,
    absence: float,
    away: bool,
) -> Evidence:
    """`away` says that the target has left the picture, so that a match would be its return."""
    pose, quality, frame, (wide, tall) = (
        estimate.pose,
        estimate.quality,
        target.frame,
        prediction.steady_size,
    )
    (colour, motion, scene), (usual_colour, usual_motion, usual_overlap) = standing_out, usual.cues
    relative_score = _relative(score, usual.match[0])
    relative_similarity = _relative(similarity.recent, usual.match[1])
    unbroken = not (away or target.misses > 0)
    followed = unbroken or pose.overlap(prediction.last) > 0
    return Evidence(
        relative_score=relative_score,
        relative_similarity=relative_similarity,
        sudden_fall=min(strength(relative_score, relative_similarity) - usual.last_strength[0], 0),
        recent=similarity.recent,
        trusted=similarity.trusted,
        first=similarity.first,
        recent_colours=similarity.recent_colours,
        first_colours=similarity.first_colours,
        drift=max(similarity.recent - similarity.trusted, 0.0),
        distractor=max(distractor - similarity.recent, -UNLIKE_DISTRACTORS),
        colour=colour,
        colour_fall=min(colour - usual_colour, 0.0),
        motion=motion,
        motion_fall=min(motion - usual_motion, 0.0),
        motion_rise=max(motion - usual_motion, 0.0),
        scene=scene,
        inside=pose.share_inside(frame),
        last_inside=target.pose.share_inside(frame),
        margin=math.log1p(min(pose.margin(frame), WELL_INSIDE)),
        last_margin=math.log1p(min(target.pose.margin(frame), WELL_INSIDE)),
        distance=math.log1p(min(prediction.distance(pose), FURTHEST)),
        resize=abs(math.log(pose.width * pose.height / (wide * tall))),
        unbroken=1.0 * unbroken,
        followed=1.0 * followed,
        previous=prediction.last_confidence * followed,
        absence=math.log1p(absence),
        overlap_fall=min(quality.overlap - usual_overlap, 0.0),
        presence=quality.presence,
        overlap=quality.overlap,
        visibility=quality.visibility,
        error=quality.error,
    )


@kernel
def _relative(value: float, usual: float) -> float:
    return math.log(min(max(value / usual, RELATIVE_RANGE[0]), RELATIVE_RANGE[1]))


@kernel
def strength(relative_score: float, relative_similarity: float) -> float:
    """1 for a match as good as usual by both measures."""
    return min(math.exp((relative_score + relative_similarity) / 2), 1.0)
