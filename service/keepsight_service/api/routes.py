"""The HTTP routes."""

from time import perf_counter
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from keepsight import catalog
from keepsight.association.settings import Settings as DetectionSettings
from keepsight_service.api.queries import OpenQuery
from keepsight_service.api.schemas import (
    BINARY,
    FRAME_BODY,
    SNAPSHOT_BODY,
    Catalog,
    Health,
    TrackerInfo,
    problem,
)
from keepsight_service.api.service import Service
from keepsight_service.api.transfers import Download, upload
from keepsight_service.protocol import FrameResult, SessionInfo, to_bytes
from keepsight_service.sessions.live import LiveSession

api = APIRouter(
    prefix="/v1",
    tags=["tracking"],
    responses={
        "4XX": problem("Refused, with the session unchanged."),
        503: problem("The server is full; see Retry-After."),
    },
)
operations = APIRouter(tags=["operations"])


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _json(message: FrameResult | SessionInfo, status: int = 200) -> Response:
    return Response(to_bytes(message), status, media_type="application/json")


def _created(live: LiveSession) -> Response:
    response = _json(live.session.describe(live.id), 201)
    response.headers["Location"] = f"/v1/sessions/{live.id}"
    return response


@api.post("/sessions/{id}/frames", response_model=FrameResult, openapi_extra=FRAME_BODY)
async def track_frame(request: Request, id: str) -> Response:
    """Track one frame, for clients without WebSocket."""
    service = _service(request)
    if id not in service.sessions.live:
        await service.sessions.get(id)  # so that an unknown session is refused before its upload
    async with upload(request, service, "frame") as frame:
        received = perf_counter()
        envelope = frame.envelope()
        return _json(await service.step(await service.sessions.get(id), envelope, received))


@api.post("/sessions", status_code=201, response_model=SessionInfo, openapi_extra=FRAME_BODY)
async def open_session(request: Request, query: Annotated[OpenQuery, Query()]) -> Response:
    """Open a session on its first frame."""
    service, boxes, config = _service(request), query.boxes(), query.config()
    service.sessions.check_room(len(boxes))
    async with upload(request, service, "frame") as frame:
        live = await service.sessions.open(frame.envelope(), boxes, config, perf_counter())
    return _created(live)


@api.post(
    "/sessions/restore",
    status_code=201,
    response_model=SessionInfo,
    openapi_extra=SNAPSHOT_BODY,
)
async def restore_snapshot(request: Request) -> Response:
    """Continue an exported session, under a new id."""
    service = _service(request)
    service.sessions.check_room()
    async with upload(request, service, "snapshot") as snapshot:
        return _created(await service.sessions.restore(snapshot.data))


@api.get("/sessions/{id}", response_model=SessionInfo)
async def get_session(request: Request, id: str) -> Response:
    """The session's targets and its last `seq`."""
    return _json(await _service(request).sessions.describe(id))


@api.delete("/sessions/{id}", status_code=204)
async def close_session(request: Request, id: str) -> None:
    """Close a session, and its stream."""
    await _service(request).sessions.close(id)


@api.get(
    "/sessions/{id}/snapshot",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {"schema": BINARY}}}},
)
async def export_snapshot(request: Request, id: str) -> Response:
    """The session as bytes. It stays open."""
    service = _service(request)
    return Download(await service.sessions.snapshot(id), service.resources)


@api.get("/trackers")
async def list_trackers(request: Request) -> Catalog:
    """Trackers, their presets and parameters, the settings for detections, and the limits."""
    trackers = [
        TrackerInfo(
            name=name,
            summary=method.summary,
            presets={preset: params.model_dump() for preset, params in method.presets.items()},
            parameters=method.params.model_json_schema(),
        )
        for name, method in catalog.METHODS.items()
    ]
    limits = _service(request).settings.limits()
    return Catalog(trackers=trackers, settings=DetectionSettings.model_json_schema(), limits=limits)


@operations.head("/healthz", include_in_schema=False)
@operations.get("/healthz")
async def liveness() -> Health:
    """The process is answering."""
    return Health(status="ok")


@operations.head("/readyz", include_in_schema=False)
@operations.get("/readyz", response_model=Health, responses={503: {"model": Health}})
async def readiness(request: Request) -> Response:
    """The kernels are compiled, and the server is not shutting down."""
    service = _service(request)
    if service.ready.is_set() and not service.draining:
        return JSONResponse({"status": "ready"})
    status = "draining" if service.draining else "starting"
    return JSONResponse({"status": status}, 503, {"Retry-After": "1"})


@operations.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(_service(request).metrics.text(), media_type=CONTENT_TYPE_LATEST)
