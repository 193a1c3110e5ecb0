"""The state of one server, which its routes share."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from keepsight import KeepsightError
from keepsight_service.api.metrics import Metrics
from keepsight_service.api.settings import ApiSettings
from keepsight_service.protocol import Code, Envelope, FrameResult, ServiceError
from keepsight_service.resources import Resources
from keepsight_service.sessions.live import LiveSession
from keepsight_service.sessions.registry import Registry

logger = logging.getLogger(__name__)


@dataclass
class Service:
    settings: ApiSettings
    resources: Resources
    sessions: Registry
    metrics: Metrics
    ready: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the kernels are loaded."""
    draining: bool = False

    async def step(
        self, live: LiveSession, envelope: Envelope, received: float, dropped: Sequence[int] = ()
    ) -> FrameResult:
        result = await self.sessions.step(live, envelope, received, dropped)
        self.metrics.observe(result)
        return result

    def report(self, error: Exception) -> KeepsightError:
        """Count an error, and return what the client may be told of it."""
        if not isinstance(error, KeepsightError):
            logger.error("internal error", exc_info=error)
            error = ServiceError(Code.INTERNAL_ERROR, "the server failed; its log says why")
        self.metrics.errors.labels(error.code).inc()
        return error
