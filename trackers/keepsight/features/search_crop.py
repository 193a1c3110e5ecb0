"""A search window's samples, and what colour and motion say about each of its nodes.

The window is resampled so that the target is 32 samples each way. A node is 2 × 2 samples, and a
cell is 2 × 2 nodes.
"""

from typing import NamedTuple

import numpy as np

from keepsight.features import colour
from keepsight.features.grids import Affine, offset, overlay
from keepsight.features.sampling import extent, resample
from keepsight.native.arrays import Floats2, Floats3, Pixels, Words2
from keepsight.native.jit import kernel
from keepsight.pose import Pose

CELLS = 8
"""Across the target each way, whatever its size and shape."""


class SearchCrop(NamedTuple):
    region: Pose
    planes: Floats3
    """Blue, green and red at each sample."""
    opponents: Floats3
    """Brightness and two colour opponents at each node."""
    bins: Words2
    """Each node's colour bin, or `OUTSIDE` beyond the frame."""
    posterior: Floats2
    """The chance, by its colour, that each node is the target's."""
    motion: Floats2
    """From 0 to 1: how much each node moves against the background."""
    grey: bool
    """Whether it has no colour, as from a camera at night. Models are then read as grey too."""


@kernel
def sample_search_crop(
    pixels: Pixels,
    corner: tuple[float, float],
    step: tuple[float, float],
    histograms: Floats2,
    region: Pose,
    cells: tuple[int, int],
) -> SearchCrop:
    """Resample a region of the pixels to rows × columns `cells`. Motion is left at 0."""
    (rows, columns), (left, top) = cells, corner
    local = Pose(region.x - left, region.y - top, region.width, region.height, region.angle)
    planes = resample(pixels, step, local, 4 * rows, 4 * columns)
    opponents = colour.opponent_colours(planes)
    bins = colour.colour_bins(opponents)
    height, width, _ = pixels.shape
    whole = extent(pixels, step)
    _mark_outside(bins, overlay(local, bins.shape, whole, (height, width)), width, height)
    grey = colour.is_grey(opponents)
    posterior = colour.posterior(bins, colour.grey_histograms(histograms) if grey else histograms)
    return SearchCrop(
        region, planes, opponents, bins, posterior, np.zeros(bins.shape, np.float32), grey
    )


@kernel
def _mark_outside(bins: Words2, grid: Affine, width: int, height: int) -> None:
    """The frame is convex, so each row is marked from its two ends inwards."""
    rows, columns = bins.shape
    for row in range(rows):
        for column, step in ((0, 1), (columns - 1, -1)):
            while 0 <= column < columns:
                x = grid.x + row * grid.x_per_row + column * grid.x_per_column
                y = grid.y + row * grid.y_per_row + column * grid.y_per_column
                if -0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5:
                    break
                bins[row, column] = colour.OUTSIDE
                column += step


@kernel
def in_nodes(crop: SearchCrop, pose: Pose) -> tuple[float, float, float, float]:
    """A pose's centre and size on the window's grid."""
    (rows, columns), region = crop.bins.shape, crop.region
    across, down = offset(region, pose)
    width, height = pose.width / region.width * columns, pose.height / region.height * rows
    return (across + 0.5) * columns, (down + 0.5) * rows, width, height
