"""`keepsight track`."""

import itertools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import keepsight
from keepsight import Box, KeepsightError, Result, Size
from keepsight.geometry import checked_box
from keepsight.media.render import VideoWriter, check_video_name, draw
from keepsight.media.sources import Frame, open_source
from keepsight_service.cli import terminal
from keepsight_service.cli.outputs import check_outputs, open_writer, result_files
from keepsight_service.protocol import FrameResult, Target
from keepsight_service.sessions import Limits, Recipe, Session

Step = Callable[[Frame], FrameResult]

# A server's limits protect it from strangers; here the machine is the user's own.
_OWN_LIMITS = Limits(max_targets=sys.maxsize, max_cost=sys.maxsize)


def track(
    location: str,
    boxes: list[Box],
    recipe: Recipe,
    *,
    server: str | None,
    api_key: str | None,
    output: Path | None,
    render: Path | None,
) -> None:
    source = open_source(location)
    files = result_files(output, len(boxes))
    check_outputs([*files, render], source.files)
    if render:
        check_video_name(render)
    frames = iter(source)
    if (first := next(frames, None)) is None:
        raise KeepsightError(f"{source.name} has no frames")
    with ExitStack() as session:
        if server:
            opening, step = _on_server(first, boxes, recipe, server, api_key, session)
        else:
            opening, step = _in_process(first, boxes, recipe)
        # Only now that tracking has begun are earlier outputs replaced.
        with terminal.finishing_on_interrupt() as stop, ExitStack() as outputs:
            write = open_writer(files, outputs)
            video = outputs.enter_context(VideoWriter(render, source.fps)) if render else None
            shown = sys.stderr.isatty() and (bool(files) or not sys.stdout.isatty())
            total = source.count() if shown else None
            advance = outputs.enter_context(terminal.progress("Tracking", total, shown=shown))
            tracked = itertools.chain(
                [(first, opening)], ((frame, step(frame)) for frame in frames)
            )
            for frame, result in terminal.until(stop, tracked):
                write(result)
                if video:
                    video.write(draw(frame, {each.id: as_result(each) for each in result.targets}))
                advance()


def as_result(target: Target) -> Result:
    return Result(target.box, target.angle, target.confidence, target.status)


def _in_process(first: Frame, boxes: list[Box], recipe: Recipe) -> tuple[FrameResult, Step]:
    # Mistakes are told before the wait for the kernels.
    recipe.check(_OWN_LIMITS)
    for box in boxes:
        checked_box(box, Size(first.shape[1], first.shape[0]))
    with terminal.loading_trackers():
        keepsight.warm_up()
    session = Session.open(first, boxes, recipe, limits=_OWN_LIMITS)
    return session.results[-1], session.step


def _on_server(
    first: Frame, boxes: list[Box], recipe: Recipe, url: str, api_key: str | None, stack: ExitStack
) -> tuple[FrameResult, Step]:
    from keepsight_service.client import Client  # not worth its import time in process

    client = stack.enter_context(Client(url, api_key))
    session = stack.enter_context(client.open(first, boxes, **vars(recipe)))
    info = session.info
    opening = FrameResult(
        seq=info.seq,
        timestamp=info.timestamp,
        targets=info.targets,
        window=info.window,
        dropped=[],
        timing=info.timing,
    )
    return opening, session.update
