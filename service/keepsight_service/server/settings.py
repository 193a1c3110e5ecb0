"""Everything an operator can set. Each field is also a `KEEPSIGHT_*` variable."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from keepsight_service.api.settings import ApiSettings
from keepsight_service.replication import check_url


class Settings(BaseSettings, ApiSettings):
    model_config = SettingsConfigDict(
        env_prefix="KEEPSIGHT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = Field(default="127.0.0.1", description="Address to listen on.")
    port: int = Field(default=8000, ge=0, le=65535, description="Port; 0 picks a free one.")
    auth: bool = Field(
        default=True, description="Whether to generate a key when beyond loopback without one."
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

    @field_validator("redis")
    @classmethod
    def _check_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            check_url(url.get_secret_value())
        return url
