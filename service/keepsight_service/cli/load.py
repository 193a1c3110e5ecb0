"""`keepsight load`."""

import asyncio
import json
import math
import sys
import threading
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path

import typer
from rich.live import Live

from keepsight import Box, KeepsightError
from keepsight.media.sources import open_source
from keepsight_service.cli import load_tables, terminal
from keepsight_service.cli.detector import DEFAULT_EVERY, Detector
from keepsight_service.cli.outputs import check_outputs
from keepsight_service.load.capacity import find_capacity
from keepsight_service.load.clip import Clip, record
from keepsight_service.load.plan import Plan
from keepsight_service.load.rehearsal import rehearse
from keepsight_service.load.replay import replay
from keepsight_service.load.report import Report

_TRIES = 2
"""A trial is run again if it missed its goal while the generator itself stalled."""


def load(
    location: str,
    boxes: list[Box],
    plan: Plan,
    *,
    detector_name: str | None,
    detect_every: int | None,
    truth: Path | None,
    frames: int,
    search: bool,
    as_json: bool,
    plot: Path | None,
) -> None:
    if search and not plan.fps:
        raise KeepsightError("--find-capacity needs a frame rate; give --fps above 0")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise KeepsightError(f"cannot draw to {plot}; end its name in .png, .svg or .pdf")
    source = open_source(location, reconnect_seconds=0)
    check_outputs([plot], source.files)
    if plan.fps:
        frames = min(frames, math.ceil(plan.fps * plan.duration) + 1)
    with terminal.waiting("Encoding the frames"):
        clip = record(source, boxes, frames, truth, detecting=bool(detector_name))
    stdout = sys.stdout
    if detector_name:
        stdout = terminal.reserve_stdout()
        with Detector(detector_name) as detector, terminal.waiting("Detecting"):
            clip = _with_detections(clip, detector, detect_every or DEFAULT_EVERY)
    if plan.windows:
        with terminal.waiting("Cutting the windows"):
            clip = asyncio.run(rehearse(clip, plan))
    with terminal.finishing_on_interrupt() as stop, redirect_stdout(stdout):
        passed = (_search if search else _once)(clip, plan, stop, as_json, plot)
    if not passed:
        raise typer.Exit(1)


def _with_detections(clip: Clip, detector: Detector, every: int) -> Clip:
    """The detector runs before the clock starts, since it is the server that is measured."""
    detections = {
        index: detector.submit(index, clip.decode(index).pixels).result()
        for index in range(0, len(clip.frames), every)
    }
    return replace(clip, detections=detections)


def _once(clip: Clip, plan: Plan, stop: threading.Event, as_json: bool, plot: Path | None) -> bool:
    report = _run_live(clip, plan, stop)
    if as_json:
        print(json.dumps(asdict(report), indent=2))
    else:
        terminal.console().print(load_tables.summary(report))
    _warn(report)
    if plot:
        from keepsight_service.load.plot import plot_run  # matplotlib is slow to import

        plot_run(report, plot)
    return not report.errors and report.goal_met is not False


def _search(
    clip: Clip, plan: Plan, stop: threading.Event, as_json: bool, plot: Path | None
) -> bool:
    trials: list[Report] = []

    def meets_goal(sessions: int) -> bool:
        if stop.is_set():
            return False
        for _ in range(_TRIES):
            trial = _run_live(clip, replace(plan, sessions=sessions), stop)
            if stop.is_set():  # cut short, so it proves nothing
                return False
            if trial.goal_met or not (trial.generator.stalled_s and trial.generator.bottleneck):
                break
        trials.append(trial)
        return bool(trial.goal_met)

    capacity = find_capacity(meets_goal, plan.sessions)
    missed = [trial for trial in trials if not trial.goal_met]
    limit = min(missed, key=lambda trial: trial.sessions_asked, default=None)
    at_least = stop.is_set() or bool(limit and limit.generator.bottleneck)
    if as_json:
        found = {"capacity": capacity, "at_least": at_least, "trials": list(map(asdict, trials))}
        print(json.dumps(found, indent=2))
    elif trials:
        terminal.console().print(load_tables.capacity(trials, capacity, at_least))
    if limit:
        _warn(limit)
    if plot and trials:
        from keepsight_service.load.plot import plot_trials

        plot_trials(trials, plot)
    return capacity > 0


def _run_live(clip: Clip, plan: Plan, stop: threading.Event) -> Report:
    if not sys.stderr.isatty():
        return asyncio.run(replay(clip, plan, stop))
    with Live(console=terminal.console(stderr=True), transient=True, auto_refresh=False) as live:
        live.update(f"Opening {plan.sessions} sessions", refresh=True)
        return asyncio.run(
            replay(
                clip,
                plan,
                stop,
                lambda tally: live.update(load_tables.live(tally, plan), refresh=True),
            )
        )


def _warn(report: Report) -> None:
    if report.first_error:
        terminal.complain(f"the first error was: {report.first_error}")
    if (generator := report.generator).bottleneck:
        lag = generator.lag_ms.p95 if generator.lag_ms else 0
        cause = (
            f"stalled for {generator.stalled_s:.1f} s"
            if generator.stalled_s
            else f"timers {lag:.1f} ms late at p95"
        )
        terminal.complain(
            f"the load generator was itself a bottleneck ({generator.cpu:.0%} of a core, {cause}), "
            "so these figures understate the server; give it a core of its own, or share the "
            "sessions among several"
        )
