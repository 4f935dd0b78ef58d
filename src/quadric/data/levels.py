"""The levels of categories. In rows, a level stands as a number that depends on its text alone.

So rows from different batches, files and machines agree without a shared dictionary.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import TypeAlias

import numpy as np

from quadric.lazy import cached
from quadric.text import tidy

Levels: TypeAlias = dict[int, tuple[str, ...]]
"""For each column that is a category, by position, the levels that occur in it."""

JUDGED_ROWS = 200_000
"""Whether a column of text is a category is judged on at most this many of its first rows."""

_HASHED = 1 << 52  # hashes are whole numbers from here, past every plain number
_TRUTH = {"false": 0.0, "true": 1.0}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,13})(\.\d{1,14})?")


@dataclass(frozen=True)
class Category:
    """A column's `levels`, in order. If it is `counted`, they do not get an indicator each."""

    levels: tuple[str, ...] = ()
    counted: bool = False

    @classmethod
    def of(cls, levels: Iterable[str], counted: bool = False) -> Category:
        """Numbers come first, by value, and then text in alphabetical order, as in R."""
        spelled = {_identifier(level): level for level in sorted(levels)}  # "1" is "true"
        ranked = sorted((min(at, _HASHED), text.casefold(), text) for at, text in spelled.items())
        return cls(tuple(level for *_, level in ranked), counted)

    @cached
    def identifiers(self) -> np.ndarray:
        """The number that stands for each level."""
        return identifiers(self.levels)

    def codes(self, cells: np.ndarray) -> np.ndarray:
        """The position of each cell's level; the number of levels for a gap or any other cell."""
        order, ascending = self._ascending
        if len(ascending) > 24:
            at = np.searchsorted(ascending[:-1], cells)
        else:  # comparing with every level beats a search, whose branches cannot be foreseen
            at = np.add.reduce(cells > ascending[:-1, None], axis=0, dtype=np.uint8)
        return np.where(ascending.take(at) == cells, order.take(at), len(self.levels))

    def __or__(self, other: Category) -> Category:
        """The levels of both."""
        counted = self.counted or other.counted
        if counted == self.counted and {*self.levels}.issuperset(other.levels):
            return self
        return Category.of(self.levels + other.levels, counted)

    @cached
    def _ascending(self) -> tuple[np.ndarray, np.ndarray]:
        ended = np.append(self.identifiers, np.inf)
        return (order := np.argsort(ended)), ended[order]


def level_of(value: object) -> str:
    """A cell's level, spelled alike whether it comes from a file, a frame or an array.

    >>> level_of(True), level_of("TRUE"), level_of(7.0), level_of("7.0"), level_of(" 007 ")
    ('true', 'true', '7', '7', '007')
    """
    text = tidy(str(value))
    if text.lower() in _TRUTH:
        return text.lower()
    return re.sub(r"\.0+$", "", text) if _PLAIN_NUMBER.fullmatch(text) else text


def identifiers(levels: Iterable[str]) -> np.ndarray:
    """The number that stands for each level: its own value if it has one, and else a hash."""
    return np.array([_identifier(level) for level in levels], np.float64)


def names_rows(distinct: int, cells: int) -> bool:
    """Whether so many distinct texts in so many cells are names, IDs or free text."""
    return distinct == cells >= 8 or distinct > max(20, cells / 2)


@lru_cache(maxsize=1 << 17)  # each batch of a stream brings the same levels
def _identifier(level: str) -> float:
    if level in _TRUTH:
        return _TRUTH[level]
    if _PLAIN_NUMBER.fullmatch(level) and not ("." in level and level.endswith("0")):
        return float(level)
    digest = blake2b(level.encode(errors="surrogatepass"), digest_size=7).digest()
    return float(_HASHED | int.from_bytes(digest) >> 4)
