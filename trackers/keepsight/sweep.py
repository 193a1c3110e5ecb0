"""Shares the search for a lost target out over frames, so that each frame's cost is bounded."""

import math

from keepsight.track import Track
from keepsight.vision.pose import Pose
from keepsight.vision.sight import CELLS, GRID

_TILE = 36  # cells of travel across a tile; larger ones fall out of the CPU's cache
_TILES_A_FRAME = 3  # at the target's last size; one more tries it nearer or further
_OTHER_SCALES = (0.75, 1.33)

Tile = tuple[Pose, tuple[int, int]]
"""A box of the target's size at the tile's centre, and the tile's rows and columns of cells."""


def tiles(track: Track) -> list[Tile]:
    """Those to search in this frame."""
    first = track.misses * _TILES_A_FRAME
    usual = {_tile(track, 1.0, first + turn) for turn in range(_TILES_A_FRAME)}
    return [*sorted(usual), _tile(track, _OTHER_SCALES[track.misses % 2], track.misses // 2)]


def _tile(track: Track, scale: float, index: int) -> Tile:
    width, height = track.pose.width * scale, track.pose.height * scale
    columns = math.ceil(track.frame.width / width * CELLS / _TILE)
    rows = math.ceil(track.frame.height / height * CELLS / _TILE)
    row, column = divmod(index % (rows * columns), columns)
    step_x, step_y = track.frame.width / columns, track.frame.height / rows
    centre = Pose((column + 0.5) * step_x, (row + 0.5) * step_y, width, height, track.pose.angle)
    return centre, (_cells(step_y / height), _cells(step_x / width))


def _cells(boxes: float) -> int:
    return GRID + 2 * max(math.ceil(boxes * CELLS / 2), 2)
