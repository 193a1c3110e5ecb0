"""What a load test records, and the figures made from it."""

from array import array
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from keepsight.evaluation.metrics import Floats, mean_score, score
from keepsight_service.load.clip import Clip
from keepsight_service.load.plan import Plan
from keepsight_service.protocol import FrameResult

TICK_S = 0.02
"""How often the generator checks that its own timers are on time."""
STALL_S = 0.1
"""A timer this late means that the generator has stalled."""

_STAGES = ("queue", "decode", "track", "total")
_ROW = 2 + len(_STAGES)  # the numbers kept for a result: time, latency and each server stage


@dataclass(frozen=True)
class Spread:
    """Percentiles of a time, in milliseconds."""

    p50: float
    p95: float
    p99: float
    max: float


@dataclass(frozen=True)
class Second:
    """The results that arrived in the second which ends at `time`."""

    time: int
    results: int
    latency_ms: Spread | None


@dataclass(frozen=True)
class Generator:
    """The load generator's own health: its share of one core, and how late its timers fire."""

    cpu: float
    lag_ms: Spread | None
    stalled_s: float
    bottleneck: bool


@dataclass(frozen=True, kw_only=True)
class Report:
    """docs/load-testing.md explains each field."""

    sessions: int
    sessions_asked: int
    fps: float
    mode: str
    windows: bool
    tracker: str
    preset: str
    duration_s: float
    frames_due: int
    results: int
    dropped: int
    resent: int
    unanswered: int
    errors: dict[str, int]
    first_error: str | None
    throughput_fps: float
    sent_mb_per_s: float
    latency_ms: Spread | None
    server_ms: dict[str, Spread | None]
    accuracy: dict[str, float] | None
    generator: Generator
    goal: dict[str, float] | None
    goal_met: bool | None
    timeline: list[Second]


def spread(milliseconds: ArrayLike) -> Spread | None:
    if not np.size(milliseconds):
        return None
    return Spread(*np.percentile(np.asarray(milliseconds), (50, 95, 99, 100)).round(3).tolist())


@dataclass
class Tally:
    """Everything measured so far. Times are seconds since the start, and latencies milliseconds."""

    clip: Clip
    sessions: int = 0
    dropped: int = 0
    resent: int = 0
    refused: int = 0
    bytes_sent: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    first_error: str | None = None
    unanswered_ms: list[float] = field(default_factory=list)
    lag_ms: list[float] = field(default_factory=list)
    stalled_s: float = 0
    timeline: list[Second] = field(default_factory=list)
    _rows: "array[float]" = field(default_factory=lambda: array("f"))
    _boxes: "array[float]" = field(default_factory=lambda: array("f"))
    _frames: "array[int]" = field(default_factory=lambda: array("i"))
    _summarised: int = 0  # how much of `_rows` the timeline covers

    @property
    def results(self) -> int:
        return len(self._rows) // _ROW

    def add_result(self, result: FrameResult, time: float, latency_ms: float) -> None:
        took = result.timing
        self._rows.extend(
            (time, latency_ms, took.queue_ms, took.decode_ms, took.track_ms, took.total_ms)
        )
        self.dropped += len(result.dropped)
        if self.clip.truth is not None:
            self._frames.append(self.clip.index(result.seq))
            boxes = {target.id: target.box for target in result.targets}
            for index in range(len(self.clip.boxes)):  # detected targets have no truth
                self._boxes.extend(boxes[str(index)])

    def add_error(self, code: str, detail: str) -> None:
        self.errors[code] += 1
        self.first_error = self.first_error or detail

    def add_lag(self, seconds: float) -> None:
        """Record how late a timer fired. A stall adds a sample for each tick that it covered."""
        missed = range(int(max(seconds, 0) / TICK_S) + 1)
        self.lag_ms.extend(1000 * (seconds - tick * TICK_S) for tick in missed)
        if seconds >= STALL_S:
            self.stalled_s += seconds

    def close_second(self) -> None:
        latencies = self._rows[self._summarised + 1 :: _ROW]
        self._summarised = len(self._rows)
        self.timeline.append(Second(len(self.timeline) + 1, len(latencies), spread(latencies)))

    def report(self, plan: Plan, seconds: float, cpu: float) -> Report:
        times, answered_ms, *stages = np.array(self._rows, np.float64).reshape(-1, _ROW).T
        # A frame that was never answered is at least as late as the time it was waited for.
        latency = spread(np.append(answered_ms, self.unanswered_ms))
        due = self.results + self.dropped + self.refused + len(self.unanswered_ms)
        return Report(
            sessions=self.sessions,
            sessions_asked=plan.sessions,
            fps=plan.fps,
            mode=plan.mode,
            windows=bool(self.clip.parts),
            tracker=plan.tracker,
            preset=plan.preset,
            duration_s=round(seconds, 3),
            frames_due=due,
            results=self.results,
            dropped=self.dropped,
            resent=self.resent,
            unanswered=len(self.unanswered_ms),
            errors=dict(self.errors),
            first_error=self.first_error,
            throughput_fps=round(int((times <= seconds).sum()) / seconds, 1),
            sent_mb_per_s=round(self.bytes_sent / seconds / 1e6, 2),
            latency_ms=latency,
            server_ms={name: spread(ms) for name, ms in zip(_STAGES, stages, strict=True)},
            accuracy=self._accuracy(),
            generator=self._generator(cpu, latency),
            goal=vars(plan.goal) if plan.goal else None,
            goal_met=self._meets_goal(plan, answered_ms, due),
            timeline=self.timeline,
        )

    def _meets_goal(self, plan: Plan, answered_ms: Floats, due: int) -> bool | None:
        if plan.goal is None:
            return None
        in_time = int((answered_ms <= plan.goal.ms).sum())
        return not self.errors and 100 * in_time >= plan.goal.percentile * due > 0

    def _accuracy(self) -> dict[str, float] | None:
        if self.clip.truth is None:
            return None
        truth = self.clip.truth[np.array(self._frames)]
        boxes = np.reshape(self._boxes, truth.shape)
        scores = [
            score(boxes[:, target], truth[:, target])
            for target in range(truth.shape[1])
            if not np.isnan(truth[:, target]).all()
        ]
        return mean_score(scores).summary() if scores else None

    def _generator(self, cpu: float, latency: Spread | None) -> Generator:
        lag, adds_to_latency = spread(self.lag_ms), False
        if lag and latency:
            # Timers are only good to a millisecond or two, however idle the machine is.
            adds_to_latency = lag.p95 > max(5, latency.p95 / 4)
            adds_to_latency |= 1000 * self.stalled_s > latency.max / 4
        return Generator(
            round(cpu, 3), lag, round(self.stalled_s, 3), cpu > 0.85 or adds_to_latency
        )
