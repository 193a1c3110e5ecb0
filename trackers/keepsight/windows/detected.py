"""What a frame that has detections must show, if it is given as parts."""

from keepsight.detections import Detections
from keepsight.errors import BoxError
from keepsight.geometry import ScaledWindow, Size, Window, checked_box
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.windows.scaling import FINE, scale_for, scaled

CONTEXT = 2.0  # boxes across the window around a detection


def detection_windows(detections: Detections, size: Size, seq: int) -> list[ScaledWindow]:
    """The windows that frame `seq` needs for its detections, beside those of its targets.

    Late detections may have moved anywhere, so they need the whole frame, shrunk as far as the
    smallest allows.
    """
    whole, windows = Window(0, 0, *size), []
    late = detections.seq not in (None, seq)
    for box in detections.boxes:
        try:
            x, y, width, height = checked_box(box, size)
        except BoxError:
            continue
        pose = Pose(x + width / 2, y + height / 2, width, height, 0.0)
        window = whole if late else pose.enlarged(CONTEXT, CONTEXT).bounds(whole)
        windows.append(scaled(window, scale_for(pose, FINE), TargetState(size, pose)))
    if late and windows:
        columns, rows = (max(each[axis] for each in windows) for axis in (4, 5))
        return [ScaledWindow(*whole, columns, rows)]
    return windows
