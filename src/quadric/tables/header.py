"""Finding the column names among the first rows of a file."""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile

from quadric.tables.cells import USUAL_GAPS, looks_numeric

_MOST_TITLE_ROWS = 100


def header_row(rows: Sequence[Sequence[str]], wanted: set[str]) -> int | None:
    """Which of `rows` holds the column names, below any titles; None if they are all empty.

    It is the first that spans most of the table, unless a row of words below it has more of the
    `wanted` names. The first cell does not count, since a row-number column leaves it empty.
    """
    filled = [i for i, row in enumerate(rows) if any(row)][:_MOST_TITLE_ROWS]
    if not filled:
        return None
    spans = {i: sum(map(bool, rows[i][1:])) for i in filled}
    usual = sorted(spans.values())[len(filled) * 3 // 4]
    first, *below = dropwhile(lambda i: usual and 2 * spans[i] <= usual, filled)

    # A label that happens to be a wanted name must not turn its row into the header.
    candidates = [first, *takewhile(lambda i: not any(map(looks_numeric, rows[i])), below)]
    return max(candidates, key=lambda i: len(wanted & {cell.casefold() for cell in rows[i]}))


def is_split_wrongly(header: list[str], rows: list[list[str]]) -> bool:
    """Whether another separator is left inside the header and, beside a digit, the first row."""
    names, row = "".join(header), "".join(rows[0] if rows else [])
    return any(mark in names and re.search(rf"\d{mark}|{mark}\d", row) for mark in ";\t")


def widened(header: list[str], rows: list[list[str]]) -> list[str]:
    """The header, with an unnamed column if every row has one cell more."""
    if len(header) < 2 or {len(row) for row in rows} != {len(header) + 1}:
        return header
    if not any(row[-1] for row in rows):
        return [*header, ""]
    # R's write.table gives its row names no heading.
    return ["", *header] if len({row[0] for row in rows}) == len(rows) else header


def reads_as_data(row: Sequence[str]) -> bool:
    """Whether a row is largely numbers, other than column numbers or years counting up by one."""
    numbers = [cell for cell in row if looks_numeric(cell)]
    words = sum(cell.lower() not in USUAL_GAPS for cell in row) - len(numbers)
    if not numbers or len(numbers) < words:
        return False
    if not all(map(str.isdecimal, numbers)):
        return True
    counts_up = all(int(b) - int(a) == 1 for a, b in pairwise(numbers))
    return not (counts_up and (len(numbers) >= 3 or numbers[0] == "0"))
