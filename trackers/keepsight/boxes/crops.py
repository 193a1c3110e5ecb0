"""The network's input: the part of a search window that is twice the box each way."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from keepsight.features.colour import OUTSIDE
from keepsight.features.grids import moved, offset
from keepsight.features.search_crop import CELLS, SearchCrop, in_nodes
from keepsight.native.arrays import Floats3
from keepsight.native.jit import kernel, subroutine
from keepsight.pose import Pose

PLACES = 2 * CELLS
"""Cells along each side of a crop. The network has a feature vector for each."""
SIDE = 4 * PLACES
"""Samples along each side."""
HINTS = 5

Edges = tuple[float, float, float, float]
"""Left, top, right and bottom, in boxes from a crop's centre."""


class BoxCrop(NamedTuple):
    box: Pose
    """The middle half of the crop."""
    image: Floats3
    """3 × 64 × 64 samples."""
    hints: Floats3
    """At each place: its four nodes' colour posterior, and 1 if outside the frame."""


@subroutine
def crop_at(search_crop: SearchCrop, pose: Pose) -> BoxCrop:
    """The crop around a pose, in whole nodes of the search crop, so nothing is resampled."""
    (rows, columns), region = search_crop.bins.shape, search_crop.region
    x, y, _, _ = in_nodes(search_crop, pose)
    left = min(max(int(x + 0.5) - PLACES, 0), columns - 2 * PLACES)
    top = min(max(int(y + 0.5) - PLACES, 0), rows - 2 * PLACES)
    image = np.empty((3, SIDE, SIDE), np.float32)
    for plane in range(3):
        for row in range(SIDE):
            samples = search_crop.planes[plane, 2 * top + row, 2 * left :]
            for i in range(SIDE):
                image[plane, row, i] = samples[i]
    hints = np.zeros((PLACES, PLACES, HINTS), np.float32)
    for row in range(2 * PLACES):
        posterior, bins = (
            search_crop.posterior[top + row, left:],
            search_crop.bins[top + row, left:],
        )
        places, upper = hints[row // 2], 2 * (row % 2)
        for i in range(2 * PLACES):
            places[i // 2, upper + i % 2] = posterior[i]
            places[i // 2, 4] += float32(0.25) * float32(bins[i] == OUTSIDE)
    centre = moved(region, (left + PLACES) / columns - 0.5, (top + PLACES) / rows - 0.5)
    width, height = region.width * PLACES / columns, region.height * PLACES / rows
    return BoxCrop(Pose(centre.x, centre.y, width, height, region.angle), image, hints)


@kernel
def edges_of(box: Pose, pose: Pose) -> Edges:
    """Where a pose lies in the crop around `box`."""
    across, down = offset(box, pose)
    half_width, half_height = pose.width / box.width / 2, pose.height / box.height / 2
    return across - half_width, down - half_height, across + half_width, down + half_height
