"""Where `keepsight track` has its frames tracked: in this process, or on a server."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Protocol

import keepsight
from keepsight import Box, Detections
from keepsight.media.base import Frame, TimedFrame
from keepsight_service.cli import terminal
from keepsight_service.protocol import FrameResult, Header
from keepsight_service.sessions import Limits, Recipe, Session

# A server's limits protect it from strangers; here the machine is the user's own.
_OWN_LIMITS = Limits(max_targets=sys.maxsize, max_cost=sys.maxsize)


class Engine(Protocol):
    def prepare(self) -> None:
        """Do what is slow, before a camera is opened."""

    def step(
        self,
        frame: TimedFrame,
        pixels: Frame,
        boxes: Mapping[str, Box],
        detections: Detections | None,
    ) -> FrameResult:
        """Track a frame, after setting `boxes` on it. The first call has some, or `detections`."""


class InProcess:
    def __init__(self, recipe: Recipe) -> None:
        recipe.check(_OWN_LIMITS)
        self._recipe = recipe
        self._session: Session | None = None

    def prepare(self) -> None:
        with terminal.loading_trackers():
            keepsight.warm_up()

    def step(
        self,
        frame: TimedFrame,
        pixels: Frame,
        boxes: Mapping[str, Box],
        detections: Detections | None,
    ) -> FrameResult:
        header = Header(
            seq=frame.number, timestamp=frame.time, set=dict(boxes) or None, detections=detections
        )
        if self._session:
            return self._session.step(pixels, header)
        self._session = Session.open(pixels, [], self._recipe, header=header, limits=_OWN_LIMITS)
        return self._session.results[-1]


class OnServer:
    """The session closes with `stack`. `announce` is given its id once it is open."""

    def __init__(
        self,
        recipe: Recipe,
        url: str,
        api_key: str | None,
        stack: ExitStack,
        announce: Callable[[str], None],
    ) -> None:
        from keepsight_service import client  # not worth its import time in process

        self._recipe, self._stack, self._announce = recipe, stack, announce
        self._client = stack.enter_context(client.Client(url, api_key))
        self._session: client.Session | None = None
        self._first = 0  # the session counts its frames from its own first

    def prepare(self) -> None:
        pass

    def step(
        self,
        frame: TimedFrame,
        pixels: Frame,
        boxes: Mapping[str, Box],
        detections: Detections | None,
    ) -> FrameResult:
        if self._session:
            result = self._session.update(
                pixels,
                seq=frame.number - self._first,
                timestamp=frame.time,
                set=boxes or None,
                detections=detections,
            )
            saved = None if result.checkpoint is None else result.checkpoint + self._first
            return replace(result, seq=frame.number, checkpoint=saved)
        session = self._client.open(pixels, boxes, detections=detections, **vars(self._recipe))
        self._session, self._first = self._stack.enter_context(session), frame.number
        self._announce(session.id)
        return FrameResult(
            seq=frame.number,
            timestamp=frame.time,
            targets=session.info.targets,
            window=session.info.window,
            windows=session.info.windows,
            dropped=[],
            timing=session.info.timing,
        )
