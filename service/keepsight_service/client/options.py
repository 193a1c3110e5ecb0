"""A client's settings, and the HTTP requests that the sync and async clients share."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np
from pydantic import TypeAdapter, ValidationError

from keepsight import Detections
from keepsight.errors import BoxError
from keepsight_service.client.errors import frame_refusal
from keepsight_service.client.frames import Encoding, Image, checked_image, encode
from keepsight_service.protocol import Code, Problem, ServiceError, SessionInfo
from keepsight_service.protocol.errors import error_from

Boxes = Sequence[float] | Sequence[Sequence[float]] | Mapping[str, Sequence[float]]
"""One box, several (with the ids "0", "1"…), or a mapping from id to box."""

CONNECT_S = 10
"""For TCP alone. A server that has accepted may take longer to answer, as while it compiles."""
IDLE_PING_TIMEOUT_S = 20
"""It holds only while no frame is on its way, as a ping waits behind frames."""

_INFO = TypeAdapter(SessionInfo)
_PROBLEM = TypeAdapter(Problem)


@dataclass(frozen=True)
class Options:
    url: str
    headers: dict[str, str]
    local: bool
    encoding: Encoding
    windows: bool
    timeout: float
    reconnect_seconds: float
    replay_bytes: int

    def http_arguments(self) -> dict[str, Any]:
        return {
            "base_url": self.url,
            "headers": self.headers,
            "timeout": httpx.Timeout(self.timeout, connect=min(self.timeout, CONNECT_S)),
            "trust_env": not self.local,  # a proxy from the environment can't reach our loopback
        }

    def stream_arguments(self, session_id: str, seq: int) -> dict[str, Any]:
        base = "ws" + self.url.removeprefix("http")
        return {
            "uri": f"{base}/v1/sessions/{session_id}/stream?resume={seq}",
            "additional_headers": self.headers,
            "compression": None,
            "proxy": None if self.local else True,
            "open_timeout": self.timeout,
            "ping_timeout": None,
            "close_timeout": 1,
            "max_size": None,
            "max_queue": None,  # bounded already: there is one reply for each frame in flight
        }

    def unreachable(self, cause: object) -> ServiceError:
        where = httpx.URL(self.url).copy_with(userinfo=b"")
        return ServiceError(
            Code.UNREACHABLE,
            f"cannot reach a Keepsight server at {where}: {str(cause) or 'timed out'}",
        )

    def opening(
        self,
        frame: Image,
        box: Boxes | None,
        detections: Detections | None,
        tracker: str,
        preset: str,
        seed: int,
        params: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        """The arguments of the request that opens a session."""
        query = {"tracker": tracker, "preset": preset, "seed": seed}
        changes: dict[str, Any] = {
            "set": None if box is None else _named(box),
            "detections": detections,
        }
        if box is None and detections is None:
            changes["detections"] = Detections()
        return {
            "params": query | {"params": json.dumps(dict(params or {}), default=str)},
            "content": encode(checked_image(frame), self.encoding, **changes),
        }

    def body(self, response: httpx.Response) -> bytes:
        """The body of a successful response. Any other raises."""
        if response.is_success:
            return response.content
        try:
            problem = _PROBLEM.validate_json(response.content)
        except ValidationError:
            raise self.unreachable(
                f"HTTP {response.status_code} {response.reason_phrase}"
            ) from None
        had_frame = response.url.path.endswith("/v1/sessions")
        raise (frame_refusal if had_frame else error_from)(problem.code, problem.detail)

    def session_info(self, body: bytes) -> SessionInfo:
        try:
            return _INFO.validate_json(body)
        except ValidationError:
            raise self.unreachable("what answered is something else") from None


def _named(box: Boxes) -> Mapping[str, Any]:
    if isinstance(box, Mapping):
        return box
    try:
        boxes = np.atleast_2d(np.asarray(box, float))
    except (TypeError, ValueError):
        raise BoxError(f"a box must be four numbers (x, y, width, height), not {box!r}") from None
    return {str(index): each for index, each in enumerate(boxes.tolist()) if boxes.size}
