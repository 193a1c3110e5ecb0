"""The state of one server, which its routes share."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from time import monotonic

import keepsight
from keepsight import Box, KeepsightError
from keepsight_service.protocol import Code, Envelope, FrameResult, ServiceError
from keepsight_service.server.metrics import Metrics
from keepsight_service.server.settings import Settings
from keepsight_service.sessions import Recipe, Session
from keepsight_service.sessions.registry import Entry, Registry
from keepsight_service.sessions.shared import SharedRegistry
from keepsight_service.sessions.store import Store
from keepsight_service.sessions.workers import Workers, available_cores

logger = logging.getLogger(__name__)


class Allowance:
    """An amount that may be in use at once."""

    def __init__(self, limit: int, code: Code, refusal: str) -> None:
        self.used = 0
        self._limit = limit
        self._refusal = code, refusal

    def take(self, amount: int) -> None:
        if self.used + amount > self._limit:
            raise ServiceError(*self._refusal)
        self.used += amount

    def give_back(self, amount: int) -> None:
        self.used -= amount


class Service:
    def __init__(self, settings: Settings, on_ready: Callable[[], None]) -> None:
        self.settings = settings
        self._on_ready = on_ready
        self.ready = False
        self.draining = False
        self.worker_count = settings.workers or available_cores()
        self._workers = Workers(self.worker_count)
        self.connections = Allowance(
            settings.max_connections,
            Code.SERVER_FULL,
            f"this server is at its limit of {settings.max_connections} connections; "
            "try again later, or raise KEEPSIGHT_MAX_CONNECTIONS",
        )
        self.queued_bytes = Allowance(
            max(settings.max_queued_bytes, settings.max_message_bytes),
            Code.OVERLOADED,
            "too many bytes of frames are waiting on this server; "
            "send this one again shortly, or raise KEEPSIGHT_MAX_QUEUED_BYTES",
        )
        self.sessions, store = _make_registry(settings, self._workers)
        self.metrics = Metrics(self.sessions, store)
        self.metrics.connections.set_function(lambda: self.connections.used)
        self.metrics.queued_bytes.set_function(lambda: self.queued_bytes.used)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.warmed_up = asyncio.create_task(self._warm_up())
        await self.sessions.start()
        try:
            yield
        finally:
            self.warmed_up.cancel()
            await self.sessions.stop()
            self._workers.close()

    async def open(
        self, envelope: Envelope, boxes: Sequence[Box], recipe: Recipe, received: float
    ) -> Entry:
        return await self.sessions.add(
            lambda: Session.open(
                envelope.payload,
                boxes,
                recipe,
                header=envelope.header,
                limits=self.settings,
                received=received,
            )
        )

    async def step(
        self, entry: Entry, envelope: Envelope, received: float, dropped: Sequence[int] = ()
    ) -> FrameResult:
        result = await self.sessions.step(entry, envelope, received, dropped)
        asyncio.get_running_loop().call_soon(self.metrics.observe, result)  # once it is sent
        return result

    def report(self, error: Exception) -> KeepsightError:
        """Count an error, and return what the client may be told of it."""
        if not isinstance(error, KeepsightError):
            logger.error("internal error", exc_info=error)
            error = ServiceError(Code.INTERNAL_ERROR, "the server failed; its log says why")
        self.metrics.errors.labels(error.code).inc()
        return error

    async def _warm_up(self) -> None:
        began = monotonic()
        await self._workers.run(keepsight.warm_up)
        self.ready = True
        self._on_ready()
        seconds = round(monotonic() - began, 2)
        logger.info("ready", extra={"workers": self.worker_count, "kernel_seconds": seconds})


def _make_registry(settings: Settings, workers: Workers) -> tuple[Registry, Store | None]:
    max_sessions, idle = settings.max_sessions, settings.idle_seconds
    if not settings.redis:
        return Registry(workers, max_sessions=max_sessions, idle_seconds=idle), None
    store = Store(settings.redis.get_secret_value(), lifetime_seconds=idle)
    registry = SharedRegistry(
        workers,
        store,
        settings,
        max_sessions=max_sessions,
        idle_seconds=idle,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    return registry, store
