"""The values in a table's cells."""

import math
import re

NO_VALUE = {"", "-", "na", "n/a", "#n/a", "<na>", "null", "none", "nan"}


def is_blank(cells: list[str]) -> bool:
    return all(cell.lower() in NO_VALUE for cell in cells)


def number(cell: str) -> float | None:
    """`None` unless the cell holds a finite number. `90%` is 0.9."""
    try:
        value = float(cell.strip("[](),").removesuffix("%").replace(",", "."))
    except ValueError:
        return None
    if not math.isfinite(value):
        return None
    return value / 100 if cell.endswith("%") else value


def is_word(cell: str) -> bool:
    return number(cell) is None and any(map(str.isalpha, cell))


def name(cell: str) -> str:
    """An id or a label. pandas and NumPy write the whole number 1 as `1.0`, which is still `1`."""
    if cell.lower() in NO_VALUE:
        return ""
    value = number(cell) if re.fullmatch(r"-?\d+[.,]\d*(e[-+]?\d+)?", cell.lower()) else None
    return str(int(value)) if value is not None and value.is_integer() else cell


def unclear_comma(cells: list[str]) -> str | None:
    """A comma inside a number is a decimal comma. This finds one that might be something else."""
    if "," not in "".join(cells):
        return None
    numbers = [cell for cell in cells if re.fullmatch(r"-?\d[\d.,]*\d|\d", cell)]
    commas = [each for each in numbers if "," in each]
    points = any("." in each for each in numbers)
    thousands = all(re.fullmatch(r"-?[1-9],\d{3}", each) for each in commas)
    return commas[0] if commas and (points or thousands) else None
