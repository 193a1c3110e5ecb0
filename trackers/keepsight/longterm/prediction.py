"""The stage that says where to look: a motion model that learns how erratic its target is."""

import math
from typing import NamedTuple

from keepsight.boxes.crops import PLACES
from keepsight.features.cues import CELLS
from keepsight.features.feature_map import GRID
from keepsight.features.grids import scaled, share_inside
from keepsight.model import Store, spread_after
from keepsight.native.arrays import Doubles1
from keepsight.native.jit import brief_entry, lean, portable
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.target import OVERHANG, TargetState, Track

MOMENTUM = 0.7  # the share of its velocity that a target is expected to keep; many stop or turn
COASTING = 8  # frames for which a hidden target is expected to go on along its path
WANDERING = 0.3  # how fast, in each of them, its path comes to say less of where it is
SURPRISE_RATE = 0.15  # how fast the typical error of prediction follows the latest
USUAL_SURPRISE = 0.25  # in boxes: the typical error that gets a window of `search_reach`
SPREADS = 0.7, 2.0  # the least and most that a smaller or larger one scales the window by
CAMERA_REACH = 1 / 12  # of the frame: a jolt of the camera moves even a tiny target this far
WIDENING = 3  # a refused frame widens the region as this many skipped ones would
SIZE_RATE = 0.1  # how fast the steady size follows the box
LEAD_FLOOR = 0.1  # the confidence at which a refused match is followed into the next frame
LOST_LEAD_FLOOR = 0.02  # the same for a lost target, whose own last place promises less
LEAVING, LEAVING_FRAMES = 0.7, 2  # a box that will have less in the frame so soon is leaving it
JUMP = 2.0  # in boxes: a target found this far away says nothing of its velocity


class Prediction(NamedTuple):
    elapsed: int
    pose: Pose
    """Along the target's path."""
    cells: tuple[int, int]
    """Rows and columns of the search window."""
    proximity: float
    """From 0 to 1: how much to favour its middle."""
    aim: Pose
    """The window's middle: `pose`, or a lead, which is a refused match that is worth following."""
    last: Pose
    """The last frame's best match, accepted or not."""
    last_confidence: float
    leaving: bool
    """Whether the last accepted box was on its way out of the frame."""
    steady_size: tuple[float, float]
    """As it was some frames before, when an occluder had not yet spoiled it."""
    region: Pose
    """The search window, with room around it for re-detection."""

    def distance(self, pose: Pose) -> float:
        """In boxes."""
        x, y, width, height, _ = self.pose
        return math.hypot(pose.x - x, pose.y - y) / math.sqrt(width * height)


distance_from = portable(Prediction.distance)
portable(spread_after)


class State(NamedTuple):
    """Places and sizes are stored as shares of the frame, so that they survive a resize."""

    reach: float
    recover: bool
    surprise: Doubles1
    steady_size: Doubles1
    lead: Doubles1


class MotionModel:
    def __init__(self, params: Params, store: Store) -> None:
        self._surprise = store.allocate("surprise", (1,), 0, 2, "f8")
        self._steady_size = store.allocate("steady_size", (2,), 0, 1, "f8")
        self._lead = store.allocate("lead", (5,), 0, 1, "f8")
        self._state = State(
            params.search_reach, params.recover, self._surprise, self._steady_size, self._lead
        )

    def predict(self, target: TargetState, elapsed: int) -> Prediction:
        return _predict(self._state, target.track(), elapsed)

    def first_cells(self, pose: Pose) -> tuple[int, int]:
        return _cells(pose, self._state.reach)

    def accept(self, target: TargetState, pose: Pose, prediction: Prediction) -> None:
        distance, elapsed = prediction.distance(pose), prediction.elapsed
        surprise = min(distance / spread_after(elapsed + target.misses), 2.0)
        rate = max(SURPRISE_RATE, 1 / (target.hits + 1))
        self._surprise[0] += rate * (surprise - self._surprise.item())
        target.accept(
            pose, elapsed, overhang=OVERHANG, jumped=target.misses > 0 and distance > JUMP
        )
        (wide, tall), (width, height) = prediction.steady_size, target.frame
        self._steady_size[0] = min((wide + SIZE_RATE * (target.pose.width - wide)) / width, 1.0)
        self._steady_size[1] = min((tall + SIZE_RATE * (target.pose.height - tall)) / height, 1.0)

    def hold(
        self, target: TargetState, best: Pose, confidence: float, prediction: Prediction
    ) -> None:
        """`best` is the match that was refused."""
        target.hold(prediction.elapsed, left=prediction.leaving)
        width, height = target.frame
        shares = best.x / width, best.y / height, best.width / width, best.height / height
        self._lead[:4] = [min(max(share, 0.0), 1.0) for share in shares]
        self._lead[4] = confidence


@brief_entry
def _predict(state: State, track: Track, elapsed: int) -> Prediction:
    (width, height), misses = track.frame, track.misses
    pose = _coasted(track, MOMENTUM * min(misses + elapsed, COASTING))
    aim, last, confidence = pose, track.pose, track.confidence
    spread = _spread(state, track, elapsed)
    region = _region(state, track, pose, spread, elapsed)
    proximity = 1 / max(spread, 1.0) ** 2 / (1 + WANDERING * min(misses, COASTING))
    if misses:
        across, down, wide, tall, confidence = state.lead
        wide, tall = max(wide * width, 1.0), max(tall * height, 1.0)
        last = Pose(across * width, down * height, wide, tall, pose.angle)
        if confidence >= (LOST_LEAD_FLOOR if track.lost else LEAD_FLOOR):
            aim = last
            if misses > 1:
                spread = proximity = 1.0
    wide, tall = state.steady_size
    steady = (max(wide * width, 1.0), max(tall * height, 1.0)) if wide else (pose[2], pose[3])
    cells = _cells(aim, state.reach * spread)
    leaving = share_inside(_coasted(track, LEAVING_FRAMES), track.frame) < LEAVING
    return Prediction(
        elapsed, pose, cells, proximity, aim, last, confidence, leaving, steady, region
    )


@lean
def _region(state: State, track: Track, pose: Pose, spread: float, elapsed: int) -> Pose:
    width, height = track.frame
    if track.lost and state.recover:
        return Pose(width / 2, height / 2, float(width), float(height), 0.0)
    wandered = spread_after(WIDENING * track.misses + elapsed)
    rows, columns = _cells(pose, state.reach * max(spread, wandered))
    least = 2 * CAMERA_REACH * min(width, height) * wandered * state.recover
    wider = max(columns / CELLS, 1 + least / pose.width)
    return scaled(pose, wider, max(rows / CELLS, 1 + least / pose.height))


@portable
def _cells(pose: Pose, reach: float) -> tuple[int, int]:
    """Rows and columns of a window whose margin, `reach` boxes, is as many pixels each way."""
    tallness = min(max(math.sqrt(pose.height / pose.width), 0.5), 2.0)
    down, across = reach * CELLS * max(1 / tallness, 0.65), reach * CELLS * max(tallness, 0.65)
    return max(GRID + 2 * int(down), PLACES + 4), max(GRID + 2 * int(across), PLACES + 4)


@lean
def _spread(state: State, track: Track, elapsed: int) -> float:
    """Without re-detection to fall back on, or before it knows the target, it never narrows."""
    least = SPREADS[0] if state.recover and track.hits > 3 and not track.misses else 1.0
    spread = max(state.surprise[0] / USUAL_SURPRISE, least) * spread_after(elapsed)
    return float(min(spread, max(SPREADS[1], spread_after(elapsed))))


@lean
def _coasted(track: Track, frames: float) -> Pose:
    """It stops at the edge of the frame."""
    (width, height), (x, y, wide, tall, angle) = track.frame, track.pose
    x = min(max(x + track.velocity[0] * width * frames, min(x, 0.0)), max(x, float(width)))
    y = min(max(y + track.velocity[1] * height * frames, min(y, 0.0)), max(y, float(height)))
    return Pose(x, y, wide, tall, angle)
