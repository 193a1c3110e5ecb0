"""The stage that says where to look: a motion model that learns how erratic its target is."""

import math
from typing import NamedTuple

from keepsight.boxes.crops import PLACES
from keepsight.features.feature_map import GRID
from keepsight.features.search_crop import CELLS
from keepsight.geometry import Size, Window
from keepsight.model import StateArrays, spread_after
from keepsight.native.arrays import Doubles1
from keepsight.native.jit import kernel, subroutine
from keepsight.native.structs import Struct
from keepsight.params import Params
from keepsight.pose import Pose
from keepsight.target import OVERHANG, TargetState, clamp
from keepsight.windows.views import RIM

MOMENTUM = 0.7  # the share of its velocity that a target is expected to keep; many stop or turn
COASTING = 8  # frames for which a hidden target is expected to go on along its path
WANDERING = 0.3  # how much less the predicted place is trusted after each of those frames
SURPRISE_RATE = 0.15  # how fast the typical error of prediction follows the latest
USUAL_SURPRISE = 0.25  # in boxes: the typical error that gets a window of `search_reach`
SPREADS = 0.7, 2.0  # the least and most by which the typical error scales the window
CAMERA_REACH = 1 / 12  # of the frame: a jolt of the camera moves even a tiny target this far
WIDENING = 3  # a refused frame widens the region as this many skipped ones would
SIZE_RATE = 0.1  # how fast the steady size follows the box
CANDIDATE_FLOOR = 0.1  # a refused match with this confidence is followed as a candidate
LOST_CANDIDATE_FLOOR = 0.02  # the same for a lost target, whose last place promises less
LEAVING = 0.7  # a box is leaving if less than this share of it will be in the frame
LEAVING_FRAMES = 2  # how far ahead that is predicted
JUMP = 2.0  # in boxes: a target found this far away says nothing of its velocity


class Prediction(NamedTuple):
    elapsed: int
    pose: Pose
    """Where the target's path leads."""
    cells: tuple[int, int]
    """Rows and columns of the search window."""
    proximity: float
    """From 0 to 1: how much to favour its middle."""
    aim: Pose
    """The window's middle: `pose`, or a candidate, which is a refused match worth following."""
    last: Pose
    """The last frame's best match, accepted or not."""
    last_confidence: float
    leaving: bool
    """Whether the last accepted box was on its way out of the frame."""
    steady_size: tuple[float, float]
    """A running mean of the box's size, which an occluder spoils more slowly than the box."""
    window: Window
    """The search window, with room around it for re-detection."""

    @kernel
    def focus(self) -> Pose:
        """The search window. The rest of `window` is read at half its resolution."""
        return self.aim.enlarged(self.cells[1] / CELLS, self.cells[0] / CELLS)

    @kernel
    def core(self) -> Window:
        """The search window without its rim. Even a shrunk part must cover this."""
        return self.focus().enlarged(1 - RIM, 1 - RIM).bounds(self.window)

    @kernel
    def likely(self) -> Pose:
        """The predicted place, at the steady size."""
        (x, y, _, _, angle), (width, height) = self.pose, self.steady_size
        return Pose(x, y, width, height, angle)

    @kernel
    def distance(self, pose: Pose) -> float:
        """From the predicted place to a pose, in boxes."""
        x, y, width, height, _ = self.pose
        return math.hypot(pose.x - x, pose.y - y) / math.sqrt(width * height)


class MotionModel(Struct):
    """Places and sizes are stored as shares of the frame, so that they survive a resize."""

    _reach: float
    _recover: bool
    _surprise: Doubles1
    _steady_size: Doubles1
    _candidate: Doubles1
    """The last refused match: x, y, width, height and confidence."""

    def __init__(self, params: Params, arrays: StateArrays) -> None:
        self._reach, self._recover = params.search_reach, params.recover
        self._surprise = arrays.allocate("surprise", (1,), 0, 2, "f8")
        self._steady_size = arrays.allocate("steady_size", (2,), 0, 1, "f8")
        self._candidate = arrays.allocate("lead", (5,), 0, 1, "f8")

    @subroutine
    def predict(self, target: TargetState, elapsed: int) -> Prediction:
        (width, height), misses = target.frame, target.misses
        pose = _coasted(target, MOMENTUM * min(misses + elapsed, COASTING))
        aim, last, confidence = pose, target.pose, target.confidence
        spread = self._spread(target, elapsed)
        window = target.window(self._region(target, pose, spread, elapsed))
        proximity = 1 / max(spread, 1.0) ** 2 / (1 + WANDERING * min(misses, COASTING))
        if misses:
            across, down, wide, tall, confidence = self._candidate
            wide, tall = max(wide * width, 1.0), max(tall * height, 1.0)
            last = Pose(across * width, down * height, wide, tall, pose.angle)
            if confidence >= (LOST_CANDIDATE_FLOOR if target.lost else CANDIDATE_FLOOR):
                aim = last
                if misses > 1:
                    spread = proximity = 1.0
        wide, tall = self._steady_size
        steady = (max(wide * width, 1.0), max(tall * height, 1.0)) if wide else (pose[2], pose[3])
        cells = _cells(aim, self._reach * spread)
        leaving = _coasted(target, LEAVING_FRAMES).share_inside(target.frame) < LEAVING
        return Prediction(
            elapsed, pose, cells, proximity, aim, last, confidence, leaving, steady, window
        )

    @kernel
    def first_cells(self, pose: Pose) -> tuple[int, int]:
        return _cells(pose, self._reach)

    @kernel
    def accept(self, target: TargetState, pose: Pose, prediction: Prediction) -> TargetState:
        distance, elapsed = prediction.distance(pose), prediction.elapsed
        surprise = min(distance / spread_after(elapsed + target.misses), 2.0)
        rate = max(SURPRISE_RATE, 1 / (target.hits + 1))
        self._surprise[0] = clamp(self._surprise[0] * (1 - rate) + surprise * rate, 0.0, 2.0)
        target = target.accepted(pose, elapsed, OVERHANG, target.misses > 0 and distance > JUMP)
        (wide, tall), (width, height) = prediction.steady_size, target.frame
        self._steady_size[0] = min((wide + SIZE_RATE * (target.pose.width - wide)) / width, 1.0)
        self._steady_size[1] = min((tall + SIZE_RATE * (target.pose.height - tall)) / height, 1.0)
        return target

    @kernel
    def note_candidate(self, pose: Pose, confidence: float, frame: Size) -> None:
        """Remember a refused match. The next search follows it if it is confident enough."""
        for i in range(4):
            self._candidate[i] = clamp(pose[i] / frame[i % 2], 0.0, 1.0)
        self._candidate[4] = confidence

    @kernel
    def _region(self, target: TargetState, pose: Pose, spread: float, elapsed: int) -> Pose:
        width, height = target.frame
        if target.lost and self._recover:
            return Pose(width / 2, height / 2, float(width), float(height), 0.0)
        wandered = spread_after(WIDENING * target.misses + elapsed)
        rows, columns = _cells(pose, self._reach * max(spread, wandered))
        least = 2 * CAMERA_REACH * min(width, height) * wandered * self._recover
        wider = max(columns / CELLS, 1 + least / pose.width)
        return pose.enlarged(wider, max(rows / CELLS, 1 + least / pose.height))

    @kernel
    def _spread(self, target: TargetState, elapsed: int) -> float:
        """The window's scale. It is under 1 only for a known target, with re-detection on."""
        least = SPREADS[0] if self._recover and target.hits > 3 and not target.misses else 1.0
        spread = max(self._surprise[0] / USUAL_SURPRISE, least) * spread_after(elapsed)
        return float(min(spread, max(SPREADS[1], spread_after(elapsed))))


@kernel
def _cells(pose: Pose, reach: float) -> tuple[int, int]:
    """Rows and columns of a window whose margin, `reach` boxes, is as many pixels each way."""
    tallness = min(max(math.sqrt(pose.height / pose.width), 0.5), 2.0)
    down, across = reach * CELLS * max(1 / tallness, 0.65), reach * CELLS * max(tallness, 0.65)
    return max(GRID + 2 * int(down), PLACES + 4), max(GRID + 2 * int(across), PLACES + 4)


@kernel
def _coasted(target: TargetState, frames: float) -> Pose:
    """Where the target's velocity takes it in some frames, stopping at the frame's edge."""
    (width, height), (x, y, wide, tall, angle) = target.frame, target.pose
    x = min(max(x + target.velocity[0] * width * frames, min(x, 0.0)), max(x, float(width)))
    y = min(max(y + target.velocity[1] * height * frames, min(y, 0.0)), max(y, float(height)))
    return Pose(x, y, wide, tall, angle)
