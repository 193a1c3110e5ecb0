"""`--box [NAME=]x,y,w,h[@FRAME]`: where each target starts, and where it is corrected."""

import itertools
import re

import typer

from keepsight import Box
from keepsight_service.cli.options import parse_boxes

Marks = dict[int, dict[str, Box]]
"""The boxes to set on each frame, by the frame's number and then the target's id, in order."""

_LONGEST_NAME = 64  # as in the protocol
NAME_RULE = f"a name of 1 to {_LONGEST_NAME} printable characters"


def is_name(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_NAME and text.isprintable()


def parse_marks(texts: list[str], start: int, end: int | None) -> Marks:
    """A box without a frame is on frame `start`. Those without a name are "0", "1"…"""
    if end is not None and end < start:
        raise typer.BadParameter(f"{end} is before --start {start}", param_hint="--end")
    marks: Marks = {}
    unnamed = itertools.count()
    for text in texts:
        if "://" in text:  # a later message might quote a part of it, such as a password
            raise _refusal(text, "is a URL, not a box")
        name, equals, rest = (part.strip() for part in text.rpartition("="))
        numbers, at, frame = (part.strip() for part in rest.partition("@"))
        if not equals:
            name = str(next(unnamed))
        elif not is_name(name):
            raise _refusal(text, f"needs {NAME_RULE}")
        elif re.search(r"@\s*\d+$", name):
            raise _refusal(text, "needs its @FRAME after the box, as in car=10,20,30,40@45")
        if at and not (frame.isdecimal() and len(frame) < 16):
            raise _refusal(text, "needs a frame's number after the @, counted from 0")
        number = int(frame) if at else start
        if number < start or (end is not None and number > end):
            raise _refusal(text, "is on a frame outside --start and --end")
        if name in marks.setdefault(number, {}):
            raise _refusal(text, f"is a second box for {name} on frame {number}")
        (marks[number][name],) = parse_boxes([numbers])
    return dict(sorted(marks.items()))


def _refusal(text: str, reason: str) -> typer.BadParameter:
    return typer.BadParameter(f"{text!r} {reason}", param_hint="--box")
