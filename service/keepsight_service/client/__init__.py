"""Clients for a Keepsight server. Importing them loads neither numba, FastAPI nor PyAV.

`conversation` knows what to send and what each reply means, and `session` what each call waits
for. Neither does I/O: `sync` and `aio` do that, each in one `_exchange` method.
"""

from keepsight_service.client.aio import AsyncClient, AsyncSession
from keepsight_service.client.frames import Frame
from keepsight_service.client.sync import Client, Session
from keepsight_service.protocol import FrameResult, ServiceError

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "Client",
    "Frame",
    "FrameResult",
    "ServiceError",
    "Session",
]
