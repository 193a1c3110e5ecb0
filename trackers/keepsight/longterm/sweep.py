"""Where a lost target is searched for on each turn: one tile of the frame after another."""

import math
from typing import NamedTuple

from keepsight.geometry import Size
from keepsight.native.jit import kernel
from keepsight.pose import Pose

LIKELY_EVERY = 3  # one turn in this many searches around the target's last place
TILE = 10.0  # a tile's side, in boxes; a larger tile would not fit in the CPU's cache
SCALES = 1.0, 0.65, 1.0, 1.5  # the target's size is multiplied by each in turn


class Tile(NamedTuple):
    """Boxes of the size of `box`, with centres up to `across` and `down` pixels from its own."""

    box: Pose
    across: float
    down: float

    @kernel
    def area(self, margin: float) -> Pose:
        """The rectangle of those centres, widened by `margin` boxes on each side."""
        x, y, width, height, _ = self.box
        return Pose(
            x, y, 2 * (self.across + margin * width), 2 * (self.down + margin * height), 0.0
        )


@kernel
def tile_around(pose: Pose) -> Tile:
    return Tile(pose, TILE / 2 * pose.width, TILE / 2 * pose.height)


class Sweep(NamedTuple):
    """A search of the whole frame, which goes through every tile at each of the `SCALES`."""

    likely: Pose
    frame: Size
    tiles: int
    """How many there are, at all scales together."""

    @kernel
    def tile_of_turn(self, turn: int) -> Tile:
        if not turn % LIKELY_EVERY:
            return tile_around(self.likely)
        index = (turn - turn // LIKELY_EVERY) % self.tiles
        for scale in SCALES:
            size = self.likely.enlarged(scale, scale)
            index -= _count_tiles(size, self.frame)
            if index < 0:
                break
        return tile_at(size, self.frame, -1 - index)


@kernel
def plan_sweep(likely: Pose, frame: Size) -> Sweep:
    tiles = 0
    for scale in SCALES:
        tiles += _count_tiles(likely.enlarged(scale, scale), frame)
    return Sweep(likely, frame, tiles)


@kernel
def tile_at(size: Pose, frame: Size, index: int) -> Tile:
    rows, columns = tiling(size, frame)
    across, down = frame.width / columns, frame.height / rows
    x, y = (index % columns + 0.5) * across, (index // columns + 0.5) * down
    return Tile(Pose(x, y, size.width, size.height, 0.0), across / 2, down / 2)


@kernel
def tiling(size: Pose, frame: Size) -> tuple[int, int]:
    return math.ceil(frame.height / TILE / size.height), math.ceil(frame.width / TILE / size.width)


@kernel
def _count_tiles(size: Pose, frame: Size) -> int:
    rows, columns = tiling(size, frame)
    return rows * columns
