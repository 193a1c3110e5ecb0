"""Where a lost target is searched for on each turn: one tile of the frame after another."""

import math
from typing import NamedTuple

from keepsight.geometry import Size
from keepsight.native.jit import kernel, lean
from keepsight.pose import Pose

LIKELY_EVERY = 3  # turns, one of which goes to where it was last
TILE = 10.0  # boxes of travel across a tile; a larger one falls out of the CPU's cache
SCALES = 1.0, 0.65, 1.0, 1.5  # of the target's size, for one sweep of the frame after another


class Tile(NamedTuple):
    """Boxes like `box` are looked for with their centres within some pixels of its own."""

    box: Pose
    across: float
    down: float

    @lean
    def area(self, margin: float) -> Pose:
        """Of those centres, with a margin in boxes."""
        x, y, width, height, _ = self.box
        return Pose(
            x, y, 2 * (self.across + margin * width), 2 * (self.down + margin * height), 0.0
        )


@lean
def tile_around(pose: Pose) -> Tile:
    return Tile(pose, TILE / 2 * pose.width, TILE / 2 * pose.height)


@kernel
def tile_of_turn(likely: Pose, frame: Size, turn: int) -> Tile:
    """Turns go through every tile at each size."""
    if not turn % LIKELY_EVERY:
        return tile_around(likely)
    tiles = 0
    for scale in SCALES:
        tiles += _count_tiles(likely.enlarged(scale, scale), frame)
    index = (turn - turn // LIKELY_EVERY) % tiles
    for scale in SCALES:
        size = likely.enlarged(scale, scale)
        index -= _count_tiles(size, frame)
        if index < 0:
            break
    return tile_at(size, frame, -1 - index)


@lean
def tile_at(size: Pose, frame: Size, index: int) -> Tile:
    rows, columns = tiling(size, frame)
    across, down = frame.width / columns, frame.height / rows
    x, y = (index % columns + 0.5) * across, (index // columns + 0.5) * down
    return Tile(Pose(x, y, size.width, size.height, 0.0), across / 2, down / 2)


@lean
def tiling(size: Pose, frame: Size) -> tuple[int, int]:
    return math.ceil(frame.height / TILE / size.height), math.ceil(frame.width / TILE / size.width)


@lean
def _count_tiles(size: Pose, frame: Size) -> int:
    rows, columns = tiling(size, frame)
    return rows * columns
