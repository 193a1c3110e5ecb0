"""`keepsight demo`."""

import itertools
import secrets
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.table import Table

from keepsight import catalog
from keepsight.evaluation.metrics import score
from keepsight.evaluation.synthetic import SyntheticClip
from keepsight.media.output import VideoWriter, check_video_name, draw
from keepsight_service.cli import terminal
from keepsight_service.cli.outputs import check_outputs
from keepsight_service.cli.serve import read_settings
from keepsight_service.client import Client
from keepsight_service.protocol import Target
from keepsight_service.server import running


class _Answer(NamedTuple):
    target: Target
    track_ms: float
    round_trip_ms: float


def demo(output: Path, frames: int) -> None:
    check_video_name(output)
    check_outputs([output], [])
    clip, key = SyntheticClip(frames), secrets.token_urlsafe()
    # Whatever the environment sets for a real server, this one is private and keeps nothing.
    settings = read_settings(host="127.0.0.1", port=0, api_key=key, redis=None, drain_seconds=0)
    with ExitStack() as stack:
        with terminal.loading_trackers():
            url = stack.enter_context(running(settings))
        client = stack.enter_context(Client(url, key))
        with terminal.finishing_on_interrupt() as stop:
            answers = _stream(client, clip, stop)
            _render(clip, answers, output)
            out = terminal.console()
            out.print(_table(clip, answers))
            out.print(
                f"\nWrote {output}. Next: keepsight serve, and open http://127.0.0.1:8000",
                soft_wrap=True,
            )


def _stream(client: Client, clip: SyntheticClip, stop: threading.Event) -> dict[str, list[_Answer]]:
    """Each tracker's answer to each frame. The first is the box that it was given."""
    answers: dict[str, list[_Answer]] = {name: [] for name in catalog.METHODS}
    with ExitStack() as stack:
        advance = stack.enter_context(terminal.progress("Streaming", len(clip) - 1))
        sessions = {
            name: stack.enter_context(client.open(clip[0], clip.truth[0], tracker=name))
            for name in answers
        }
        for name, session in sessions.items():
            answers[name].append(_Answer(session.info.targets[0], 0, 0))
        for frame in terminal.until(stop, itertools.islice(clip, 1, None)):
            for name, session in sessions.items():
                began = time.perf_counter()
                result = session.update(frame)
                took_ms = 1000 * (time.perf_counter() - began)
                answers[name].append(_Answer(result.targets[0], result.timing.track_ms, took_ms))
            advance()
    return answers


def _render(clip: SyntheticClip, answers: dict[str, list[_Answer]], output: Path) -> None:
    """Encoding waits until now, so that it takes no time from the trackers."""
    by_frame = list(zip(*answers.values(), strict=True))
    with VideoWriter(output, 30) as video, terminal.progress("Rendering", len(by_frame)) as advance:
        for index, each in enumerate(by_frame):
            targets = {name: answer.target for name, answer in zip(answers, each, strict=True)}
            video.write(draw(clip[index], targets))
            advance()


def _table(clip: SyntheticClip, answers: dict[str, list[_Answer]]) -> Table:
    table = terminal.table("Tracker", "Success", "AUC", "Precision", "Tracking ms", "Round trip ms")
    table.title = "A generated {}×{} clip over WebSocket; median times".format(*clip.size)
    for name, own in answers.items():
        targets, *times = zip(*own[1:], strict=True)
        accuracy = score([target.box for target in targets], clip.truth[1 : len(own)])
        scores = (f"{value:.3f}" for value in accuracy.summary().values())
        table.add_row(name, *scores, *(f"{np.median(ms):.2f}" for ms in times))
    return table
