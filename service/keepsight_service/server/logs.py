"""One line for each event, on stderr: JSON for collectors, or text for people."""

import faulthandler
import json
import logging
import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from keepsight_service.server.settings import Settings

_STANDARD = vars(logging.makeLogRecord({})).keys() | {"message", "color_message"}


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        event = {"time": time, "level": record.levelname.lower(), "event": record.getMessage()}
        if record.exc_info:
            event["exception"] = self.formatException(record.exc_info)
        return json.dumps(event | _fields(record), default=str)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = "".join(f" {name}={value!r}" for name, value in _fields(record).items())
        time = self.formatTime(record, "%H:%M:%S")
        return f"{time} {record.levelname.lower():7} {record.message}{fields}"


def configure_logging(settings: Settings) -> None:
    if settings.log_level != "debug":
        _mute_c_libraries()
    as_text = settings.log_format == "text" if settings.log_format else sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    # Libraries stay at WARNING. Below it uvicorn logs whole URLs, with session ids in them.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("keepsight_service").setLevel(settings.log_level.upper())


def _mute_c_libraries() -> None:
    """libjpeg and libpng print a line for each flawed image, and many cameras send no other kind.

    They write to descriptor 2, so Python gets a copy of it, on which it also reports a crash.
    """
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    faulthandler.enable()
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
