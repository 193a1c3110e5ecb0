"""What one session may ask of a server."""

from pydantic import BaseModel, Field

from keepsight.media.images.decoding import MAX_PIXELS


class Limits(BaseModel):
    max_message_bytes: int = Field(
        default=64 * 2**20, ge=1024, description="Largest frame message or snapshot, in bytes."
    )
    max_pixels: int = Field(
        default=MAX_PIXELS, ge=1, description="Largest frame, as width × height."
    )
    max_targets: int = Field(default=64, ge=1, description="Most targets in one session.")
    max_cost: float = Field(
        default=16,
        gt=0,
        description="Most time that `params` may make an update take, relative to the default.",
    )
