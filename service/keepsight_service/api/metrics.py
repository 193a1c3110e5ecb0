"""Prometheus metrics."""

from collections.abc import Callable, Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from keepsight import Status
from keepsight_service.protocol import FrameResult, Timing
from keepsight_service.resources import Resources
from keepsight_service.sessions.registry import Registry

_BATCH = 32
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(
        self, sessions: Registry, resources: Resources, count_connections: Callable[[], int]
    ) -> None:
        self._timings: list[Timing] = []
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_StateCollector(sessions, resources, count_connections))
        self.errors = Counter(
            "keepsight_errors", "Refusals and failures.", ["code"], registry=registry
        )
        self._frames = Counter("keepsight_frames", "Frames answered.", registry=registry)
        self._dropped = Counter(
            "keepsight_dropped_frames", "Frames skipped by mode=latest.", registry=registry
        )
        stages = Histogram(
            "keepsight_stage_seconds",
            "Time that a frame spends in each stage.",
            ["stage"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._queue, self._decode, self._track, self._total = (
            stages.labels(stage) for stage in ("queue", "decode", "track", "total")
        )

    def observe(self, result: FrameResult) -> None:
        """Timings are recorded in batches, which takes less CPU time than one after each frame."""
        if result.dropped:
            self._dropped.inc(len(result.dropped))
        self._timings.append(result.timing)
        if len(self._timings) == _BATCH:
            self._flush()

    def text(self) -> bytes:
        self._flush()
        return generate_latest(self._registry)

    def _flush(self) -> None:
        self._frames.inc(len(self._timings))
        for timing in self._timings:
            self._queue.observe(timing.queue_ms / 1000)
            self._decode.observe(timing.decode_ms / 1000)
            self._track.observe(timing.track_ms / 1000)
            self._total.observe(timing.total_ms / 1000)
        self._timings.clear()


class _StateCollector(Collector):
    """Figures that are read when scraped, and so cost a frame nothing."""

    def __init__(
        self, sessions: Registry, resources: Resources, count_connections: Callable[[], int]
    ) -> None:
        self._sessions = sessions
        self._resources = resources
        self._count_connections = count_connections

    def collect(self) -> Iterator[Metric]:
        sessions = self._sessions.live.values()
        yield GaugeMetricFamily("keepsight_sessions", "Open sessions.", len(sessions))
        watchers = sum(len(feed.watchers) for feed in self._sessions.feeds.values())
        yield GaugeMetricFamily("keepsight_watchers", "Open watches.", watchers)
        statuses = [t.status for live in sessions for t in live.session.results[-1].targets]
        targets = GaugeMetricFamily("keepsight_targets", "Targets by status.", labels=["status"])
        for status in Status:
            targets.add_metric([status.value], statuses.count(status))
        yield targets
        yield from self._collect_limits()
        if redis := self._sessions.redis_status():
            yield GaugeMetricFamily("keepsight_redis_up", "1 if it takes checkpoints.", redis.up)
            yield CounterMetricFamily(
                "keepsight_checkpoints", "Writes to Redis.", redis.checkpoints
            )
            yield CounterMetricFamily("keepsight_redis_errors", "Failed commands.", redis.errors)

    def _collect_limits(self) -> Iterator[Metric]:
        admitted, limit = self._count_connections(), self._resources.limit
        uses = self._resources.claimed()
        yield GaugeMetricFamily("keepsight_connections", "Streams and API requests.", admitted)
        queued = uses["messages"]
        yield GaugeMetricFamily("keepsight_queued_bytes", "Frame bytes not yet answered.", queued)
        yield GaugeMetricFamily("keepsight_memory_budget_bytes", "For clients.", limit)
        claimed = GaugeMetricFamily("keepsight_memory_bytes", "Of that budget.", labels=["use"])
        for use, size in uses.items():
            claimed.add_metric([use], size)
        yield claimed
