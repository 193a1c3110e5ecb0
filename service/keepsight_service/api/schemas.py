"""What the OpenAPI spec says beyond what FastAPI reads from the routes."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, TypeAdapter

from keepsight_service.api.forms import TEXT_FIELDS
from keepsight_service.api.refusals import PROBLEM_JSON
from keepsight_service.api.settings import ServerLimits
from keepsight_service.protocol import Header, Problem
from keepsight_service.protocol.envelope import Seq

DESCRIPTION = """Open a session with a frame and a box, then send frames and get boxes.

Video is best sent over WebSocket, one binary frame in and one JSON result out, which OpenAPI cannot
describe:

- `/v1/stream?box=x,y,w,h` takes the query of `POST /v1/sessions`; its first frame opens a session.
- `/v1/sessions/{id}/stream` continues one. With `mode=latest`, either skips to the newest frame.
- `/v1/sessions/{id}/watch` sends a session's results, and takes no frames.
"""


class TrackerInfo(BaseModel):
    name: str
    summary: str
    presets: dict[str, dict[str, Any]] = Field(description="The parameters of each preset.")
    parameters: dict[str, Any] = Field(description="The JSON Schema of `params`.")


class Catalog(BaseModel):
    trackers: list[TrackerInfo]
    settings: dict[str, Any] = Field(
        description="The JSON Schema of the settings for detections, which `params` may also hold."
    )
    limits: ServerLimits


class Health(BaseModel):
    status: str = Field(examples=["ok"])


class Detections(BaseModel, extra="forbid"):
    """What a detector saw, with a score and a label for each box if it gives them."""

    boxes: list[tuple[float, float, float, float]] = Field(description="x, y, width, height.")
    scores: list[float] | None = None
    labels: list[str | int | None] | None = None
    seq: Seq | None = Field(default=None, description="The frame, if it is an earlier one.")


class EnvelopeHeader(Header):
    """The JSON header of a `KSF1` envelope, which says what to do with its payload."""

    detections: Detections | None = None  # type: ignore[assignment]  # the library's has no schema


_FRAME_EXAMPLE = {
    "timestamp": None,
    "targets": [
        {
            "id": "0",
            "box": {"x": 110.2, "y": 97.0, "width": 25.0, "height": 101.0},
            "angle": 0.0,
            "confidence": 0.93,
            "status": "tracking",
        }
    ],
    "window": {"x": 48, "y": 35, "width": 150, "height": 226},
    "windows": [
        {"x": 48, "y": 35, "width": 150, "height": 226}
        | {"columns": 150, "rows": 81, "dx": 2, "dy": 0}
    ],
    "timing": {"queue_ms": 0.02, "decode_ms": 0.21, "track_ms": 0.48, "total_ms": 0.74},
}

_EXAMPLES = {
    "FrameResult": {"type": "result", "seq": 1, "dropped": [], "checkpoint": None} | _FRAME_EXAMPLE,
    "SessionInfo": {
        "type": "session",
        "id": "6f1c0b0e5d7a4e39a2c4f0d18b7e9a55",
        "tracker": "fssl-ct",
        "preset": "robust",
        "seed": 0,
        "params": {},
        "width": 352,
        "height": 288,
        "seq": 0,
        "max_message_bytes": 67108864,
    }
    | _FRAME_EXAMPLE,
    "Problem": {
        "type": "about:blank",
        "title": "Unprocessable Entity",
        "status": 422,
        "code": "invalid_box",
        "detail": "target '0': box (900, 10, 25, 101) is wholly outside the 352×288 frame",
    },
}

BINARY = {"type": "string", "format": "binary"}

_HEADER = EnvelopeHeader.model_json_schema(ref_template="#/components/schemas/{model}")
_HEADER_PARTS = _HEADER.pop("$defs")


def _file_body(name: str, description: str, other_fields: dict[str, Any]) -> dict[str, Any]:
    """A file that is the whole body, or the field `name` of a form."""
    form = {
        "type": "object",
        "properties": {name: BINARY} | other_fields,
        "required": [name],
        "additionalProperties": False,
    }
    as_json = [field for field in other_fields if field not in TEXT_FIELDS]
    encoding = {field: {"contentType": "application/json"} for field in as_json}
    content = {
        "application/octet-stream": {"schema": BINARY},
        "multipart/form-data": {"schema": form, "encoding": encoding},
    }
    return {"requestBody": {"description": description, "required": True, "content": content}}


FRAME_BODY = _file_body(
    "frame",
    "A JPEG, PNG, WebP or BMP file, or an envelope: `KSF1`, the header's length as a little-endian "
    "uint32, an `EnvelopeHeader` as JSON, and the payload. A form may give that header's fields.",
    _HEADER["properties"],
)
SNAPSHOT_BODY = _file_body("snapshot", "A snapshot from any server.", {})


def problem(description: str) -> dict[str, Any]:
    schema = {"$ref": "#/components/schemas/Problem"}
    return {"description": description, "content": {PROBLEM_JSON: {"schema": schema}}}


def build_openapi(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title, version=app.version, description=DESCRIPTION, routes=app.routes
    )
    components = spec["components"]
    components["schemas"]["Problem"] = TypeAdapter(Problem).json_schema()
    components["schemas"] |= _HEADER_PARTS | {"EnvelopeHeader": _HEADER}
    for name, example in _EXAMPLES.items():
        components["schemas"][name]["examples"] = [example]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"key": []}, {}]  # a server on loopback may have no key
    return spec
