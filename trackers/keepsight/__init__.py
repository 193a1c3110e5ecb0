"""Object tracking on the CPU. Start with `create`, or `MultiTracker` for several targets."""

from keepsight.detections import Detections
from keepsight.errors import KeepsightError
from keepsight.geometry import Box, ScaledWindow, Size, Window
from keepsight.multi import MultiTracker, Target
from keepsight.result import Result, Status
from keepsight.tracker import Tracker, create, restore, warm_up
from keepsight.windows.part import Part

__all__ = [
    "Box",
    "Detections",
    "KeepsightError",
    "MultiTracker",
    "Part",
    "Result",
    "ScaledWindow",
    "Size",
    "Status",
    "Target",
    "Tracker",
    "Window",
    "create",
    "restore",
    "warm_up",
]
