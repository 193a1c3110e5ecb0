"""Object tracking on the CPU."""

from keepsight.errors import KeepsightError
from keepsight.geometry import Box, Size, Window
from keepsight.result import Result, Status

__all__ = ["Box", "KeepsightError", "Result", "Size", "Status", "Window"]
