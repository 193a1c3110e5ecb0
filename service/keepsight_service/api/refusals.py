"""How an error reaches the client: as problem JSON, or as the last message of a stream."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from keepsight import KeepsightError
from keepsight_service.protocol import ErrorMessage, Problem, to_json
from keepsight_service.protocol.errors import close_code, http_status

SUBPROTOCOL = "keepsight"
PROBLEM_JSON = "application/problem+json"


def problem_response(error: KeepsightError) -> Response:
    status = HTTPStatus(http_status(error.code))
    problem = Problem(title=status.phrase, status=status.value, code=error.code, detail=str(error))
    response = Response(to_json(problem), status.value, media_type=PROBLEM_JSON)
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers["Retry-After"] = "1"
    elif status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def accept(websocket: WebSocket) -> None:
    await websocket.accept(SUBPROTOCOL if SUBPROTOCOL in websocket.scope["subprotocols"] else None)


async def close_with(websocket: WebSocket, error: KeepsightError) -> None:
    """Say why and close, unless the client has gone or has stopped reading."""
    message = ErrorMessage(seq=None, code=error.code, detail=str(error), fatal=True)
    with suppress(WebSocketDisconnect, TimeoutError, RuntimeError):
        async with asyncio.timeout(2):
            await websocket.send_text(to_json(message))
            await websocket.close(close_code(error.code), error.code)
