"""Keepsight's trackers behind the interfaces of other tools."""

from typing import TYPE_CHECKING

from keepsight.adapters.opencv import OpenCVTracker
from keepsight.adapters.supervision import to_supervision

if TYPE_CHECKING:
    from keepsight.adapters.got10k import Got10kTracker

__all__ = ["Got10kTracker", "OpenCVTracker", "to_supervision"]


def __getattr__(name: str) -> type:
    # Imported on first use, so that only its own users need the got10k package.
    if name == "Got10kTracker":
        from keepsight.adapters.got10k import Got10kTracker

        return Got10kTracker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
