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
from keepsight.evaluation.scene import Scene
from keepsight.media.output.render import VideoWriter, check_video_name, draw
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
    scene, key = Scene(frames), secrets.token_urlsafe()
    # Whatever the environment sets for a real server, this one is private and keeps nothing.
    settings = read_settings(host="127.0.0.1", port=0, api_key=key, redis=None, drain_seconds=0)
    with ExitStack() as stack:
        with terminal.loading_trackers():
            url = stack.enter_context(running(settings))
        client = stack.enter_context(Client(url, key))
        with terminal.finishing_on_interrupt() as stop:
            answers = _stream(client, scene, stop)
            _render(scene, answers, output)
            out = terminal.console()
            out.print(_table(scene, answers))
            out.print(
                f"\nWrote {output}. Next: keepsight serve, and open http://127.0.0.1:8000",
                soft_wrap=True,
            )


def _stream(client: Client, scene: Scene, stop: threading.Event) -> dict[str, list[_Answer]]:
    """Each tracker's answers, for the frames after the first."""
    answers: dict[str, list[_Answer]] = {name: [] for name in catalog.METHODS}
    with ExitStack() as stack:
        advance = stack.enter_context(terminal.progress("Streaming", len(scene) - 1))
        sessions = {
            name: stack.enter_context(client.open(scene[0], scene.truth[0], tracker=name))
            for name in answers
        }
        for frame in terminal.until(stop, itertools.islice(scene, 1, None)):
            for name, session in sessions.items():
                began = time.perf_counter()
                result = session.update(frame)
                took_ms = 1000 * (time.perf_counter() - began)
                answers[name].append(_Answer(result.targets[0], result.timing.track_ms, took_ms))
            advance()
    return answers


def _render(scene: Scene, answers: dict[str, list[_Answer]], output: Path) -> None:
    """Encoding waits until now, so that it takes no time from the trackers."""
    by_frame = list(zip(*answers.values(), strict=True))
    with VideoWriter(output, 30) as video, terminal.progress("Rendering", len(by_frame)) as advance:
        for index, each in enumerate(by_frame, 1):
            targets = {name: answer.target for name, answer in zip(answers, each, strict=True)}
            video.write(draw(scene[index], targets))
            advance()


def _table(scene: Scene, answers: dict[str, list[_Answer]]) -> Table:
    table = terminal.table("Tracker", "Success", "AUC", "Precision", "Tracking ms", "Round trip ms")
    table.title = "A generated {}×{} clip over WebSocket; median times".format(*scene.size)
    for name, own in answers.items():
        targets, *times = zip(*own, strict=True)
        accuracy = score([target.box for target in targets], scene.truth[1 : len(own) + 1])
        scores = (f"{value:.3f}" for value in accuracy.summary().values())
        table.add_row(name, *scores, *(f"{np.median(ms):.2f}" for ms in times))
    return table
