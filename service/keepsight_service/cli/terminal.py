"""Progress, tables and Ctrl-C. Progress goes to stderr, and only when that is a terminal."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TextIO, TypeVar

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

T = TypeVar("T")

INTERRUPTED = 130


def console(*, stderr: bool = False) -> Console:
    """Names of files and servers are printed as they are, never read as markup."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200  # files don't wrap
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def complain(message: str) -> None:
    line = "".join(char if char.isprintable() else " " for char in message)
    print(f"keepsight: {line}", file=sys.stderr)


def reserve_stdout() -> TextIO:
    """The real stdout, for results. Whatever else is printed there now goes to stderr.

    This is never undone, as a C library may flush what it printed only when the process ends.
    """
    results = os.fdopen(os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding)
    os.dup2(2, 1)
    sys.stdout = sys.stderr  # or Python's buffer would hold a print back for hours
    return results


def table(label: str, *figures: str) -> Table:
    columns = (Column(figure, justify="right", overflow="fold") for figure in figures)
    return Table(Column(label, overflow="fold"), *columns, box=box.HORIZONTALS, show_edge=False)


@contextmanager
def progress(label: str, total: int | None, *, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Show a bar, and yield the function that advances it by one."""
    if not (shown and sys.stderr.isatty()):
        yield lambda: None
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    with console(stderr=True).status(label):
        yield


def loading_trackers() -> AbstractContextManager[None]:
    return waiting("Loading the trackers (the first run compiles them, in under a minute)")


@contextmanager
def _handling(handler: Callable[..., object], *numbers: int) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def interrupting_on_sigterm() -> AbstractContextManager[None]:
    """SIGTERM does as Ctrl-C does. A container's first process would otherwise ignore it."""
    return _handling(signal.default_int_handler, signal.SIGTERM)


@contextmanager
def finishing_on_interrupt(given: threading.Event | None = None) -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that output ends whole; the exit status is then 130.

    A second Ctrl-C interrupts at once.
    """
    stop = given or threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with _handling(handle, signal.SIGINT, signal.SIGTERM):
        yield stop
    if stop.is_set():
        raise typer.Exit(INTERRUPTED)


def until(stop: threading.Event, items: Iterable[T]) -> Iterator[T]:
    for item in items:
        yield item
        if stop.is_set():
            return
