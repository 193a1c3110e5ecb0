"""`keepsight serve`."""

from typing import Any

from pydantic import ValidationError

from keepsight import KeepsightError
from keepsight.errors import explain
from keepsight_service.server import Settings, run


def serve(**flags: Any) -> None:
    run(read_settings(**{name: value for name, value in flags.items() if value is not None}))


def read_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        raise KeepsightError(
            f"invalid setting (a flag or a KEEPSIGHT_* variable): {explain(error)}"
        ) from None
