"""The query strings of the routes."""

import json
import reprlib
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import QueryParams

from keepsight import Box
from keepsight.errors import ParameterError, explain
from keepsight_service.protocol import Code, Mode, ServiceError
from keepsight_service.protocol.boxes import parse_box
from keepsight_service.protocol.envelope import Seq
from keepsight_service.sessions import TrackerConfig

Query = TypeVar("Query", bound=BaseModel)


class OpenQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    box: list[str] = Field(
        default=[],
        description="`x,y,width,height` in pixels. Repeat it for more targets.",
        examples=[["111,98,25,101"]],
    )
    tracker: str = Field(default=TrackerConfig.tracker, examples=["fssl-ct", "sparse-pf"])
    preset: str = Field(default=TrackerConfig.preset, examples=["robust", "paper"])
    seed: int = Field(default=TrackerConfig.seed, ge=0, lt=2**63)
    params: str = Field(
        default="{}", description="A JSON object of parameters; `GET /v1/trackers` lists them."
    )

    def boxes(self) -> list[Box]:
        return [parse_box(text) for text in self.box]

    def config(self) -> TrackerConfig:
        try:
            params = json.loads(self.params)
        except (ValueError, RecursionError):
            params = None
        if not isinstance(params, dict):
            raise ParameterError(f"params must be a JSON object, not {reprlib.repr(self.params)}")
        return TrackerConfig(self.tracker, self.preset, self.seed, params)


class OpenStreamQuery(OpenQuery):
    mode: Mode = "every"


class StreamQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    mode: Mode = "every"
    resume: Seq | None = None


class WatchQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")


def parse_query(model: type[Query], query: QueryParams) -> Query:
    """For streams, where FastAPI's own validation would close without saying why."""
    values: dict[str, Any] = dict(query)
    if "box" in query:
        values["box"] = query.getlist("box")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise ServiceError(Code.INVALID_REQUEST, explain(error)) from None
