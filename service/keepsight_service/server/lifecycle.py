"""Puts one server's parts together, starts them and stops them."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing
from time import monotonic

import keepsight
from keepsight_service.api.app import create_app
from keepsight_service.api.metrics import Metrics
from keepsight_service.api.refusals import problem_response
from keepsight_service.api.service import Service
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.replication import ReplicatedRegistry
from keepsight_service.resources import MIB, Cost, Resources
from keepsight_service.resources.machine import available_cores
from keepsight_service.server.settings import Settings
from keepsight_service.sessions.registry import Registry
from keepsight_service.transport import Connections, HttpServer, listen

logger = logging.getLogger(__name__)


class Server:
    """It listens from the moment that it is made. `http` calls its `Lifecycle` methods."""

    def __init__(self, settings: Settings, on_ready: Callable[[], object]) -> None:
        self._listener = listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"http://{host}:{self._listener.getsockname()[1]}"
        self.sessions_lost = 0
        """How many sessions could not be checkpointed when it stopped."""
        self._settings = settings
        self._on_ready = on_ready
        self._threads = settings.workers or available_cores()

        queued_bytes = max(settings.max_queued_bytes, settings.max_message_bytes)
        self._resources = resources = Resources(
            settings.max_memory_bytes, queued_bytes, self._threads
        )
        connections = Connections(resources, settings.max_connections, settings.max_message_bytes)
        self._sessions = _make_registry(settings, resources)
        metrics = Metrics(self._sessions, resources, lambda: connections.admitted)
        self._service = service = Service(settings, resources, self._sessions, metrics)
        self.http = HttpServer(
            create_app(service),
            self,
            connections,
            refuse=lambda error: problem_response(service.report(error)),
        )

    def serve(self) -> None:
        with self._listener, closing(self._resources):
            self.http.serve(self._listener)

    async def start(self) -> None:
        await self._sessions.start()
        self._warming_up = asyncio.create_task(self._warm_up())
        self._tidying = asyncio.create_task(self._resources.tidy())
        logger.info("listening", extra={"url": self.url})

    def check(self) -> None:
        if self._warming_up.done():
            self._warming_up.result()

    async def drain(self) -> None:
        logger.info("draining", extra={"sessions": len(self._sessions.live)})
        self._service.draining = True
        await asyncio.sleep(self._settings.drain_seconds)

    async def end_streams(self) -> None:
        await self._sessions.end_streams(
            ServiceError(Code.SHUTTING_DOWN, "this server is shutting down; connect again")
        )
        await asyncio.sleep(0.05)  # for the streams to say so

    async def stop(self) -> None:
        self._warming_up.cancel()
        self._tidying.cancel()
        self.sessions_lost = await self._sessions.stop()
        if self.sessions_lost:
            logger.error(
                "sessions may be lost, as Redis does not have their last frames",
                extra={"sessions": self.sessions_lost},
            )
        logger.info("stopped")

    async def _warm_up(self) -> None:
        began = monotonic()
        await self._resources.run(keepsight.warm_up, Cost())
        self._resources.calibrate()
        self._service.ready.set()
        self._on_ready()
        logger.info(
            "ready",
            extra={
                "workers": self._threads,
                "memory_budget_mib": self._resources.limit // MIB,
                "kernel_seconds": round(monotonic() - began, 2),
            },
        )


def _make_registry(settings: Settings, resources: Resources) -> Registry:
    most, idle = settings.max_sessions, settings.idle_seconds
    if not settings.redis:
        return Registry(resources, settings, max_sessions=most, idle_seconds=idle)
    return ReplicatedRegistry(
        resources,
        settings,
        settings.redis.get_secret_value(),
        max_sessions=most,
        idle_seconds=idle,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
