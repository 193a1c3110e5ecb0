"""The tables that `keepsight load` shows."""

from dataclasses import astuple

from rich.console import Group
from rich.table import Table

from keepsight_service.cli.terminal import table
from keepsight_service.load.plan import Plan
from keepsight_service.load.report import Report, Spread, Tally

_SPREAD = ("p50", "p95", "p99", "max")


def live(tally: Tally, plan: Plan) -> Group:
    recent = table("Second", "Results", *(f"{name} ms" for name in _SPREAD))
    for second in tally.timeline[-5:]:
        recent.add_row(
            f"{second.time} of {plan.duration:g}", str(second.results), *_cells(second.latency_ms)
        )
    counts = (
        f"{tally.results:,} results, {tally.dropped:,} dropped, {tally.errors.total():,} errors"
    )
    return Group(_heading(plan, _sessions(tally.sessions, plan.sessions)), recent, counts)


def summary(report: Report) -> Group:
    times = table("Milliseconds", *_SPREAD)
    times.add_row("Latency, from when due", *_cells(report.latency_ms), style="bold")
    for stage, spread in report.server_ms.items():
        times.add_row(f"Server: {stage}", *_cells(spread))
    facts = Table.grid(padding=(0, 2))
    facts.add_row(
        "Throughput", f"{report.throughput_fps:,.1f} frames/s, {report.sent_mb_per_s:.1f} MB/s"
    )
    facts.add_row(
        "Frames",
        f"{report.frames_due:,} due, {report.results:,} tracked, {report.dropped:,} dropped, "
        f"{report.unanswered:,} unanswered"
        + (f", {report.resent:,} sent again whole" if report.resent else ""),
    )
    facts.add_row(
        "Errors", ", ".join(f"{n:,} {code}" for code, n in report.errors.items()) or "none"
    )
    if report.accuracy:
        scores = "success {success:.3f}, AUC {auc:.3f}, precision {precision:.3f}"
        facts.add_row("Accuracy", scores.format(**report.accuracy))
    generator = report.generator
    stalls = f", stalled for {generator.stalled_s:.1f} s" if generator.stalled_s else ""
    facts.add_row("Generator", f"{generator.cpu:.0%} of a core{stalls}")
    if report.goal:
        facts.add_row("Goal", f"{_goal(report)}: {_verdict(report, missed='MISSED')}")
    heading = _heading(report, _sessions(report.sessions, report.sessions_asked))
    return Group(f"{heading}, {report.duration_s:.1f} s", "", times, "", facts)


def capacity(trials: list[Report], streams: int, at_least: bool) -> Group:
    rows = table("Streams", "Frames/s", "p50 ms", "p95 ms", "p99 ms", "Dropped", "Errors", "Goal")
    for trial in sorted(trials, key=lambda trial: trial.sessions_asked):
        rows.add_row(
            _sessions(trial.sessions, trial.sessions_asked),
            f"{trial.throughput_fps:,.0f}",
            *_cells(trial.latency_ms)[:3],
            f"{trial.dropped:,}",
            f"{sum(trial.errors.values()):,}",
            _verdict(trial, missed="missed"),
        )
    found = f"{'at least ' if at_least else ''}{streams} streams at {trials[0].fps:g} fps"
    return Group(rows, "", f"Capacity: {found}, with {_goal(trials[0])}")


def _sessions(opened: int, asked: int) -> str:
    return str(opened) if opened == asked else f"{opened} (of {asked})"


def _verdict(report: Report, missed: str) -> str:
    if report.goal_met:
        return "met"
    return "unproven" if report.generator.bottleneck and not report.errors else missed


def _heading(run: Plan | Report, sessions: str) -> str:
    pace = f"{run.fps:g} fps" if run.fps else "flat out"
    windows = ", windows" if run.windows else ""
    return f"{sessions} × {pace}, {run.tracker} ({run.preset}), mode {run.mode}{windows}"


def _goal(report: Report) -> str:
    return "{percentile:g}% of frames within {ms:g} ms".format(**report.goal or {})


def _cells(spread: Spread | None) -> list[str]:
    return (
        [f"{ms:,.{2 if ms < 100 else 0}f}" for ms in astuple(spread)]
        if spread
        else ["-"] * len(_SPREAD)
    )
