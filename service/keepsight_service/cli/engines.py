"""Where `keepsight track` has its frames tracked: in this process, or on a server (`remote`)."""

import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import keepsight
from keepsight import Box, Detections
from keepsight.frames import Frame
from keepsight_service.cli import terminal
from keepsight_service.protocol import FrameResult, Header
from keepsight_service.sessions import Limits, Session, TrackerConfig

Answer = Callable[[], FrameResult]
"""Waits for a frame's result. Answers are first called in the order of their frames."""

# A server's limits protect it from strangers; here the machine is the user's own.
_OWN_LIMITS = Limits(max_targets=sys.maxsize, max_cost=sys.maxsize)


class Step(NamedTuple):
    """A frame to track, the boxes to set on it, and the detections that come with it."""

    number: int
    time: float | None
    pixels: Frame
    boxes: Mapping[str, Box]
    detections: Detections | None


class Engine(Protocol):
    @property
    def depth(self) -> int:
        """How many frames it is given before the first of their answers is called."""

    def prepare(self) -> None:
        """Do what is slow, before a camera is opened."""

    def step(self, step: Step) -> Answer:
        """The first step has boxes, or detections."""


class InProcess:
    depth = 1

    def __init__(self, config: TrackerConfig) -> None:
        config.check(_OWN_LIMITS)
        self._config = config
        self._session: Session | None = None

    def prepare(self) -> None:
        with terminal.loading_trackers():
            keepsight.warm_up()

    def step(self, step: Step) -> Answer:
        number, time, pixels, boxes, detections = step
        header = Header(seq=number, timestamp=time, set=dict(boxes) or None, detections=detections)
        if self._session:
            result = self._session.step(pixels, header)
        else:
            self._session = Session.open(
                pixels, [], self._config, header=header, limits=_OWN_LIMITS
            )
            result = self._session.results[-1]
        return lambda: result
