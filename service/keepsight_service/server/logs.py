"""One line for each event, on stderr: JSON for collectors, or text for people."""

import json
import logging
import sys
from datetime import UTC, datetime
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
    as_text = settings.log_format == "text" if settings.log_format else sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    # Libraries stay at WARNING. Below it uvicorn logs whole URLs, with session ids in them.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("keepsight_service").setLevel(settings.log_level.upper())
