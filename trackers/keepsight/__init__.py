"""Object tracking on the CPU. Start with `create`."""

from keepsight.errors import KeepsightError
from keepsight.geometry import Box, Size, Window
from keepsight.result import Result, Status
from keepsight.tracker import Tracker, create, restore, warm_up

__all__ = [
    "Box",
    "KeepsightError",
    "Result",
    "Size",
    "Status",
    "Tracker",
    "Window",
    "create",
    "restore",
    "warm_up",
]
