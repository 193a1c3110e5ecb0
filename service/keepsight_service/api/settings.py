"""The settings that the routes enforce: the server's limits, and who may call it."""

from typing import Annotated

from pydantic import BeforeValidator, Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from keepsight_service.resources.machine import available_memory
from keepsight_service.sessions.limits import Limits


def _split_names(value: str | list[str]) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value
    return [name.strip().lower().rstrip("/") for name in names if name.strip()]


_Names = Annotated[list[str], NoDecode, BeforeValidator(_split_names)]


class ServerLimits(Limits):
    max_sessions: int = Field(default=4096, ge=1, description="Most sessions on this server.")
    max_connections: int = Field(
        default=4096, ge=1, description="Most streams, watches and API requests in progress."
    )
    max_queued_bytes: int = Field(
        default=2**30, ge=1024, description="Most bytes of frames received and not yet answered."
    )
    max_memory_bytes: int = Field(
        default_factory=available_memory,
        ge=64 * 2**20,
        description="Most memory for the whole process; by default its container's cap.",
    )
    idle_seconds: float = Field(
        default=300, gt=0, description="A session expires after this long without a frame."
    )


class ApiSettings(ServerLimits):
    api_key: SecretStr | None = Field(default=None, description="The key that clients must send.")
    allowed_hosts: _Names = Field(
        default=[], description="Host names to answer to, besides localhost and IP addresses."
    )
    allowed_origins: _Names = Field(
        default=[], description="Other websites whose pages may use this server."
    )

    @field_validator("api_key", mode="before")
    @classmethod
    def _trim_key(cls, key: object) -> object:
        """A key from a secrets file often ends in a newline, which no header can carry."""
        if isinstance(key, str) and key and not key.strip():
            raise ValueError("must not be blank")
        return key.strip() or None if isinstance(key, str) else key

    def limits(self) -> ServerLimits:
        """The part of the settings that clients may see."""
        return ServerLimits(**self.model_dump(include=set(ServerLimits.model_fields)))
