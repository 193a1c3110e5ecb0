"""`keepsight track --server`: one run of results, through as many sessions as it takes."""

import threading
from collections import deque
from dataclasses import replace
from functools import cache
from typing import Self

import typer

from keepsight import Detections
from keepsight.media.base import Source
from keepsight.media.live import RECONNECT_SECONDS, retry_notice
from keepsight_service import client
from keepsight_service.cli import terminal
from keepsight_service.cli.carryover import Carryover
from keepsight_service.cli.engines import Answer, Step
from keepsight_service.client.backoff import Backoff
from keepsight_service.client.conversation import DEFAULT_DEPTH
from keepsight_service.protocol import Code, FrameResult, ServiceError
from keepsight_service.sessions import TrackerConfig

_SESSION_LOST = Code.SESSION_NOT_FOUND, Code.REPLAY_UNAVAILABLE


class OnServer:
    """The client mends a broken connection. This waits for the first, and replaces lost sessions.

    Args:
        reconnect_seconds: How long to wait for a server that is down. Unless it is given, a
            recording does not wait at the start, when the URL is more likely wrong.
        stop: Ends a wait.
    """

    def __init__(
        self,
        config: TrackerConfig,
        source: Source,
        url: str,
        api_key: str | None,
        name: str | None,
        reconnect_seconds: float | None,
        stop: threading.Event,
    ) -> None:
        self._config, self._source, self._name, self._stop = config, source, name, stop
        self._asked_to_wait = reconnect_seconds is not None
        self._patience = RECONNECT_SECONDS if reconnect_seconds is None else reconnect_seconds
        self._client = client.Client(url, api_key, reconnect_seconds=self._patience)
        self._session: client.Session | None = None
        self._first = 0  # the session counts its frames from its own first
        self._unanswered: deque[Step] = deque()
        self._carryover = Carryover()
        self._in_trouble = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._client:
            self._close_session()

    @property
    def depth(self) -> int:
        """Results must not wait for the next frames of a camera or a pipe."""
        return DEFAULT_DEPTH if self._source.can_reopen else 1

    def prepare(self) -> None:
        pass

    def step(self, step: Step) -> Answer:
        self._unanswered.append(step)
        answer = cache(self._answer)
        if self._session:
            self._send(self._session, step)
        else:
            answer()  # so that a refusal comes before any output is replaced
        return answer

    def _answer(self) -> FrameResult:
        result = self._retrying()
        step = self._unanswered.popleft()
        self._carryover.note(step, result.targets)
        if self._in_trouble:
            self._in_trouble = False
            terminal.complain("the server is answering")
        saved = None if result.checkpoint is None else result.checkpoint + self._first
        return replace(result, seq=step.number, timestamp=step.time, checkpoint=saved)

    def _retrying(self) -> FrameResult:
        """The result of the oldest unanswered frame."""
        waits = self._session or self._source.live or self._asked_to_wait
        backoff = Backoff(self._patience if waits else 0)
        while True:
            try:
                return self._session.receive(self._note_failure) if self._session else self._open()
            except ServiceError as error:
                # With a session, the client has already waited for a server that is unreachable.
                is_down = error.code == Code.UNREACHABLE and not self._session
                if not ((is_down or error.code in _SESSION_LOST) and backoff.schedule_retry()):
                    raise
                self._close_session()
                self._stop.wait(backoff.delay())
                self._note_failure(error)

    def _open(self) -> FrameResult:
        """Start a session on the targets of the last, if any, and send it the unanswered frames."""
        carried, config = self._carryover.steps(), self._config
        first, *rest = *carried, *self._unanswered
        self._first = first.number
        self._session = session = self._client.open(
            first.pixels,
            first.boxes,
            detections=self._detections_of(first),
            name=self._name,
            **vars(replace(config, params={**config.params, **self._carryover.params()})),
        )
        if self._source.live:  # for whoever wants to watch it
            terminal.complain(f"tracking in session {session.id}")
        for step in rest:
            self._send(session, step)
        info = session.info
        result = FrameResult(
            seq=info.seq,
            timestamp=None,
            targets=info.targets,
            window=info.window,
            windows=info.windows,
            dropped=[],
            timing=info.timing,
        )
        for _ in carried:
            result = session.receive(self._note_failure)
        return replace(result, removed=self._carryover.left_behind + result.removed)

    def _send(self, session: client.Session, step: Step) -> None:
        seq, detections = step.number - self._first, self._detections_of(step)
        session.send(client.Frame(step.pixels, seq, step.time, step.boxes or None, detections))

    def _detections_of(self, step: Step) -> Detections | None:
        """Late ones name their frame as the session counts, and are dropped if it never had it."""
        if (found := step.detections) is None or found.seq is None:
            return found
        seq = found.seq - self._first
        return None if seq < 0 else found.with_seq(seq)

    def _note_failure(self, failure: Exception | None) -> None:
        if failure and self._stop.is_set():
            raise typer.Exit(terminal.INTERRUPTED)
        if failure and not self._in_trouble:
            self._in_trouble = True
            terminal.complain(retry_notice(failure, self._patience))

    def _close_session(self) -> None:
        if self._session:
            self._session.close()
        self._session = None
