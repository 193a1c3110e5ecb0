"""A session that this process holds, with its lock and its share of memory and worker time."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

from keepsight_service.protocol import Header, ServiceError
from keepsight_service.resources import Account, Claim, Resources
from keepsight_service.sessions import costs
from keepsight_service.sessions.session import Session
from keepsight_service.sessions.snapshot import snapshot_session

logger = logging.getLogger(__name__)

EndStream = Callable[[ServiceError], None]


@dataclass(eq=False)
class LiveSession:
    """A worker thread changes `session` while `lock` is held.

    So whoever reads more of it than its last result, or ends it or its stream, must hold it too.
    """

    id: str
    session: Session
    memory: Claim
    frame_seconds: float
    """A moving average of the CPU time that its frames take."""
    account: Account = field(default_factory=Account)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_frame_at: float = field(default_factory=monotonic)
    end_stream: EndStream | None = None
    ended: ServiceError | None = None
    shortage_logged: bool = False

    @property
    def label(self) -> str:
        """Its name in logs. Anyone who read the whole id could use the session."""
        return self.id[:8]

    def check_open(self) -> None:
        if self.ended:
            raise ServiceError(self.ended.code, self.ended.detail)

    async def snapshot(self, resources: Resources) -> bytes:
        """The caller holds the lock."""
        cost = costs.snapshot_cost(self.memory.size)
        return await resources.run(lambda: snapshot_session(self.session), cost, self.account)

    def claim_growth(self, header: Header) -> int | None:
        """Claim memory for all that a frame may add, or return how many targets there is room for.

        Which detections are of new objects is known only once the frame is tracked. So a full
        server does not refuse them: it lets them start fewer targets.
        """
        session, memory = self.session, self.memory
        held, detecting = memory.size, header.detections is not None
        least = costs.targets_after_set(session, header)
        most = min(least + costs.starting_detections(session, header), session.limits.max_targets)

        def size_with(targets: int, detecting: bool = detecting) -> int:
            return held + costs.growth(session, targets, detecting=detecting)

        with suppress(ServiceError):
            memory.resize(size_with(most))
            return None
        memory.resize(size_with(least, detecting=False))  # a `set` is never applied in part
        # A session's first detections need the pictures too, even above the sessions' ceiling.
        memory.resize(size_with(least), overdraw=True)
        room = next(n for n in range(most, least - 1, -1) if memory.try_resize(size_with(n)))
        if room == most:
            return None
        if not self.shortage_logged:
            self.shortage_logged = True
            logger.warning(
                "short of memory: detections start only the targets that fit",
                extra={"session": self.label, "targets": room},
            )
        return room
