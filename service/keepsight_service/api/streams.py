"""The WebSocket routes: one binary frame in, one JSON message out."""

import asyncio
from contextlib import closing

from fastapi import APIRouter
from starlette.websockets import WebSocket

from keepsight import KeepsightError
from keepsight_service.api.endpoint import Endpoint
from keepsight_service.api.inbox import Arrival, Inbox, LatestInbox
from keepsight_service.api.queries import OpenStreamQuery, StreamQuery, parse_query
from keepsight_service.protocol import (
    Code,
    ErrorMessage,
    Message,
    Mode,
    ServiceError,
    to_bytes,
)
from keepsight_service.protocol.envelope import MAX_SEQ
from keepsight_service.sessions.live import LiveSession

router = APIRouter(prefix="/v1")


@router.websocket("/stream")
async def open_and_stream(websocket: WebSocket) -> None:
    stream = Stream(websocket)
    await stream.serve(stream.open_session)


@router.websocket("/sessions/{id}/stream")
async def stream_session(websocket: WebSocket, id: str) -> None:
    stream = Stream(websocket)
    await stream.serve(lambda: stream.join_session(id))


class Stream(Endpoint):
    async def join_session(self, session_id: str) -> None:
        query = parse_query(StreamQuery, self._websocket.query_params)
        live = await self._service.sessions.get(session_id)
        await self._follow(live, query.mode, query.resume)

    async def open_session(self) -> None:
        query = parse_query(OpenStreamQuery, self._websocket.query_params)
        boxes = query.boxes()  # the query is checked at once, without waiting for a frame
        query.config().check(self._service.settings)
        self._service.sessions.check_room(len(boxes))
        with closing(Inbox(self._protocol)) as inbox:
            while isinstance(live := await self._try_opening(inbox, query), ErrorMessage):
                await self._send(live)
        await self._send(live.session.describe(live.id))
        await self._follow(live, query.mode, None)

    async def _try_opening(
        self, inbox: Inbox, query: OpenStreamQuery
    ) -> LiveSession | ErrorMessage:
        try:
            async with asyncio.timeout(self._service.settings.idle_seconds):
                arrival = await inbox.next()
        except TimeoutError:
            raise ServiceError(Code.REQUEST_TIMEOUT, "no first frame came in time") from None
        try:
            if not (refusal := arrival.refusal):
                sessions, boxes, config = self._service.sessions, query.boxes(), query.config()
                return await sessions.open(arrival.envelope, boxes, config, arrival.at)
        except KeepsightError as error:
            refusal = error.with_traceback(None)
        finally:
            inbox.done(arrival, tracked=False)
        return self._refuse(arrival, refusal, 0)

    async def _follow(self, live: LiveSession, mode: Mode, resume: int | None) -> None:
        sessions = self._service.sessions
        resumed = await sessions.attach(live, self.end, MAX_SEQ if resume is None else resume)
        kind = LatestInbox if mode == "latest" else Inbox
        try:
            if resume is not None:
                await self._send(resumed)
            with closing(kind(self._protocol)) as inbox:
                while True:
                    await self._send(await self._answer(live, inbox))
        finally:
            sessions.detach(live, self.end)

    async def _answer(self, live: LiveSession, inbox: Inbox) -> Message:
        arrival = await inbox.next()
        last_seq = live.session.seq
        envelope, dropped = inbox.number(arrival.envelope, last_seq)
        try:
            if arrival.refusal:
                return self._refuse(arrival, arrival.refusal, last_seq + len(dropped) + 1)
            return await self._service.step(live, envelope, arrival.at, dropped)
        except KeepsightError as error:
            if live.ended:
                raise
            return self._refuse(arrival, error, last_seq + len(dropped) + 1)
        finally:
            inbox.done(arrival, tracked=live.session.seq != last_seq)

    def _refuse(self, arrival: Arrival, error: KeepsightError, default_seq: int) -> ErrorMessage:
        self._service.report(error)
        seq = arrival.envelope.header.seq
        return ErrorMessage(
            seq=default_seq if seq is None else seq, code=error.code, detail=str(error)
        )

    async def _send(self, message: Message) -> None:
        await self._protocol.send_text(to_bytes(message))
