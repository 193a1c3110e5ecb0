"""The report of `keepsight eval`, as tables."""

from typing import Any

from rich.table import Table

from keepsight_service.cli import identities, terminal

_COLUMNS = {
    "frames": ("Frames", "d"),
    "success": ("Success", ".3f"),
    "auc": ("AUC", ".3f"),
    "precision": ("Precision", ".3f"),
    "wrongly_tracking": ("Wrongly tracking", ".3f"),
    "good_frames_kept": ("Good frames kept", ".3f"),
    "update_ms": ("Update ms", ".2f"),
}
_HEADINGS = [heading for heading, _ in _COLUMNS.values()]


def print_tables(report: dict[str, Any]) -> None:
    console = terminal.console()
    if "targets" in report:
        console.print(_by_target(report))
        if report["others"]:
            console.print("", _by_tracker(report))
    if "identities" in report:
        console.print(identities.table(report["identities"], _mean_label(report)))


def _mean_label(report: dict[str, Any]) -> str:
    return "Mean" if report["complete"] else "Mean so far"


def _by_target(report: dict[str, Any]) -> Table:
    others = report["others"]
    table = terminal.table("Target", *_HEADINGS, *(f"{name} AUC" for name in others))
    table.title = f"{report['tracker']} ({report['preset']})"
    for target, figures in report["targets"].items():
        aucs = (f"{other['targets'][target]['auc']:.3f}" for other in others.values())
        table.add_row(target, *_cells(figures), *aucs)
    table.add_section()
    aucs = (f"{other['mean']['auc']:.3f}" for other in others.values())
    table.add_row(_mean_label(report), *_cells(report["mean"]), *aucs, style="bold")
    return table


def _by_tracker(report: dict[str, Any]) -> Table:
    table = terminal.table("Tracker", *_HEADINGS)
    table.add_row(f"{report['tracker']} ({report['preset']})", *_cells(report["mean"]))
    for name, other in report["others"].items():
        table.add_row(name, *_cells(other["mean"]))
    return table


def _cells(figures: dict[str, Any]) -> list[str]:
    return [
        "-" if figures[key] is None else format(figures[key], form)
        for key, (_, form) in _COLUMNS.items()
    ]
