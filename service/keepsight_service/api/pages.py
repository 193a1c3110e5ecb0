"""The web page, and the API reference at /docs. Neither loads anything from another host."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

_PAGE = Path(__file__).parent.parent / "web"
_PAGE_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "media-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_SWAGGER_FILES = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
_POLICY = "default-src 'self' 'unsafe-inline' blob: data:; base-uri 'none'; frame-ancestors 'none'"

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get("/page/{name}")
async def page_file(request: Request) -> Response:
    known = {path.name: path for path in _PAGE.glob("*.*")}
    if path := known.get(request.path_params.get("name", "index.html")):
        media_type = "text/javascript" if path.suffix == ".js" else None
        return FileResponse(path, headers=_PAGE_HEADERS, media_type=media_type)
    raise HTTPException(404)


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
async def swagger_file(name: str) -> Response:
    if name not in _SWAGGER_FILES:
        raise HTTPException(404)
    return FileResponse(
        str(files("fastapi_offline") / "static" / name), media_type=_SWAGGER_FILES[name]
    )
