"""Allows for parts that come late.

A caller that sends frames ahead cuts each one by the windows of an earlier result. A lost target's
search jumps about the frame, so those parts may not show the place that it now wants to search.
"""

from typing import NamedTuple

from keepsight.geometry import Window
from keepsight.pose import Pose
from keepsight.target import TargetState
from keepsight.windows.views import Views

MAX_FRAMES_AHEAD = 16
"""The most frames between a result and the frame that is cut by its windows."""


class Search(NamedTuple):
    aim: Pose
    """The middle of the search window."""
    displaced: bool
    """Whether that is not the place that was wanted, which later parts will show."""


def search_within(views: Views, aim: Pose, needed: Window, target: TargetState) -> Search:
    """Search at `aim` if a view shows what is `needed` there, and otherwise in the close view."""
    close = views.close.window()
    if not target.lost or close.covers(needed) or views.wide.window().covers(needed):
        return Search(aim, False)
    x, y = close.x + close.width / 2, close.y + close.height / 2
    return Search(aim.shifted(x - aim.x, y - aim.y), True)
