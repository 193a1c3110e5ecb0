"""A caller's detector, run beside a session's frames so that it holds none of them up."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from typing import Any

from keepsight.detections import AnyDetections, Detections, as_detections
from keepsight_service.client.frames import Image
from keepsight_service.worker import Worker

logger = logging.getLogger(__name__)

Detector = Callable[[Any], AnyDetections]
"""A detector is given a copy of a frame's image."""


class BackgroundDetector:
    """Runs `detect` on one frame at a time, and skips those that are sent while it is busy."""

    def __init__(self, max_lateness: int) -> None:
        self.detect: Detector | None = None
        self._max_lateness = max_lateness
        self._worker: Worker | None = None
        self._run: Future[Detections] | None = None
        self._announced = not max_lateness

    def offer(self, image: Image, seq: int) -> None:
        if self.detect and not self._run:
            self._worker = self._worker or Worker()
            self._run = self._worker.submit(_detect, self.detect, copy(image), seq)

    def collect(self, last_seq: int) -> Detections | None:
        """What it has found, if it has finished. Raises what it raised.

        The first call gives empty detections instead. They tell the server to start keeping the
        past frames that late detections need.
        """
        if self.detect and not self._announced:
            self._announced = True
            return Detections(seq=last_seq)  # named by seq, so they count as no miss
        if not (self._run and self._run.done()):
            return None
        run, self._run = self._run, None
        return run.result()

    def is_in_time(self, detections: Detections, seq: int) -> bool:
        """Whether detections may go with frame `seq`. The server refuses it if they are late."""
        lateness = seq - (detections.seq or 0)
        if lateness > self._max_lateness:
            logger.warning(
                "detections were dropped for being %d frames late; the limit is %d",
                lateness,
                self._max_lateness,
            )
        return 0 <= lateness <= self._max_lateness


def _detect(detect: Detector, image: Image, seq: int) -> Detections:
    return as_detections(detect(image)).with_seq(seq)
