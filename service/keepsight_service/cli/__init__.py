"""The `keepsight` command. Nothing heavy is imported until a command runs, to keep help quick."""

import gc
import os
import sys
import warnings
from pathlib import Path
from typing import NoReturn

import typer

from keepsight_service.cli.commands import app
from keepsight_service.cli.options import join_boxes


def main() -> NoReturn:
    # We report an image that cannot be read ourselves, in one line.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    warnings.filterwarnings("ignore", category=UserWarning, module="PIL")
    status = run(sys.argv[1:])
    # Python would spend 0.15 s collecting numba's objects on the way out. But a detector's
    # libraries may report whatever is left uncollected as leaked.
    if not any(argument.startswith("--detector") for argument in sys.argv):
        gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command and return its exit status. A user's mistake is one line on stderr."""
    arguments = join_boxes(arguments) or ["--help"]
    try:
        return app(args=arguments, prog_name="keepsight", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), arguments, error.exit_code)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(message, arguments)
    except Exception as error:
        from keepsight import KeepsightError

        if isinstance(error, KeepsightError):
            return _fail(str(error), arguments)
        raise


def _fail(message: str, arguments: list[str], status: int = 1) -> int:
    """A message may repeat a misplaced argument, which may be a camera's URL with its password."""
    from keepsight.media.urls import redact_url
    from keepsight_service.cli.terminal import complain

    values = {*arguments, *(argument.partition("=")[2] for argument in arguments)}
    for value in sorted(values, key=len, reverse=True):
        if (redacted := redact_url(value)) != value:
            for shown in (value, repr(value)[1:-1], str(Path(value))):
                message = message.replace(shown, redacted)
    complain(message)
    return status
