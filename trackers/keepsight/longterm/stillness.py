"""The stage that notices when nothing but sensor noise has changed, so that the box can rest."""

from numpy import float32

from keepsight.boxes.estimator import BoxEstimate
from keepsight.features.colour import opponent_colours
from keepsight.features.sampling import resample
from keepsight.model import StateArrays
from keepsight.native.arrays import Floats2
from keepsight.native.jit import kernel, subroutine
from keepsight.native.structs import Struct
from keepsight.native.vectors import copy
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.windows.views import Views

CHANGE = 0.03  # of the target's contrast; a shift by a 300th of its size changes it this much
NOISE = 0.3  # of its contrast; a larger change is never taken for noise
CHANCE = 0.15  # the correlation between neighbours that noise may show by chance
CONTEXT = 1.25  # boxes across the thumbnail
SIDE = 16  # nodes across it
CALM = 0.015  # in boxes a frame: a box that moves or is corrected less may come to rest
_NONE = 2  # marks that there is no thumbnail


class Stillness(Struct):
    _thumbnail: Floats2

    def __init__(self, arrays: StateArrays) -> None:
        self._thumbnail = arrays.allocate("thumbnail", (SIDE, SIDE), 0, 2)

    @kernel
    def start(self, views: Views, pose: Pose) -> None:
        copy(self._thumbnail, _thumbnail_of(views, pose))

    @kernel
    def holds(self, views: Views, target: TargetState) -> bool:
        if target.misses or self._thumbnail[0, 0] == _NONE:
            return False
        return _differ_by_noise(self._thumbnail, _thumbnail_of(views, target.pose))

    @kernel
    def learn(self, views: Views, target: TargetState, estimate: BoxEstimate) -> None:
        """A box that is still moving, or still being corrected, may not rest yet."""
        (across, down), (width, height), pose = target.velocity, target.frame, target.pose
        speed = max(abs(across) * width / pose.width, abs(down) * height / pose.height)
        if speed < CALM and estimate.correction < CALM:
            self.start(views, pose)
        else:
            self.forget()

    @kernel
    def forget(self) -> None:
        self._thumbnail[0, 0] = _NONE


@subroutine
def _thumbnail_of(views: Views, pose: Pose) -> Floats2:
    pixels, (left, top), step = views.sharpest(pose, CONTEXT, CONTEXT)
    area = pose.shifted(-left, -top).enlarged(CONTEXT, CONTEXT)
    brightness: Floats2 = opponent_colours(resample(pixels, step, area, 2 * SIDE, 2 * SIDE))[0]
    return brightness


@kernel
def _differ_by_noise(thumbnail: Floats2, now: Floats2) -> bool:
    """Noise differs from node to node, so only a real change correlates between neighbours."""
    mean = square = change = shared = float32(0)
    for y in range(SIDE - 1):
        for x in range(SIDE - 1):
            here = now[y, x] - thumbnail[y, x]
            beside = now[y, x + 1] - thumbnail[y, x + 1] + now[y + 1, x] - thumbnail[y + 1, x]
            mean += now[y, x]
            square += now[y, x] * now[y, x]
            change += here * here
            shared += here * beside * float32(0.5)
    contrast = square - mean * mean / (SIDE - 1) ** 2 + 1e-4
    return bool(change < NOISE**2 * contrast and shared < CHANGE**2 * contrast + CHANCE * change)
