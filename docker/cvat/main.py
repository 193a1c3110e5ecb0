"""A CVAT tracker, as a nuclio function. It keeps nothing: each state is a tracker's snapshot."""

import base64
import binascii
import os
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

import keepsight
from keepsight.media.images import decode_image
from keepsight.media.images.pages import decode_tiff, is_tiff

TRACKER = os.environ.get("KEEPSIGHT_TRACKER", "fssl-ct")


def init_context(context: Any) -> None:
    keepsight.warm_up()


def handler(context: Any, event: Any) -> tuple[int, dict[str, Any]]:
    """Answer with a status and a JSON body. `event.body` has `image`, `shapes` and `states`."""
    request = event.body
    try:
        image = base64.b64decode(request.get("image") or "")
        frame = decode_tiff(image) if is_tiff(image) else decode_image(image).pixels
        targets = zip_longest(request.get("shapes") or [], request.get("states") or [])
        trackers = [_advance(frame, shape, state) for shape, state in targets]
    except (keepsight.KeepsightError, binascii.Error) as error:
        return 400, {"detail": str(error)}
    boxes = [tracker.result.box for tracker in trackers]
    return 200, {
        "shapes": [[x, y, x + width, y + height] for x, y, width, height in boxes],
        "states": [base64.b64encode(tracker.snapshot()).decode() for tracker in trackers],
    }


def _advance(
    frame: NDArray[np.uint8], shape: list[float] | None, state: str | None
) -> keepsight.Tracker:
    # Older CVAT releases send the previous shape beside a state; the state has it too.
    if state:
        tracker = keepsight.restore(base64.b64decode(state))
        tracker.update(frame)
        return tracker
    if shape is None or len(shape) != 4:
        raise keepsight.KeepsightError("a target needs a state or a shape [x1, y1, x2, y2]")
    left, top, right, bottom = shape
    tracker = keepsight.create(TRACKER)
    tracker.init(frame, (left, top, right - left, bottom - top))
    return tracker
