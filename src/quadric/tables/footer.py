"""The rows at the end of a file that are not data: remarks, counts and totals."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from quadric.tables.profile import Profile, Row, is_word
from quadric.tables.sources import Part

MOST_ROWS = 20

_REMARK = re.compile(r"[#*%(©†]|[^\d:]+:(\s|$)|(sources?|notes?|end)\b", re.I)
_PROSE = re.compile(r"\S+\s")
_COUNT = re.compile(r"\(?\d+ (rows?|records?)\b", re.I)
_TOTAL = re.compile(r"((grand |sub)?totals?|sums?|means?|averages?|summe|gesamt|totaal):?", re.I)
_STATISTIC = re.compile(r"(min|max)(imum)?|median|s\.?d\.?|std?\.? ?(dev)?|count|n", re.I)
_FEWEST_SUMMED_ROWS = 5


def footer_rows(backwards: Iterable[Row], profile: Profile) -> int:
    """How many of a file's filled rows, given from the last one up, are not data."""
    count, statistics = 0, set()
    for seen, row in enumerate(islice(backwards, MOST_ROWS), 1):
        if word := _statistic_in(row, profile):
            if word in statistics:
                return 0  # it is a class, which comes late in the file
            statistics.add(word)
        elif not _is_remark(row, profile):
            break
        # "Max" may be somebody's name, but not beside "Mean".
        if not statistics or any(map(_TOTAL.fullmatch, statistics)):
            count = seen
    return count


def _statistic_in(row: Row, profile: Profile) -> str | None:
    """The word, such as "Total", by which a row says that it sums up the others."""
    words = [at for at in profile.values if at < len(row) and is_word(row[at])]
    if not words or not profile.numbers_in(row) or profile.values[words[0]][row[words[0]]] > 1:
        return None
    word = row[words[0]]
    return word if _TOTAL.fullmatch(word) or _STATISTIC.fullmatch(word) else None


def _is_remark(row: Row, profile: Profile) -> bool:
    """Whether a row is a line of text, perhaps padded with separators."""
    at, *others = [at for at, cell in enumerate(row) if cell]
    values = profile.values.get(at, Counter())

    def stands_out(pattern: re.Pattern[str]) -> bool:
        alike = sum(count for value, count in values.items() if pattern.match(value))
        return bool(pattern.match(row[at])) and 2 * alike < values.total()

    if not others and _COUNT.match(row[at]):
        return True
    if not is_word(row[at]) or values[row[at]] > 1 or profile.width == 1:
        return False
    ragged = len(row) != profile.width
    if not others:
        return ragged or stands_out(_REMARK) or stands_out(_PROSE)
    return stands_out(_REMARK) and (ragged or not (profile.numbers_in(row) or all(row)))


def without_sums(parts: Iterable[Part], found: Callable[[Part, int], None]) -> Iterator[Part]:
    """The parts, less a last row whose numbers are the sums of all above. It goes to `found`."""
    last, rows, sums = None, 0, np.zeros(1)
    for part in parts:
        if last is not None:
            yield last
        last, rows = part, rows + len(part.filled)
        with np.errstate(all="ignore"):
            own = part.numbers.sum(axis=0)
            gaps = np.isnan(own)
            own[gaps] = np.nansum(part.numbers[:, gaps], axis=0)
            sums = sums + own
    if last is None:
        return
    row = len(last.filled) - 1 - int(last.filled[::-1].argmax())
    if rows > _FEWEST_SUMMED_ROWS and _are_sums(last.numbers[row], sums):
        found(last, row)
        last = last.taken(np.arange(row))
    if len(last.filled):
        yield last


def _are_sums(row: np.ndarray, totals: np.ndarray) -> bool:
    """Whether at least two of a row's numbers, and most, are half of totals that include them."""
    telling = np.isfinite(row) & np.isfinite(totals) & (totals != 0)
    matches = np.isclose(row[telling], totals[telling] / 2, rtol=1e-4, atol=0).sum()
    return bool(matches >= 2 and 2 * matches > telling.sum())
