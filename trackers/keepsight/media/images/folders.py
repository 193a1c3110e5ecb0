"""Which files of a folder are its frames, and in what order."""

import math
import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from keepsight.errors import KeepsightError

# A whole or decimal number. A date such as 2024.1.15 is three whole numbers.
_DECIMAL = re.compile(r"((?<!\d[.,])(?<!\d)\d+[.,]\d+(?![.,]?\d)|\d+)")
_DOTTED_CLOCK = re.compile(r"(?<![\d.])(\d\d)\.(\d\d)\.(?=\d\d)")  # 12.30.05.25


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts `2.jpg` before `10.jpg`, whatever the case."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_files(folder: Path, suffixes: set[str]) -> list[Path]:
    shown = (path for path in folder.iterdir() if not path.name.startswith("."))
    return [path for path in shown if path.suffix.lower() in suffixes]


def check_one_kind(frames: list[Path], rest: list[Path]) -> None:
    """Refuse a frame that is there in two formats, or a file in `rest` that is named like a frame.

    Either would give a wrong sequence: the first repeats a frame, and the second leaves one out.
    """
    numbered: dict[str, Path] = {}
    for path in sorted(frames):
        if re.search(r"\d", path.stem) and numbered.setdefault(path.stem, path) != path:
            raise _two_kinds(numbered[path.stem], path)
    patterns = {_DECIMAL.sub("0", stem): path for stem, path in numbered.items()}
    for path in rest:
        if path.stem not in numbered and (alike := patterns.get(_DECIMAL.sub("0", path.stem))):
            raise _two_kinds(alike, path)


def _two_kinds(one: Path, other: Path) -> KeepsightError:
    return KeepsightError(
        f"{one.parent} has frames of two kinds, such as {one.name} and {other.name}; "
        "move or convert one kind"
    )


def order_frames(files: list[Path]) -> tuple[list[Path], list[float] | None]:
    """The files in order, and their times from 0 if their names are decimal seconds."""
    stems = {path: _DOTTED_CLOCK.sub(r"\1:\2:", path.stem.casefold()) for path in files}
    numbers = [number for stem in stems.values() for number in _DECIMAL.findall(stem)]
    fractions = [re.split(r"[.,]", number)[1] for number in numbers if not number.isdecimal()]
    if not fractions or _are_counters(fractions):
        return sorted(files, key=natural_order), None
    with suppress(ValueError):
        times = sorted((float(stem.replace(",", ".")), path) for path, stem in stems.items())
        if all(math.isfinite(time) for time, _ in times):
            return [path for _, path in times], [round(time - times[0][0], 6) for time, _ in times]
    openings = {_DECIMAL.split(stem)[0] for stem in stems.values()}
    return sorted(files, key=lambda path: (_decimal_order(stems[path], openings), path)), None


def _are_counters(fractions: list[str]) -> bool:
    """Whether the digits after the dots count frames, as in `take1.9` and `take1.10`.

    Decimal fractions either have one width or never end in 0, so ".9" beside ".10" is no fraction.
    A counter that has outgrown its width never starts with 0.
    """
    narrowest = min(map(len, fractions))
    wider = [each for each in fractions if len(each) > narrowest]
    padded = any(len(each) > 1 and each.endswith("0") for each in fractions)
    return padded and bool(wider) and not any(each.startswith("0") for each in wider)


def _decimal_order(stem: str, openings: set[str]) -> list[str | Decimal]:
    """A sort key that reads decimals. `openings` has each name's text before its first number.

    A hyphen before that number is a minus sign if other names open without it.
    """
    parts = _DECIMAL.split(stem)
    if len(parts) > 1 and parts[0].endswith("-") and parts[0][:-1] in openings:
        parts[:2] = parts[0][:-1], f"-{parts[1]}"
    return [Decimal(part.replace(",", ".")) if at % 2 else part for at, part in enumerate(parts)]
