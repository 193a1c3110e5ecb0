"""Shares the search for a lost target out over frames, so that each frame's cost is bounded."""

import math
from collections.abc import Iterator

from keepsight.track import Track
from keepsight.vision.pose import Pose
from keepsight.vision.sight import CELLS, GRID

_TILE = 36  # cells of travel across a tile; larger ones fall out of the CPU's cache
_TILES_A_FRAME = 4
_SCALES = (1.0, 0.75, 1.0, 1.33)  # of successive passes: a target may come back nearer or further


def tiles(track: Track) -> Iterator[tuple[Pose, tuple[int, int]]]:
    """This frame's tiles, each as a box of the target's size at its centre, and its cells."""
    grids = [_grid(track, scale) for scale in _SCALES]
    cycle = sum(rows * columns for rows, columns in grids)
    for turn in range(_TILES_A_FRAME):
        index = (track.misses * _TILES_A_FRAME + turn) % cycle
        for scale, (rows, columns) in zip(_SCALES, grids, strict=True):
            if index < rows * columns:
                yield _tile(track, scale, rows, columns, index)
                break
            index -= rows * columns


def _grid(track: Track, scale: float) -> tuple[int, int]:
    span = scale * _TILE / CELLS
    rows = math.ceil(track.frame.height / (track.pose.height * span))
    return rows, math.ceil(track.frame.width / (track.pose.width * span))


def _tile(
    track: Track, scale: float, rows: int, columns: int, index: int
) -> tuple[Pose, tuple[int, int]]:
    row, column = divmod(index, columns)
    step_x, step_y = track.frame.width / columns, track.frame.height / rows
    width, height = track.pose.width * scale, track.pose.height * scale
    centre = Pose((column + 0.5) * step_x, (row + 0.5) * step_y, width, height, track.pose.angle)
    return centre, (_cells(step_y / height), _cells(step_x / width))


def _cells(boxes: float) -> int:
    return GRID + 2 * max(math.ceil(boxes * CELLS / 2), 2)
