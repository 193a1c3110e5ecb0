"""A caller's detector, run beside a session's frames so that it holds none of them up."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from typing import Any

from keepsight import Detections
from keepsight.errors import DetectionsError
from keepsight_service.client.frames import Image

logger = logging.getLogger(__name__)

Detector = Callable[[Any], Detections]
"""It is given a copy of a frame's image."""


class BackgroundDetector:
    """Runs `detect` on one frame at a time, each time on the first that is sent once it is free."""

    def __init__(self, max_lateness: int) -> None:
        self.detect: Detector | None = None
        self._max_lateness = max_lateness
        self._run: Future[Detections] | None = None
        self._announced = not max_lateness

    def offer(self, image: Image, seq: int) -> None:
        if self.detect and not self._run:
            self._run = Future()
            arguments = self._run, self.detect, copy(image), seq
            threading.Thread(target=_detect_into, args=arguments, daemon=True).start()

    def collect(self, last_seq: int) -> Detections | None:
        """What it has found, if it has finished. Raises what it raised.

        An empty run comes first: it has the session keep the frames that late answers need.
        """
        if self.detect and not self._announced:
            self._announced = True
            return Detections(seq=last_seq)  # not a miss, if that frame had detections
        if not (self._run and self._run.done()):
            return None
        run, self._run = self._run, None
        return run.result()

    def is_in_time(self, detections: Detections, seq: int) -> bool:
        """Whether they may go with frame `seq`. A frame must not be refused for their sake."""
        lateness = seq - (detections.seq or 0)
        if lateness > self._max_lateness:
            logger.warning(
                "detections were dropped for being %d frames late; the limit is %d",
                lateness,
                self._max_lateness,
            )
        return 0 <= lateness <= self._max_lateness


def _detect_into(run: Future[Detections], detect: Detector, image: Image, seq: int) -> None:
    try:
        if not isinstance(found := detect(image), Detections):
            raise DetectionsError(
                f"a detector must return a keepsight.Detections, not {type(found).__name__}"
            )
        run.set_result(Detections(found.boxes, found.scores, found.labels, seq))
    except BaseException as error:
        run.set_exception(error)
