"""What the WebSocket routes share: each is accepted, and is told why it ends."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.websockets import WebSocket, WebSocketDisconnect

from keepsight_service.api.refusals import accept, close_with
from keepsight_service.api.service import Service
from keepsight_service.protocol import ServiceError
from keepsight_service.transport.interface import socket_of


class Endpoint:
    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket
        self._protocol = socket_of(websocket.scope)
        self._service: Service = websocket.app.state.service
        self._ending: ServiceError | None = None

    async def serve(self, conversation: Callable[[], Awaitable[None]]) -> None:
        await accept(self._websocket)
        self._task = asyncio.ensure_future(conversation())
        try:
            await self._task
        except WebSocketDisconnect:
            pass
        except asyncio.CancelledError:
            if not self._ending:
                raise
            await close_with(self._websocket, self._service.report(self._ending))
        except Exception as error:
            await close_with(self._websocket, self._service.report(error))
        finally:
            del self._task  # its traceback holds this object: a cycle that keeps the session

    def end(self, reason: ServiceError) -> None:
        """Close it for that reason. The registry calls this on a stream only between frames."""
        if not self._ending:
            self._ending = reason
            self._task.cancel()
