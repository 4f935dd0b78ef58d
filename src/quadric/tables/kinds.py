"""What a column holds, judged by its heading and its first values."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum

import numpy as np

from quadric.tables.cells import are_plain_numbers, looks_numeric


class Kind(Enum):
    """A kind of column. Its value is the reason that a note gives for leaving it out."""

    NUMBERS = "numbers"
    TEXT = "not numbers"
    NAMES = "names, IDs or free text; --categorical can ask for them"
    ROW_NUMBERS = "row numbers, which can give away the class; --features can ask for them"
    DATES = "dates or times"
    AMOUNTS = "numbers with units, which belong in the header"
    EMPTY = "no values"


_ID = r"(.*[ _.])?id|index|idx|row[ _.]?(names?|num(ber)?|no|id)?|no\.?|nr\.?|#"
_UNIT = r"sample|specimen|subject|patient|participant|individual|animal|case|record|obs(ervation)?"
_IDENTIFIER = re.compile(rf"(?i:{_ID}|({_UNIT})[ _.]?(id|no\.?|nr|num(ber)?|#|code)?)|.*[a-z]I[dD]")
# What pandas, readr and Arrow call an index that had no name.
_ONCE_UNNAMED = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__|rownames")
_WHOLE = re.compile(r"\d{1,30}(\.0)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{4}[-/](0\d|1[012])\b|\d{1,4}([-/.])\d\d?\2\d{1,4}(\b|T)|\d\d?:\d\d\b"
    rf"|([a-z]+,? )?(\d\d?[-/ ]?)?{_MONTH}[-/ ]?\d",
    re.I,
)
_AMOUNT = re.compile(r"[-+]?[\d.,]+ ?([^\d\s]{1,8})")
_FEW_CODES = 12
_FEWEST_COUNTED = 20
_YEARS = range(1500, 2200)


def kind_of(heading: str, position: int, values: Sequence[str], labels: Sequence[str]) -> Kind:
    """The kind of a column whose first `values`, less the gaps, are in rows with these `labels`.

    Only more rows can tell `NAMES` from other `TEXT`.
    """
    if not values:
        return Kind.EMPTY
    numbers = values if are_plain_numbers(values) else [*filter(looks_numeric, values)]
    if _are_numbers(numbers, values):
        counts = _number_rows(heading, position, numbers, labels)
        return Kind.ROW_NUMBERS if counts else Kind.NUMBERS
    if 2 * sum(bool(_DATE.match(value)) for value in values) > len(values):
        return Kind.DATES
    return Kind.AMOUNTS if _are_amounts(set(values)) else Kind.TEXT


def sounds_like_id(heading: str) -> bool:
    """Whether a heading is one such as `id`, `Sample` or `patient_no`."""
    return bool(_IDENTIFIER.fullmatch(heading) or _ONCE_UNNAMED.fullmatch(heading))


def whole_numbers(values: Sequence[str]) -> list[int]:
    """The values, if all are whole numbers that are not negative, and otherwise none."""
    if not all(map(_WHOLE.fullmatch, values)):
        return []
    return [int(value.removesuffix(".0")) for value in values]


def _are_numbers(numbers: Sequence[str], values: Sequence[str]) -> bool:
    """A few words among numbers are mistakes, which reading reports. Many make the column text."""
    if len(numbers) == len(values):
        return True
    distinct, worded = set(numbers), len(values) - len(numbers)
    words = set(values) - distinct
    # As in 2, 3, 4 and "5 or more".
    few_codes = len(distinct) <= min(_FEW_CODES, len(numbers) / 3) and whole_numbers(numbers)
    if few_codes and worded >= max(5, len(values) / 10):
        return False
    mostly = 2 * len(numbers) >= len(values) or len(distinct) > len(words)
    return mostly and len(words) <= max(5, len(values) // 10)


def _are_amounts(distinct: set[str]) -> bool:
    """Whether values are many numbers with one unit, such as "12.5 kg"."""
    units = Counter(found[1] for value in distinct if (found := _AMOUNT.fullmatch(value)))
    return max(units.values(), default=0) > max(_FEW_CODES, 0.8 * len(distinct))


def _number_rows(heading: str, position: int, values: Sequence[str], labels: Sequence[str]) -> bool:
    if not (whole := whole_numbers(values)):
        return False
    if (position == 0 and not heading) or _ONCE_UNNAMED.fullmatch(heading):
        return True
    steps = np.diff(np.array(whole, float))
    by_one = int(np.count_nonzero(steps == 1))
    if sounds_like_id(heading):
        return len(set(whole)) >= 0.9 * len(whole) or by_one >= max(5, 0.7 * len(steps))
    # Under any other name: years, ages and doses also count up, and visits start again.
    first = whole[0] <= 1 or (whole[0] >= 100 and whole[0] not in _YEARS)
    long = len(whole) >= _FEWEST_COUNTED and by_one >= 0.8 * len(steps)
    return first and long and _restart_only_with_classes(whole, labels)


def _restart_only_with_classes(whole: list[int], labels: Sequence[str]) -> bool:
    """Whether numbers rise throughout, except that they may start from 1 for each class."""
    restarts = [at for at in range(1, len(whole)) if whole[at] <= whole[at - 1]]
    if not restarts:
        return True
    once_each = len(labels) == len(whole) and len(restarts) < len(set(labels))
    return once_each and all(whole[at] == 1 and labels[at - 1] != labels[at] for at in restarts)
