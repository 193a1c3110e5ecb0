"""The API reference at /docs: Swagger UI, served from here so that it needs no other host."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

_ASSETS = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
_POLICY = "default-src 'self' 'unsafe-inline' blob: data:; base-uri 'none'; frame-ancestors 'none'"

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def reference() -> Response:
    # Relative addresses also work behind a proxy that serves us under a prefix.
    page = get_swagger_ui_html(
        title="Keepsight API",
        openapi_url="openapi.json",
        swagger_js_url="page/swagger/swagger-ui-bundle.js",
        swagger_css_url="page/swagger/swagger-ui.css",
        swagger_favicon_url="page/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )
    page.headers["Content-Security-Policy"] = _POLICY
    return page


@router.get("/page/swagger/{name}")  # what is under /page needs no key
async def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404)
    return FileResponse(str(files("fastapi_offline") / "static" / name), media_type=_ASSETS[name])
