from itertools import product

import cv2
import numpy as np

from keepsight.media.images.jpeg import Layouts
from keepsight_service.protocol import unpack
from keepsight_service.sessions.costs import ReadingCosts
from keepsight_service.sessions.pixels import reading_cost
from tests.support.clips import encoded
from tests.support.wire import envelope


def test_a_frame_costs_the_same_whichever_came_before(clip):
    first, second = clip.jpegs[:2]
    messages = [
        first,
        second,
        second + bytes(5000),
        first[:300],
        b"",
        encoded(clip.frames[0], ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, 1),
        encoded(clip.frames[0], ".png"),
        encoded(np.zeros((900, 900, 3), np.uint8)),
        encoded(np.zeros((1100, 1100, 3), np.uint8)),  # over the limit
        envelope(first, format="gray8", width=len(first), height=1),
    ]
    for pair in product(map(unpack, messages), repeat=2):
        costs, layouts = ReadingCosts(), Layouts()
        for frame in pair:
            assert costs.of(frame, layouts, 10**6) == reading_cost(frame, 10**6)
