"""The old place of these two."""

from keepsight.formats.columns import Boxes
from keepsight.formats.trajectories import read_truth

__all__ = ["Boxes", "read_truth"]
