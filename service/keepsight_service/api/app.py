"""Puts the routes, the web page and the guard together."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from keepsight import KeepsightError
from keepsight_service.api import pages, routes, streams, watchers
from keepsight_service.api.guard import Guard
from keepsight_service.api.refusals import accept, close_with, problem_response
from keepsight_service.api.schemas import build_openapi
from keepsight_service.api.service import Service
from keepsight_service.protocol import Code, ServiceError

_NO_ROUTE = ServiceError(Code.NOT_FOUND, "no such route; /docs lists them")


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="Keepsight",
        version=version("keepsight"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.service = service
    app.openapi = cache(lambda: build_openapi(app))  # type: ignore[method-assign]
    app.include_router(routes.api)
    app.include_router(streams.router)
    app.include_router(watchers.router)
    app.include_router(routes.operations)
    app.include_router(pages.router)
    app.add_api_websocket_route("/{path:path}", _no_such_stream)
    for kind in (KeepsightError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Guard, service=service)
    if origins := service.settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
    return app


async def _no_such_stream(websocket: WebSocket) -> None:
    await accept(websocket)
    await close_with(websocket, _NO_ROUTE)


async def _answer_error(request: Request, error: Exception) -> Response:
    headers = {}
    if isinstance(error, RequestValidationError):
        problems = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()[:5])
        error = ServiceError(Code.INVALID_REQUEST, "; ".join(problems))
    elif isinstance(error, HTTPException):
        headers = dict(error.headers or {})
        wrong_method = ServiceError(Code.METHOD_NOT_ALLOWED, "this route takes another method")
        error = wrong_method if error.status_code == 405 else _NO_ROUTE
    response = problem_response(request.app.state.service.report(error))
    response.headers.update(headers)
    return response
