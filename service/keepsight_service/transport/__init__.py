"""Sockets, HTTP and WebSocket: all that touches uvicorn's internals, and nothing else.

The app uses only `transport.interface`. The names here are for putting a server together.
"""

from keepsight_service.transport.connections import Connections, allow_open_files
from keepsight_service.transport.http_server import HttpServer
from keepsight_service.transport.listener import listen

__all__ = ["Connections", "HttpServer", "allow_open_files", "listen"]
