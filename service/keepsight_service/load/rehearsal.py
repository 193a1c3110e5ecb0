"""Cuts a clip's windows once, before a test. Cutting each camera's would slow the generator."""

import math
from dataclasses import replace

import numpy as np

from keepsight import Size
from keepsight.errors import FrameError
from keepsight.media.images.decoding import decode_image
from keepsight_service.client.conversation import DEFAULT_DEPTH
from keepsight_service.client.frames import encode_parts
from keepsight_service.client.parts import WindowRequest, plan_parts
from keepsight_service.load.clip import Clip
from keepsight_service.load.fleet import Fleet
from keepsight_service.load.plan import Plan
from keepsight_service.protocol import unpack

# Each window is widened for so many frames' movement, as a client's `stream` would widen it.
_FRAMES_AHEAD = DEFAULT_DEPTH - 1


async def rehearse(clip: Clip, plan: Plan) -> Clip:
    """The clip with the parts that one session asks for, as it plays forwards and back."""
    needed = math.ceil(plan.fps * plan.duration) if plan.fps else clip.period
    parts, levels = [], None
    async with Fleet(plan) as fleet:
        info = await fleet.add(clip)
        windows, last_size = info.windows, Size(info.width, info.height)
        for seq in range(1, min(needed, clip.period) + 1):
            try:
                pixels, levels = decode_image(clip.frames[clip.index(seq)], levels=levels)
            except FrameError as error:
                raise FrameError(f"frame {clip.index(seq)}: {error}") from None
            size = Size(pixels.shape[1], pixels.shape[0])
            at_rest = [window._replace(dx=0, dy=0) for window in windows]
            cuts = plan_parts(
                WindowRequest(seq - 1 - _FRAMES_AHEAD, size, at_rest), seq - 1, seq, shrink=True
            )
            if cuts and size == last_size:
                message = encode_parts(np.atleast_3d(pixels), "jpeg", cuts, seq=seq)
            else:
                message = clip.message(seq, whole=True)
            windows, last_size = (await fleet.ask(message)).windows, size
            parts.append(unpack(message))
    return replace(clip, parts=parts)
