"""Clients for a Keepsight server. Importing them loads neither numba nor FastAPI."""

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
