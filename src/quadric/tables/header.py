"""Finding the column names, and the first row of data, among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

import numpy as np

from quadric.errors import InputError
from quadric.tables.cells import DASHES, looks_numeric, rough_number
from quadric.tables.options import Options
from quadric.tables.profile import Profile, Row, cell_of, is_word

_MOST_TITLE_ROWS = 100
_MOST_UNIT_ROWS = 5
_FEWEST_ROWS_TO_COMPARE = 5
_RULE = re.compile(r"[-+=:| ]*---[-+=:| ]*")


class Layout(NamedTuple):
    """Where a table stands among a file's rows."""

    header: list[str]  # "" where a column has no name
    has_header: bool
    units: list[int]  # the rows of types or units below the header
    first: int  # the row at which the data start


def find_layout(name: str, top: Sequence[Row], options: Options) -> Layout:
    """The layout of the file `name`, from its first rows."""
    filled = [at for at, row in enumerate(top) if any(row)]
    if not filled:
        raise InputError(f"{name}: the file is empty.")
    at = _widest_near_top(top, _below_comments(top, filled)[:_MOST_TITLE_ROWS], options.wanted)
    below = [each for each in filled if each > at]
    rows = [top[each] for each in below]
    header = _fitted(list(top[at]), rows, options)
    profile = Profile(rows, len(header))
    said = options.header
    if not (_is_header(name, header, profile, options) if said is None else said):
        while at and len(top[at - 1]) == len(top[at]) and profile.numbers_in(top[at - 1]):
            at -= 1  # a row with many gaps, and no title
        return Layout([f"column{i + 1}" for i in range(len(top[at]))], False, [], at)
    units = below[: _rows_of_units(profile)]
    return Layout(header, True, units, max([at, *units]) + 1)


def _below_comments(rows: Sequence[Row], filled: list[int]) -> list[int]:
    """The rows after those that start with "#". Right above numbers, such a row is the header."""
    rest = [*dropwhile(lambda at: re.match(r"#(\s|\D\D)", " ".join(rows[at])), filled)]
    if not rest or rest == filled:
        return filled
    return filled[-len(rest) - any(map(looks_numeric, rows[rest[0]])) :]


def _widest_near_top(rows: Sequence[Row], filled: list[int], wanted: set[str]) -> int:
    """The first row below any titles.

    It is the first that spans most of the table, unless a row of words below it has more of the
    `wanted` names. The first cell does not count, since a row-number column leaves it empty.
    """
    spans = {i: sum(map(bool, rows[i][1:])) for i in filled}
    usual = sorted(spans.values())[len(filled) * 3 // 4]
    first, *below = dropwhile(lambda i: usual and 2 * spans[i] <= usual, filled)
    # A label that happens to be a wanted name must not turn its row into the header.
    candidates = [first, *takewhile(lambda i: not any(map(looks_numeric, rows[i])), below)]
    return max(candidates, key=lambda i: len(wanted & {cell.casefold() for cell in rows[i]}))


def _fitted(header: list[str], rows: Sequence[Row], options: Options) -> list[str]:
    """The header made as wide as the rows, where it is plain which columns have no name."""
    widths = Counter(map(len, rows))
    width = max([len(header), *widths], key=lambda each: widths[each])
    rows = [row for row in rows if len(row) == width]
    if header[0] == "#" and len(header) == width + 1:  # as NumPy writes it, with spaces
        return header[1:]
    if not any(header[width:]) and not any(any(row[len(header) :]) for row in rows):
        return (header + [""] * width)[:width]  # separators at the ends of lines
    if width != len(header) + 1 or width == 2:
        return header
    if f"column{width}" in options.wanted:
        return [*header, ""]
    return ["", *header] if _starts_with_names(rows, options) else header


def _starts_with_names(rows: Sequence[Row], options: Options) -> bool:
    """Whether the first column holds row names or labels, to which R gives no heading."""
    first = [row[0] for row in rows]
    if "column1" in options.wanted:
        return True
    if len(set(first)) == len(first):
        return all(cell.isdecimal() or is_word(cell) for cell in first)
    return options.target is None and is_word(first[0]) and not is_word(rows[0][-1])


def _is_header(name: str, row: Row, below: Profile, options: Options) -> bool:
    """Whether the first row holds names, by the first of these signs that applies."""
    numbers, words = below.numbers_in(row), below.words_in(row)
    familiar = len(below.familiar_in(row))
    if 4 * familiar >= 3 * len(below.repeating) > 0 and len(numbers) >= 2 * len(words):
        return False
    if words or _is_a_scale(row, numbers, below):
        return True
    if any(f"column{at}" in options.wanted for at, cell in enumerate(row, 1) if cell):
        return any(cell.casefold() in options.wanted for cell in row)
    if not numbers:
        return True
    ordinary = _is_ordinary(row, numbers, below)
    if _is_vouched_for(row, options.wanted):
        if not ordinary or all(row[at].isdecimal() for at in numbers):
            return True
    elif ordinary and familiar == len(below.repeating):
        return False
    elif not ordinary and (below.repeating or len(numbers) < sum(map(is_word, row))):
        return True
    raise InputError(
        f"{name}: the first row holds numbers, which may be data or column names.\n"
        "Give --no-header to call the columns column1, column2 and so on, or else --header."
    )


def _is_a_scale(row: Row, numbers: list[int], below: Profile) -> bool:
    """Whether a row's numbers run as wavelengths, years or column numbers do, and no others do."""

    def steps(cells: Row) -> np.ndarray:
        return np.diff([rough_number(cell_of(cells, at)) for at in numbers])

    def in_order(cells: Row) -> bool:
        return bool(abs(np.sign(steps(cells)).sum()) == len(numbers) - 1)

    if len(numbers) < 2 or not in_order(row):
        return False
    if all(row[at] == str(count) for count, at in enumerate(numbers)):
        return True
    if len(numbers) >= 3 and np.allclose(steps(row), steps(row)[0]):
        return sum(np.allclose(steps(each), steps(row)) for each in below.rows[:30]) < 3
    if len(below.rows) >= _FEWEST_ROWS_TO_COMPARE and not _is_ordinary(row, numbers, below):
        return len(numbers) >= 3
    return len(numbers) >= 6 and not any(map(in_order, below.rows[:30]))


def _is_ordinary(row: Row, numbers: list[int], below: Profile) -> bool:
    """Whether there are enough rows to say that a row's numbers are much like theirs."""

    def is_near(at: int) -> bool:
        values = [rough_number(cell) for cell in below.values[at] if looks_numeric(cell)]
        low, high = min(values), max(values)
        return 2 * low - high <= rough_number(row[at]) <= 2 * high - low

    enough = len(below.rows) >= _FEWEST_ROWS_TO_COMPARE
    return enough and 4 * sum(map(is_near, numbers)) >= 3 * len(numbers)


def _is_vouched_for(row: Row, wanted: set[str]) -> bool:
    """Whether the caller has named a word in the row, or several of its numbers."""
    named = [cell for cell in row if cell.casefold() in wanted]
    return len(set(named)) > 1 or any(map(is_word, named))


def _rows_of_units(profile: Profile) -> int:
    """How many of the first rows give units or types, or rule off the header."""
    leading = [*takewhile(lambda row: not profile.numbers_in(row), profile.rows[:_MOST_UNIT_ROWS])]
    if not leading or len(leading) == len(profile.rows):
        return 0
    rest = Profile(profile.rows[len(leading) :], profile.width)

    # A dash is the unit of a pure number, unless the file writes its gaps so.
    dashes = DASHES - {cell_of(row, at) for row in rest.rows for at in rest.numeric}

    def is_unit(cell: str) -> bool:
        return is_word(cell) or cell in dashes

    def is_unlike_data(row: Row) -> bool:
        known = (cell_of(row, at) in values for at, values in rest.values.items())
        return any(map(is_unit, row)) and not any(known)

    def is_telling(row: Row) -> bool:
        units = sum(is_unit(cell_of(row, at)) for at in rest.numeric)
        return 2 * units >= len(rest.numeric) > 0 or _RULE.fullmatch(" ".join(row)) is not None

    odd = [*takewhile(is_unlike_data, leading)]
    return len(odd) if any(map(is_telling, odd)) else 0
