"""Opening a WebSocket with asyncio."""

import asyncio
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

from keepsight_service.client.options import CONNECT_S


async def connect_async(arguments: dict[str, Any]) -> ClientConnection:
    """TCP has a short deadline of its own, which ends when the server accepts."""
    async with asyncio.timeout(CONNECT_S) as connecting:

        class Accepted(ClientConnection):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                if not connecting.expired():
                    connecting.reschedule(None)
                super().connection_made(transport)

        return await connect(**arguments, create_connection=Accepted)
