"""When to try again after a failure, and when to give up."""

import random
from time import monotonic

_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.01, 2.0


class Backoff:
    """Delays that double, with jitter, for `seconds` from the first failure in a row.

    It holds times rather than sleeping, so a wait that is cancelled goes on in the next call.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._failing_since: float | None = None
        self._retry_at = 0.0

    def is_failing(self) -> bool:
        return self._failing_since is not None

    def schedule_retry(self, least_delay: float = 0) -> bool:
        """Record a failure. Returns False if it is time to give up."""
        now = monotonic()
        if self._failing_since is None:
            self._failing_since = now
        failing_for = now - self._failing_since
        delay = min(failing_for + _FIRST_DELAY_S, _LONGEST_DELAY_S) * random.uniform(0.5, 1)
        self._retry_at = min(now + max(delay, least_delay), self._failing_since + self._seconds)
        return failing_for < self._seconds

    def delay(self) -> float:
        """The seconds that are left until the next try."""
        return max(self._retry_at - monotonic(), 0)

    def reset(self) -> None:
        self._failing_since, self._retry_at = None, 0
