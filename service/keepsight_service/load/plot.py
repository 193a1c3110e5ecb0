"""Pictures of load tests."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keepsight_service.load.report import Report, Spread


def plot_run(report: Report, path: Path) -> None:
    """Latency and throughput, second by second."""
    pace = f"{report.fps:g} fps" if report.fps else "flat out"
    _plot(
        [(second.time, second.latency_ms, second.results) for second in report.timeline],
        report,
        title=f"{report.sessions} × {pace}, {report.tracker} ({report.preset})",
        xlabel="Seconds",
    ).savefig(path)


def plot_trials(trials: Sequence[Report], path: Path) -> None:
    """Latency and throughput against the number of streams."""
    ordered = sorted(trials, key=lambda trial: trial.sessions_asked)
    first = ordered[0]
    _plot(
        [(trial.sessions, trial.latency_ms, trial.throughput_fps) for trial in ordered],
        first,
        title=f"Streams at {first.fps:g} fps, {first.tracker} ({first.preset})",
        xlabel="Streams",
    ).savefig(path)


def _plot(
    points: Sequence[tuple[int, Spread | None, float]], report: Report, title: str, xlabel: str
) -> Figure:
    figure = Figure(figsize=(7, 5.5), dpi=130, layout="constrained")
    latency, throughput = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    x = [point[0] for point in points]
    for name in ("p99", "p95", "p50"):
        values = [getattr(point[1], name, math.nan) for point in points]
        latency.plot(x, values, marker=".", label=name)
    if report.goal:
        latency.axhline(report.goal["ms"], color="grey", linestyle="--", label="goal")
    latency.set(title=title, ylabel="Latency, ms")
    if latency.dataLim.y1 > 30 * latency.dataLim.y0:  # on a linear axis, a peak hides the rest
        latency.set_yscale("log")
    else:
        latency.set_ylim(bottom=0)
    latency.yaxis.set_major_formatter("{x:g}")
    latency.legend()
    rates = [point[2] for point in points]
    throughput.plot(x, rates, marker=".", color="C3")
    throughput.set(xlabel=xlabel, ylabel="Results a second", ylim=(0, 1.15 * max([*rates, 1])))
    throughput.xaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in (latency, throughput):
        axes.grid(alpha=0.3, which="both")
    return figure
