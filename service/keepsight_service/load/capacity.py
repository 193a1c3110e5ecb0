"""The search for the most streams that a server carries within a latency goal."""

from collections.abc import Callable


def find_capacity(meets_goal: Callable[[int], bool], start: int = 1) -> int:
    """Double the number of streams until the goal is missed, then bisect to within 5%.

    Returns the most that were seen to meet it, or 0 if one stream is too many.
    """
    met, missed = 0, start
    while meets_goal(missed):
        met, missed = missed, 2 * missed
    while missed - met > max(1, met // 20):
        middle = (met + missed) // 2
        if meets_goal(middle):
            met = middle
        else:
            missed = middle
    return met
