"""What is said about cells that are wrong or look so, without advice that would erase data."""

import re
import shlex
from collections.abc import Iterable, Sequence

import numpy as np

from quadric.errors import InputError
from quadric.tables.cells import looks_numeric
from quadric.tables.sources import Part
from quadric.text import likeness, printable, quoted

_INFINITE = re.compile(r"[-+]?(inf(inity)?|[\d.]+e\+?\d{3,})", re.I)
_MARKED = re.compile(r"\W*\d+([.,]\d+)+(e[-+]?\d+)?\W?", re.I)
_MANY_NUMBERS = 20


def check_numbers(part: Part, columns: Sequence[int], names: Sequence[str], weighted: bool) -> None:
    """Raise for the first cell that is no finite number or gap, or in the last column no weight."""
    numbers = part.numbers
    wrong = np.isinf(numbers)
    if weighted:
        wrong[:, -1] |= ~(numbers[:, -1] >= 0)
    if not wrong.any():
        return
    row, at = np.unravel_index(wrong.argmax(), wrong.shape)
    place, cell = part.locate(int(row), columns[at])
    cause, way_out = _why_not_a_number(cell, among_numbers=np.isfinite(numbers[:, at]).any())
    if cell == names[at]:
        way_out = "If the header is repeated here, remove the row."
    elif weighted and at == len(columns) - 1:
        way_out = "Give the row a weight of 0 or more."
        if not np.isinf(numbers[row, at]):
            cause = f"is a {'negative' if numbers[row, at] < 0 else 'missing'} weight"
    raise InputError(f"{place}: {quoted(cell)} in column {quoted(names[at])} {cause}.\n{way_out}")


def check_words(file: str, name: str, levels: Sequence[str]) -> None:
    """Raise if a column that began with words, and so passed for a category, holds numbers."""
    if len(levels) > _MANY_NUMBERS and sum(map(looks_numeric, levels)) > 0.8 * len(levels):
        raise InputError(
            f"{file}: the column {quoted(name)} begins with words and goes on with numbers.\nName "
            "the words that mean no value with --missing, or the column with --categorical."
        )


def alike_levels(name: str, levels: Iterable[str]) -> list[str]:
    """A note on the first two of a category's levels that may be one in two spellings, if any."""
    first: dict[str, str] = {}
    for level in sorted(levels):
        if (alike := first.setdefault(likeness(level), level)) != level:
            return [
                f"In column {quoted(name)}, {quoted(alike)} and {quoted(level)} look alike, but "
                "are separate levels. If they are one, spell it one way."
            ]
    return []


def _why_not_a_number(cell: str, among_numbers: bool) -> tuple[str, str]:
    """The cause and the way out, for a cell that gave no finite number."""
    as_missing = f"if it means no value, give --missing {printable(shlex.quote(cell[:60]))}."
    if _INFINITE.fullmatch(cell):
        return "is infinite", f"Fix the cell or, {as_missing}"
    if looks_numeric(cell) and _MARKED.fullmatch(cell) and not re.search("[($€£¥%]|-$", cell):
        return (
            "has a mark that could be a decimal mark or a thousands separator",
            'Fix the cell, or give the decimal mark with --decimal "." or --decimal ",".',
        )
    if re.search(r"\d", cell) or cell.lower() in ("true", "false", "yes", "no"):
        return (
            "is not a number",
            "Write it as a plain number, or fit the column with --categorical.",
        )
    if not among_numbers:
        return "is not a number", "The column holds text, where numbers are needed."
    return "is not a number", f"Fix the cell or, {as_missing}"
