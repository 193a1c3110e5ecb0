"""Everything an operator can set. Each field is also a `KEEPSIGHT_*` variable."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from keepsight_service.replication.link import check_url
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


class Settings(BaseSettings, ServerLimits):
    model_config = SettingsConfigDict(
        env_prefix="KEEPSIGHT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = Field(default="127.0.0.1", description="Address to listen on.")
    port: int = Field(default=8000, ge=0, le=65535, description="Port; 0 picks a free one.")
    api_key: SecretStr | None = Field(default=None, description="The key that clients must send.")
    auth: bool = Field(
        default=True, description="Whether to generate a key when beyond loopback without one."
    )
    allowed_hosts: _Names = Field(
        default=[], description="Host names to answer to, besides localhost and IP addresses."
    )
    allowed_origins: _Names = Field(
        default=[], description="Other websites whose pages may use this server."
    )
    redis: SecretStr | None = Field(default=None, description="Redis URL, for checkpoints.")
    checkpoint_seconds: float = Field(
        default=2, gt=0, description="Time between checkpoints of a session that is in use."
    )
    drain_seconds: float = Field(
        default=0, ge=0, description="How long to go on serving after SIGTERM, while not ready."
    )
    workers: int | None = Field(
        default=None, ge=1, description="Tracking threads; by default one for each usable core."
    )
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)
    ] = Field(default="info", description="Least severe level to log.")
    log_format: Literal["json", "text"] | None = Field(
        default=None, description="By default text on a terminal, and JSON elsewhere."
    )

    @field_validator("api_key", mode="before")
    @classmethod
    def _trim_key(cls, key: object) -> object:
        """A key from a secrets file often ends in a newline, which no header can carry."""
        if isinstance(key, str) and key and not key.strip():
            raise ValueError("must not be blank")
        return key.strip() or None if isinstance(key, str) else key

    @field_validator("redis")
    @classmethod
    def _check_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            check_url(url.get_secret_value())
        return url

    def limits(self) -> ServerLimits:
        """The part of the settings that clients may see."""
        return ServerLimits(**self.model_dump(include=set(ServerLimits.model_fields)))
