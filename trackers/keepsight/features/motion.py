"""What moves against the background, between the last accepted frame and this one."""

from numpy import float32

from keepsight.features.grids import vertex
from keepsight.features.sampling import bilinear
from keepsight.native.arrays import Floats2
from keepsight.native.jit import kernel
from keepsight.native.simd import LANES, larger, load, smaller, splat, total

SHAKE = 7
"""The largest camera movement looked for, in nodes. `before` has this margin on each side."""
UNKNOWN = -1000.0
"""Marks where the earlier window did not reach; whatever is interpolated from it is negative."""
_OUTLIER = 0.1  # the most that one node's change counts against a camera shift


@kernel
def measure_motion(now: Floats2, before: Floats2, changes: Floats2) -> None:
    """Fill `changes` with each node's change, from 0 to 1, once the camera's shift is undone."""
    x, y = _camera_shift(now, before)
    left, top = int(x), int(y)
    right, down = float32(x - left), float32(y - top)
    summed = float32(0)
    for row in range(now.shape[0]):
        upper, lower = before[row + top, left:], before[row + top + 1, left:]
        for i in range(now.shape[1]):
            earlier = bilinear(upper[i], upper[i + 1], lower[i], lower[i + 1], right, down)
            changes[row, i] = abs(now[row, i] - earlier) if earlier >= 0 else float32(0)
            summed += changes[row, i]
    usual = float32(3 * summed / now.size + 0.01)
    for row in range(now.shape[0]):
        for i in range(now.shape[1]):
            changes[row, i] /= changes[row, i] + usual


@kernel
def _camera_shift(now: Floats2, before: Floats2) -> tuple[float, float]:
    """The corner of the part of `before` that is most like `now`: on a grid, then more finely."""
    best, best_x, best_y = _mismatch(now, before, SHAKE, SHAKE), SHAKE, SHAKE
    for step, count in ((2, 2), (1, 1)):
        centre_x, centre_y = best_x, best_y
        for y in range(centre_y - step * count, centre_y + step * count + 1, step):
            for x in range(centre_x - step * count, centre_x + step * count + 1, step):
                mismatch = _mismatch(now, before, x, y)
                if mismatch < best:
                    best, best_x, best_y = mismatch, x, y
    x, y = best_x, best_y
    across = vertex(-_mismatch(now, before, x - 1, y), -best, -_mismatch(now, before, x + 1, y))
    down = vertex(-_mismatch(now, before, x, y - 1), -best, -_mismatch(now, before, x, y + 1))
    return x + across, y + down


@kernel
def _mismatch(now: Floats2, before: Floats2, left: int, top: int) -> float:
    """Capped differences, so that the target and other movers count for little."""
    rows, columns = now.shape
    summed = splat(0.0)
    for row in range(SHAKE, rows - SHAKE, 2):
        for i in range(
            (columns - 2 * SHAKE) % LANES // 2 + SHAKE, columns - SHAKE - LANES + 1, LANES
        ):
            change = load(now, row * columns + i) - load(
                before, (row + top) * before.shape[1] + left + i
            )
            summed += smaller(larger(change, 0.0 - change), _OUTLIER)
    return float(total(summed))
