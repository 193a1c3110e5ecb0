"""What the sync and async clients have in common."""

from typing import Literal, get_args

import httpx

from keepsight.errors import ParameterError
from keepsight_service.client.conversation import Conversation
from keepsight_service.client.detector import Detector
from keepsight_service.client.frames import Encoding
from keepsight_service.client.options import Options
from keepsight_service.protocol import SessionInfo
from keepsight_service.protocol.hosts import is_loopback


class BaseClient:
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
            reconnect_seconds: How long a session keeps trying after it loses its connection.
            replay_bytes: Most bytes of frames that a session keeps, to replay after a crash.
        """
        if encoding not in ("auto", *get_args(Encoding)):
            raise ParameterError(f"encoding must be auto, raw, png or jpeg, not {encoding!r}")
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise ParameterError("api_key must be printable ASCII")
        address = _parse_url(url)
        local = is_loopback(address.host)
        self._options = Options(
            url=str(address).rstrip("/"),
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            local=local,
            encoding=("raw" if local else "jpeg") if encoding == "auto" else encoding,
            windows=windows,
            timeout=timeout,
            reconnect_seconds=reconnect_seconds,
            replay_bytes=replay_bytes,
        )


class BaseSession:
    def __init__(self, info: SessionInfo, options: Options) -> None:
        self.info = info
        """The session as it was opened, with the first frame's targets."""
        self.id = info.id
        self._options = options
        self._talk = Conversation(info, options)

    @property
    def seq(self) -> int:
        """The last frame answered."""
        return self._talk.seq

    def detect_with(self, detector: Detector | None) -> None:
        """Run a detector on a thread, on as many frames as it can; None stops it.

        Its detections go with a later frame, and what it raises comes from that frame's call.
        """
        self._talk.detector.detect = detector

    @property
    def bytes_sent(self) -> int:
        """The size of all frame messages after the first, resent ones included."""
        return self._talk.bytes_sent


def _parse_url(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host:
            return address
    except httpx.InvalidURL:
        pass
    raise ParameterError(f"the server's URL must be like http://127.0.0.1:8000, not {url!r}")
