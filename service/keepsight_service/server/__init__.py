"""The HTTP and WebSocket server."""

from keepsight_service.server.runner import run, running
from keepsight_service.server.settings import Settings

__all__ = ["Settings", "run", "running"]
