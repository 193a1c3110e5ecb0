"""Matches detections to tracks, by the evidence of motion, colours and labels together."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from keepsight.association.assignment import Matrix, assign, overlaps
from keepsight.association.motion import surprises
from keepsight.association.runs import Detection
from keepsight.association.track import Track

# A gain is the log of the odds that a detection is a track's object, rather than a new one.
ODDS = 8.5  # for one that is just where it was predicted, before its colours are compared
COLOUR_WEIGHT = 4.0  # for each factor of e in the distance between their histograms
OTHER_LABEL = 3.0  # against a detection with another label than the track's
SLIPPED = 2.0  # against the tracker's own box, once the detector has missed it there
WEAK = 3.0  # against a detection under `start_score`

# A distance between histograms counts as a share of the track's distance from other objects.
NEUTRAL_COLOURS = 0.5  # the share that is evidence neither way
COLOUR_RANGE = 0.15, 1.5  # beyond these, a share is no more evidence
USUAL_DISTANCE = 0.45  # stands for two more objects, as there may be few in sight

LEAST_OVERLAP = 0.3  # the IoU over which a box of the caller's takes a detection that is left
CLEAR_OVERLAP = 0.6  # the IoU with its prediction over which a detection needs no second opinion


def match(tracks: Sequence[Track], detections: Sequence[Detection]) -> dict[Track, Detection]:
    """Each track's detection. Candidates get only those that the targets leave."""
    if not (tracks and detections):
        return {}
    gains = ODDS - _surprises(tracks, detections) + _colour_evidence(tracks, detections)
    gains -= OTHER_LABEL * _labels_differ(tracks, detections)
    gains -= WEAK * np.array([each.weak for each in detections])
    # The caller may frame an object quite unlike the detector.
    own = np.array([[not (each.info.detected or each.tracker.state.misses)] for each in tracks])
    gains = np.maximum(gains, own * overlap_gains(tracks, detections))

    tentative = np.array([[each.is_candidate] for each in tracks])
    pairs = assign(gains * ~tentative)
    gains[:, [column for _, column in pairs]] = 0
    pairs += assign(gains * tentative) if tentative.any() else []
    return {tracks[row]: detections[column] for row, column in pairs}


def overlap_gains(tracks: Sequence[Track], detections: Sequence[Detection]) -> Matrix:
    poses = [each.tracker.state.pose for each in tracks]
    return overlaps(poses, [each.pose for each in detections]) - LEAST_OVERLAP


def clearly_detected(tracks: Sequence[Track], detections: Sequence[Detection]) -> list[Track]:
    """The tracks that are detected on every frame, and have one plain detection on this one."""
    steady = [each for each in tracks if each.is_densely_detected and not each.info.unconfirmed]
    predicted = [each.by_detector().pose for each in steady]
    ious = overlaps(predicted, [each.pose for each in detections])
    clear = (ious > CLEAR_OVERLAP).any(1) & ((ious > LEAST_OVERLAP).sum(1) == 1)
    return list(compress(steady, clear))


def _surprises(tracks: Sequence[Track], detections: Sequence[Detection]) -> Matrix:
    """A track is where its tracker says, or else on the path that its detections were on."""
    poses = [each.pose for each in detections]
    followed = surprises([each.by_tracker() for each in tracks], poses)
    followed += SLIPPED * np.array([[each.info.unconfirmed > 0] for each in tracks])
    return np.minimum(followed, surprises([each.by_detector() for each in tracks], poses))


def _colour_evidence(tracks: Sequence[Track], detections: Sequence[Detection]) -> Matrix:
    known, seen = (np.array([each.colours for each in side]) for side in (tracks, detections))
    distances = 1 - np.einsum("ik,jk->ij", known, seen)  # BLAS would wake its threads
    others = (distances.sum(1) - distances.min(1) + 2 * USUAL_DISTANCE) / (len(detections) + 1)
    shares = (distances / others[:, None]).clip(*COLOUR_RANGE)
    evidence: Matrix = COLOUR_WEIGHT * np.log(NEUTRAL_COLOURS / shares) * known.any(1)[:, None]
    return evidence


def _labels_differ(tracks: Sequence[Track], detections: Sequence[Detection]) -> Matrix:
    rows = {
        label: [not each.may_be(label) for each in detections]
        for label in {track.info.label for track in tracks}
    }
    return np.array([rows[track.info.label] for track in tracks], float)
