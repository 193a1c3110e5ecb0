"""What the sync and asyncio clients have in common, apart from their sessions."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar, get_args

import numpy as np

from keepsight.detections import AnyDetections, Detections, as_detections
from keepsight.errors import BoxError, ParameterError
from keepsight_service.client.conversation import Options
from keepsight_service.client.frames import Encoding, Image, checked_image, encode
from keepsight_service.client.server import Server, session_path

Boxes = Sequence[float] | Sequence[Sequence[float]] | Mapping[str, Sequence[float]]
"""One box, several (with the ids "0", "1"…), or a mapping from id to box."""

_Opened = TypeVar("_Opened")


class BaseClient(ABC, Generic[_Opened]):
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        encoding: Encoding | Literal["auto"] = "auto",
        windows: bool = True,
        timeout: float = 90,
        reconnect_seconds: float = 30,
        replay_bytes: int = 256 * 2**20,
    ) -> None:
        """
        Args:
            encoding: How arrays travel. "raw" and "png" are exact, and "jpeg" is much smaller.
                "auto" is raw to a server on this machine, and JPEG to any other.
            windows: Send only the parts of an array that the trackers will read and, as JPEG,
                shrunk to the resolution that they read.
            timeout: Seconds to wait for one reply, which may include a new server's start.
            reconnect_seconds: How long to keep trying after a lost connection, or a 503.
            replay_bytes: Most bytes of frames that a session keeps, to replay after a crash.
        """
        if encoding not in ("auto", *get_args(Encoding)):
            raise ParameterError(f"encoding must be auto, raw, png or jpeg, not {encoding!r}")
        self._server = Server(url, api_key, timeout)
        if encoding == "auto":
            encoding = "raw" if self._server.is_local else "jpeg"
        self._options = Options(encoding, windows, reconnect_seconds, replay_bytes)

    def open(
        self,
        frame: Image,
        box: Boxes | None = None,
        *,
        detections: AnyDetections | None = None,
        tracker: str = "fssl-ct",
        preset: str = "robust",
        seed: int = 0,
        params: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> _Opened:
        """Start tracking one box, a list of them, a mapping from id to box, or what is detected.

        `name` becomes the `source` of each result, for the session's watchers too.
        """
        if detections is not None:
            detections = as_detections(detections)
        elif box is None:
            detections = Detections()
        boxes = None if box is None else _named(box)
        image, encoding = checked_image(frame), self._options.encoding
        message = encode(image, encoding, set=boxes, detections=detections, source=name)
        query = {"tracker": tracker, "preset": preset, "seed": seed}
        query["params"] = json.dumps(dict(params or {}), default=str)
        return self._open("POST", "/v1/sessions", params=query, content=message)

    def restore(self, snapshot: bytes) -> _Opened:
        """Continue, as a new session, from a session's `snapshot` on any server."""
        return self._open("POST", "/v1/sessions/restore", content=snapshot)

    def attach(self, session_id: str) -> _Opened:
        """Continue a session that is open on the server."""
        return self._open("GET", session_path(session_id))

    @abstractmethod
    def _open(self, method: str, path: str, **arguments: Any) -> _Opened:
        """Make a request that a session's description answers."""


def _named(box: Boxes) -> Mapping[str, Any]:
    if isinstance(box, Mapping):
        return box
    try:
        boxes = np.atleast_2d(np.asarray(box, float))
    except (TypeError, ValueError):
        raise BoxError(f"a box must be four numbers (x, y, width, height), not {box!r}") from None
    return {str(index): each for index, each in enumerate(boxes.tolist()) if boxes.size}
