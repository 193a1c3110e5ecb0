"""Where `keepsight track` has its frames tracked: in this process, or on a server."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import Protocol

import keepsight
from keepsight import Box, Detections
from keepsight.frames import Frame
from keepsight.media.base import Source, TimedFrame
from keepsight_service.cli import terminal
from keepsight_service.protocol import FrameResult, Header
from keepsight_service.sessions import Limits, Session, TrackerConfig

Answer = Callable[[], FrameResult]
"""Waits for a frame's result. Answers are first called in the order of their frames."""

# A server's limits protect it from strangers; here the machine is the user's own.
_OWN_LIMITS = Limits(max_targets=sys.maxsize, max_cost=sys.maxsize)


class Engine(Protocol):
    @property
    def depth(self) -> int:
        """How many frames it is given before the first of their answers is called."""

    def prepare(self) -> None:
        """Do what is slow, before a camera is opened."""

    def step(
        self,
        frame: TimedFrame,
        pixels: Frame,
        boxes: Mapping[str, Box],
        detections: Detections | None,
    ) -> Answer:
        """Track a frame, after setting `boxes` on it. The first call has some, or `detections`."""


class InProcess:
    depth = 1

    def __init__(self, config: TrackerConfig) -> None:
        config.check(_OWN_LIMITS)
        self._config = config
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
    ) -> Answer:
        header = Header(
            seq=frame.number, timestamp=frame.time, set=dict(boxes) or None, detections=detections
        )
        if self._session:
            result = self._session.step(pixels, header)
        else:
            self._session = Session.open(
                pixels, [], self._config, header=header, limits=_OWN_LIMITS
            )
            result = self._session.results[-1]
        return lambda: result


class OnServer:
    """The session closes with `stack`. `announce` is given its id once it is open."""

    def __init__(
        self,
        config: TrackerConfig,
        source: Source,
        url: str,
        api_key: str | None,
        stack: ExitStack,
        announce: Callable[[str], None],
    ) -> None:
        from keepsight_service import client  # imported late, to keep other runs' start quick

        self._config, self._stack, self._announce = config, stack, announce
        self._client = stack.enter_context(client.Client(url, api_key))
        self._source = source
        self._session: client.Session | None = None
        self._first = 0  # the session counts its frames from its own first

    @property
    def depth(self) -> int:
        """Results must not wait for the next frames of a camera or a pipe."""
        from keepsight_service.client.conversation import DEFAULT_DEPTH

        return DEFAULT_DEPTH if self._source.can_reopen else 1

    def prepare(self) -> None:
        pass

    def step(
        self,
        frame: TimedFrame,
        pixels: Frame,
        boxes: Mapping[str, Box],
        detections: Detections | None,
    ) -> Answer:
        from keepsight_service import client

        if self._session:
            session = self._session
            seq = frame.number - self._first
            session.send(client.Frame(pixels, seq, frame.time, boxes or None, detections))
            return cache(lambda: self._renumbered(session.receive()))
        session = self._client.open(pixels, boxes, detections=detections, **vars(self._config))
        self._session = self._stack.enter_context(session)
        self._first = frame.number
        self._announce(session.id)
        return lambda: FrameResult(
            seq=frame.number,
            timestamp=frame.time,
            targets=session.info.targets,
            window=session.info.window,
            windows=session.info.windows,
            dropped=[],
            timing=session.info.timing,
        )

    def _renumbered(self, result: FrameResult) -> FrameResult:
        saved = None if result.checkpoint is None else result.checkpoint + self._first
        return replace(result, seq=result.seq + self._first, checkpoint=saved)
