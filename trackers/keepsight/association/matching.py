"""Matches detections to tracks, by the evidence of motion, colours and labels together."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from keepsight.association.assignment import Matrix, assign, overlaps
from keepsight.association.motion import misfits, surprises
from keepsight.association.runs import Detection
from keepsight.association.track import Track

# A gain is the log of the odds that a detection is a track's object, rather than a new one.
ODDS = 8.5  # for one that is just where it was predicted, before its colours are compared
COLOUR_WEIGHT = 7.0  # for each factor of e in the distance between their histograms
OTHER_LABEL = 3.0  # against a detection with another label than the track's
TENTATIVE = 2.5  # against a candidate, which may be no object at all
OUTSIDE = 7.0  # against a track whose path has taken all of it out of the frame
STRAYING, MOST_STRAYING = 1.0, 6.0  # against a tracker's box, by its misfit to the path
WEAK = 2.0  # against a detection under `start_score`

# A distance between histograms counts as a share of the track's distance from other objects.
NEUTRAL_COLOURS = 0.57  # the share that is evidence neither way
COLOUR_RANGE = 0.15, 1.0  # beyond these, a share is no more evidence
USUAL_DISTANCE = 0.45  # stands for two more objects, as there may be few in sight

LEAST_OVERLAP = 0.3  # the IoU over which a detection may be of a box's object, by overlap alone
CLEAR_OVERLAP = 0.6  # the IoU with its prediction over which a detection needs no second opinion


def match(tracks: Sequence[Track], detections: Sequence[Detection]) -> dict[Track, Detection]:
    """Each track's detection."""
    if not (tracks and detections):
        return {}
    gains = ODDS - _surprises(tracks, detections) + _colour_evidence(tracks, detections)
    gains -= OTHER_LABEL * _labels_differ(tracks, detections)
    gains -= WEAK * np.array([each.weak for each in detections])
    gains -= np.array([[_doubt(each)] for each in tracks])
    by_overlap = np.array([[_goes_by_overlap(each)] for each in tracks])
    gains = np.maximum(gains, by_overlap * overlap_gains(tracks, detections))
    return {tracks[row]: detections[column] for row, column in assign(gains)}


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


def _doubt(track: Track) -> float:
    """The evidence that it has no detection at all."""
    return TENTATIVE * track.is_candidate + OUTSIDE * (1 - track.share_inside())


def _goes_by_overlap(track: Track) -> bool:
    """Whether it takes a detection that overlaps it and that no other wants, however unlike.

    The caller may frame an object unlike the detector, and a young track may have seen only a part.
    """
    info = track.info
    young = info.confirmations <= 2 and not info.unconfirmed
    return (young or not info.detected) and not track.tracker.state.misses


def _surprises(tracks: Sequence[Track], detections: Sequence[Detection]) -> Matrix:
    """A track is where its tracker says, or else on the path that its detections were on."""
    poses = [each.pose for each in detections]
    own, paths = [each.by_tracker() for each in tracks], [each.by_detector() for each in tracks]
    followed = surprises(own, poses)
    # A tracker that has left that path may be on a neighbour, however well its box fits.
    strays = misfits(paths, [each.pose for each in own]).diagonal()
    followed += np.minimum(STRAYING * strays, MOST_STRAYING)[:, None]
    return np.minimum(followed, surprises(paths, poses))


def _colour_evidence(tracks: Sequence[Track], detections: Sequence[Detection]) -> Matrix:
    known, seen = (np.array([each.colours for each in side]) for side in (tracks, detections))
    distances = (1 - np.einsum("ik,jk->ij", known, seen)).clip(0)  # BLAS would wake its threads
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
