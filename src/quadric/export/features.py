"""From a table's columns to a model's features, and what an unknown category does to them.

A category is unknown in a row that has a gap there, or a level that the model never saw. With one
unknown category a row has one of few patterns of gaps, each of which is worked out beforehand.
"""

from __future__ import annotations

import unicodedata
from decimal import Decimal

import numpy as np

from quadric.covariance import Covariance
from quadric.covariance.conditioning import incomplete_parts
from quadric.data.encoding import Encoding
from quadric.data.levels import Category, identifiers, level_of
from quadric.export.values import Value, code, concat, numbers
from quadric.lazy import cached

_NEGLIGIBLE = 1e-30  # in standard deviations
_WIDEST_FILLED = 1000  # filling takes a matrix of features × features for each class


class Features:
    """An encoding's features, whose standard deviations are roughly `scale`, or 0 if unknown.

    Attributes:
        values: (n, d), with 0 in the indicators of an unknown category.
        patterns: (C, d), the indicators of each category that is `integrated` out when unknown.
    """

    def __init__(self, encoding: Encoding, scale: np.ndarray, integrated: bool = True) -> None:
        self._categories = categories = encoding.schema.categories
        self._codes = {at: code(at, category) for at, category in categories.items()}
        self._indicated = [at for at, category in categories.items() if not category.counted]
        self.values = self._encoded(encoding, scale)
        answered = self._indicated * (integrated and encoding.width <= _WIDEST_FILLED)
        self.patterns = np.array(answered, int)[:, None] == encoding.columns

    def by_level(self, column: int, table: np.ndarray) -> Value:
        """For a table of levels × outputs, whose last row is for an unknown category."""
        return self._codes[column].lookup(table)

    def by_pattern(self, complete: np.ndarray, others: np.ndarray) -> Value | np.ndarray:
        """Constants (m,) for complete rows, and (C, m) for the `patterns`. Other rows get NaN."""
        if not self._indicated:
            return complete
        table = np.full((2 * len(self._indicated) + 2, len(complete)), np.nan)
        table[0], table[len(self._indicated) + 1 :][: len(others)] = complete, others
        return self._pattern.lookup(table)

    def probes(self, row: np.ndarray) -> np.ndarray:
        """(C, d), a row with each pattern's gaps."""
        return np.where(self.patterns, np.nan, row)

    def if_unknown(self, table: np.ndarray) -> Value:
        """The line of a table (C, m) for each row's unknown category; 0 for a complete row."""
        return self._unknown.linear(table.T * 1.0)

    @property
    def gaps(self) -> Value:
        """(n, 1), NaN for a row that lacks a number, and else 0."""
        return self.values.linear(np.zeros((1, self.values.width)))

    def _encoded(self, encoding: Encoding, scale: np.ndarray) -> Value:
        plain = [at for at in range(encoding.schema.width) if at not in self._categories]
        is_number = np.isin(encoding.columns, plain)
        parts = [numbers(plain, scale[is_number] * _NEGLIGIBLE)] * bool(plain)
        for at in self._indicated:
            levels = len(self._categories[at].levels)
            parts.append(self.by_level(at, np.eye(levels + 1, levels)[:, encoding.contrasts :]))
        if not any(part.width for part in parts):
            at, category = next(iter(self._categories.items()))
            return self.by_level(at, np.zeros((len(category.levels) + 1, 1)))
        order = np.argsort(~is_number, kind="stable")
        return concat([part for part in parts if part.width]).take(np.argsort(order))

    @cached
    def _unknown(self) -> Value:
        """(n, C), 1 for each unknown category."""
        sizes = {at: len(self._categories[at].levels) for at in self._indicated}
        return concat([self.by_level(at, np.eye(1, n + 1, n).T) for at, n in sizes.items()])

    @cached
    def _pattern(self) -> Value:
        """0 for a complete row, C + 1 + c if only category c is unknown, and else 2C + 1."""
        count = len(self._indicated)
        return self._unknown.linear(count + 1.0 + np.arange(count)[None]).at_most(2 * count + 1)


def filling(covariance: Covariance, k: int, patterns: np.ndarray) -> np.ndarray:
    """(d, d). Each line gives a feature's mean residual under class k, if its pattern is a gap."""
    matrix = np.zeros((patterns.shape[1],) * 2)
    for pattern in patterns:
        probes = np.where(pattern, np.nan, np.eye(len(pattern)))
        for index, gaps in incomplete_parts(probes):
            filled = covariance.conditional(k, gaps).fill(probes[index])
            matrix[np.ix_(pattern, index)] = filled[:, pattern].T
    return matrix


def is_numeric(category: Category) -> bool:
    """Whether every level is a number, true or false."""
    return all(map(has_value, category.levels))


def has_value(level: str) -> bool:
    """Whether a level stands as its own value, not as a hash of its text."""
    return abs(identifiers([level])[0]) < 1e15


def spellings(category: Category) -> dict[str, int]:
    """The texts that engines may hold or print for each level, with the level's position."""
    found: dict[str, int] = {}
    for at, (level, value) in enumerate(zip(category.levels, category.identifiers, strict=True)):
        texts = [level, unicodedata.normalize("NFD", level)]
        if has_value(level):
            texts += _of_number(float(value))
        found |= dict.fromkeys(texts, at)
    return found | {level: at for at, level in enumerate(category.levels)}


def _of_number(value: float) -> list[str]:
    texts = [level_of(value), repr(value)]
    if value in (0, 1):
        word = str(bool(value))
        texts += [word, word.lower(), word.upper()]
    elif not 1e-3 <= abs(value) < 1e7:  # where Java, and so Spark, prints an exponent
        digits, _, power = f"{Decimal(repr(value)).normalize():E}".partition("E")
        texts.append(f"{digits}{'.0' * ('.' not in digits)}E{int(power)}")
    return texts
