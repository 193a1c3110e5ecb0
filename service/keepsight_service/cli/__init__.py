"""The `keepsight` command. Nothing heavy is imported until a command runs, to keep help quick."""

import gc
import sys
from typing import NoReturn

import typer

from keepsight_service.cli.commands import app
from keepsight_service.cli.options import join_boxes


def main() -> NoReturn:
    status = run(sys.argv[1:])
    gc.freeze()  # or Python spends 0.15 s collecting numba's objects on the way out
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command and return its exit status. A user's mistake is one line on stderr."""
    arguments = join_boxes(arguments) or ["--help"]
    try:
        return app(args=arguments, prog_name="keepsight", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        from keepsight import KeepsightError

        if isinstance(error, KeepsightError):
            return _fail(str(error))
        raise


def _fail(message: str, status: int = 1) -> int:
    from keepsight_service.cli.terminal import complain

    complain(message)
    return status
