"""The state of one server, which its routes share."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from time import monotonic

import keepsight
from keepsight import KeepsightError
from keepsight_service.api.metrics import Metrics
from keepsight_service.protocol import Code, Envelope, FrameResult, ServiceError
from keepsight_service.replication.shared import SharedRegistry
from keepsight_service.replication.store import Store
from keepsight_service.resources.admission import Resources
from keepsight_service.resources.memory import MIB, Budget
from keepsight_service.resources.workers import Cost, Workers, available_cores
from keepsight_service.server.settings import Settings
from keepsight_service.sessions.registry import Entry, Registry
from keepsight_service.transport.connections import Connections

logger = logging.getLogger(__name__)

_TIDY_SECONDS = 10


class Service:
    def __init__(self, settings: Settings, on_ready: Callable[[], object]) -> None:
        self.settings = settings
        self._on_ready = on_ready
        self.ready = False
        self.draining = False
        self.budget = budget = Budget(
            settings.max_memory_bytes, max(settings.max_queued_bytes, settings.max_message_bytes)
        )
        self.worker_count = settings.workers or available_cores()
        self._workers = Workers(self.worker_count, budget)
        self.connections = Connections(budget, settings.max_connections)
        self.resources = Resources(budget, self._workers)
        self.sessions, store = _make_registry(settings, self.resources)
        self.metrics = Metrics(self.sessions, self.connections, store)

    async def start(self) -> None:
        await self._workers.start()
        try:
            await self.sessions.start()
        except KeepsightError:
            self._workers.close()
            raise
        self.warmed_up = asyncio.create_task(self._warm_up())
        self._chores = [
            asyncio.create_task(each()) for each in (self.connections.sweep, self._tidy)
        ]

    async def stop(self) -> int:
        """Returns how many sessions could not be checkpointed."""
        for task in (self.warmed_up, *self._chores):
            task.cancel()
        lost = await self.sessions.stop()
        self._workers.close()
        return lost

    async def step(
        self, entry: Entry, envelope: Envelope, received: float, dropped: Sequence[int] = ()
    ) -> FrameResult:
        result = await self.sessions.step(entry, envelope, received, dropped)
        self.metrics.observe(result)
        return result

    def report(self, error: Exception) -> KeepsightError:
        """Count an error, and return what the client may be told of it."""
        if not isinstance(error, KeepsightError):
            logger.error("internal error", exc_info=error)
            error = ServiceError(Code.INTERNAL_ERROR, "the server failed; its log says why")
        self.metrics.errors.labels(error.code).inc()
        return error

    async def _tidy(self) -> None:
        """So that memory goes back to the system after a busy spell."""
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            self.budget.reconcile()

    async def _warm_up(self) -> None:
        began = monotonic()
        await self._workers.run(keepsight.warm_up, Cost())
        self.budget.calibrate()
        self.ready = True
        self._on_ready()
        logger.info(
            "ready",
            extra={
                "workers": self.worker_count,
                "memory_budget_mib": self.budget.limit // MIB,
                "kernel_seconds": round(monotonic() - began, 2),
            },
        )


def _make_registry(settings: Settings, resources: Resources) -> tuple[Registry, Store | None]:
    most, idle = settings.max_sessions, settings.idle_seconds
    if not settings.redis:
        return Registry(resources, settings, max_sessions=most, idle_seconds=idle), None
    store = Store(settings.redis.get_secret_value(), lifetime_seconds=idle)
    registry = SharedRegistry(
        resources,
        settings,
        store,
        max_sessions=most,
        idle_seconds=idle,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    return registry, store
