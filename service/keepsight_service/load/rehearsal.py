"""Cuts a clip's windows once, before a test. Cutting each camera's would slow the generator."""

import math
from dataclasses import replace

import numpy as np

from keepsight import Size
from keepsight_service.client.conversation import DEFAULT_DEPTH
from keepsight_service.client.frames import encode_parts
from keepsight_service.client.parts import WindowHistory, WindowRequest, is_detecting, plan_parts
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
        history = WindowHistory(info, exact=False)
        for seq in range(1, min(needed, clip.period) + 1):
            pixels, levels = clip.decode(clip.index(seq), levels)
            size = Size(pixels.shape[1], pixels.shape[0])
            at_rest = [window._replace(dx=0, dy=0) for window in history.latest.windows]
            request = WindowRequest(seq - 1 - _FRAMES_AHEAD, size, at_rest)
            history.add_run(seq, found := clip.detections.get(clip.index(seq)))
            cuts = plan_parts(request, seq - 1, seq, shrink=True, runs=history.runs)
            if cuts and size == history.latest.size:
                image, coarse = np.atleast_3d(pixels), is_detecting(history.runs, seq)
                message = encode_parts(image, "jpeg", cuts, coarse, seq=seq, detections=found)
            else:
                message = clip.message(seq, whole=True)
            history.add(await fleet.ask(message), size)
            parts.append(unpack(message))
    return replace(clip, parts=parts)
